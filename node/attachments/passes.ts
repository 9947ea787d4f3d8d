import { createHmac, timingSafeEqual } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import type { Json } from '../../did/json.ts'
import type { Base } from '../core/core.ts'
import { randomHex } from '../core/world.ts'

/** What a ticket or a slot's token says. What it stands for is checked in the store at each use. */
export interface Pass {
  use: 'get' | 'put' | 'commit'
  id: string
  peer: string
  /** For a file that another feature keeps: which, and what it needs to find and guard the file. */
  lender?: string | undefined
  claim?: Json | undefined
  once?: string | undefined
  untilMs: number
}

const TAG_BYTES = 32
const TICKET_MS = 5 * 60_000
const SLOT_MS = 3_600_000
const MAX_UNSPENT = 10_000
const SHARED_SECRET = 'replica-secret'

/** Tokens that take no room, however many a peer asks for. Unless replicas share them, a restart voids them all, and peers ask again. */
export class Passes {
  readonly #base: Base
  readonly #unspent = new LRUCache<string, true>({ maxSize: MAX_UNSPENT, sizeCalculation: () => 1 })
  #secret: Uint8Array | undefined

  constructor(base: Base) {
    this.#base = base
  }

  /** A token may be shown to any replica. */
  async load(): Promise<void> {
    const { replicas, transact, random } = this.#base
    if (replicas.id === undefined) return
    const shared = await transact(async (work) => {
      const secret = (await work.getText(SHARED_SECRET)) ?? randomHex(random, 32)
      work.putText(SHARED_SECRET, secret)
      return secret
    })
    this.#secret = Buffer.from(shared, 'hex')
  }

  /** Whether a token may be used now. One that is good for one time is spent by this. */
  async spend({ once }: Pass): Promise<boolean> {
    const { replicas, transact } = this.#base
    if (once === undefined) return true
    if (replicas.id === undefined) return this.#unspent.delete(once)
    return transact(async (work) => {
      const key = `attachment-spent/${once}`
      if ((await work.get(key)) !== undefined) return false
      work.keep(key, true, 2 * TICKET_MS)
      return true
    })
  }

  issue(pass: Omit<Pass, 'untilMs' | 'once'>, isOneTime = false): { token: string; untilMs: number } {
    const { clock, random } = this.#base
    const untilMs = clock.now() + (pass.use === 'get' ? TICKET_MS : SLOT_MS)
    const once = isOneTime ? randomHex(random, 16) : undefined
    if (once !== undefined) this.#unspent.set(once, true)
    const text = Buffer.from(JSON.stringify({ ...pass, once, untilMs }))
    return { token: Buffer.concat([this.#tag(text), text]).toString('base64url'), untilMs }
  }

  /** `undefined` unless this node issued it for that use. The caller looks at its time. */
  read(token: string, use: Pass['use']): Pass | undefined {
    const bytes = Buffer.from(token, 'base64url')
    const text = bytes.subarray(TAG_BYTES)
    if (text.length === 0 || !timingSafeEqual(bytes.subarray(0, TAG_BYTES), this.#tag(text))) return undefined
    const pass = JSON.parse(text.toString()) as Pass
    return pass.use === use ? pass : undefined
  }

  #tag(text: Uint8Array): Buffer {
    this.#secret ??= Buffer.from(this.#base.random(32))
    return createHmac('sha256', this.#secret).update(text).digest()
  }
}
