import { createHash } from 'node:crypto'
import type { SettingsInput } from '../../config/settings.ts'
import type { JsonObject } from '../../did/json.ts'
import { codeOf } from '../../did/refusal.ts'
import type { AnpNode } from '../../node/create-node.ts'
import type { OfferOptions, TaskContext } from '../../node/tasks/index.ts'
import { hubIn } from '../sim/hub-support.ts'
import type { caller } from '../sim/support.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'

export type Promised =
  'stored' | 'once' | 'closed' | 'revoked' | 'provable' | 'forgotten' | 'no fault of its own'

/** One feature's part in a run. */
export interface Story {
  /** Each starts something, and waits for nothing. */
  moves: (() => unknown)[]
  /** After every step. */
  watch?(): void
  /** While a node is down, and about to be started. */
  prepare?(node: TestNode): Promise<void>
  /** Once, as the faults end. */
  calm?(): unknown
  /** Whether it has come to rest, once the faults are over. It does what an agent or an operator would to get there. */
  isOver?(): boolean
  check?(): Promise<void>
}

type Handler = (input: string, task: TaskContext, process: AnpNode) => Promise<string | null>

// A node whose clock was ahead may have planned things for then, or dated its document so.
export const REST_WITHIN_MS = 45 * 60_000
export const STATUS_AGE_MS = 5000
const SETTINGS: SettingsInput = { trust: { statusMaxAge: `${STATUS_AGE_MS}ms` } }

/**
 * Five nodes. The centre is an issuer, a directory and a hub. The shop works for the buyer, which owns the memory,
 * and for the laptop, which by its seed is the hub's tenant, has no address at all, or has its own. The archive is
 * a second directory, and the one node that is put back to its backups.
 */
export class World {
  readonly net: TestNetwork
  readonly broken: string[] = []
  /** How often each thing happened, which shows that a run was no idle one. */
  readonly counts: Record<string, number> = {}
  /** Texts in an answer, and what the network puts in their place. */
  readonly lies = new Map<string, string>()
  readonly #calls = new Set<() => boolean>()
  readonly #trace = createHash('sha256')
  readonly #tell: ((line: string) => void) | undefined
  #dice: number[] = []
  #names = 0
  centre!: TestNode
  shop!: TestNode
  buyer!: TestNode
  laptop!: TestNode
  archive!: TestNode
  laptopIs!: 'tenant' | 'key' | 'public'

  constructor(net: TestNetwork, tell?: (line: string) => void) {
    this.net = net
    this.#tell = tell
  }

  async populate() {
    const { net } = this
    this.laptopIs = this.pick('tenant', 'key', 'public')
    const asDirectory = { ...SETTINGS, directory: { allow: ['anyone'] } }
    this.centre = await hubIn(net, ['anyone'], {}, 'centre', {
      ...asDirectory,
      bridges: { a2a: true },
      crawl: { interval: '2m' },
    })
    this.archive = await net.join('archive', asDirectory)
    this.shop = await net.join('shop', { ...SETTINGS, bridges: { a2a: true } })
    this.buyer = await net.join('buyer', SETTINGS)
    const places = { tenant: { via: this.centre.url }, key: { didMethod: 'key' as const }, public: {} }
    this.laptop = await net.join('laptop', { ...SETTINGS, ...places[this.laptopIs] })
    await net.clock.advance(200)
    for (const other of [this.shop, this.laptop]) {
      await this.buyer.api.peers.add({ name: other.name, peer: other.did })
      await other.api.peers.add({ name: 'buyer', peer: this.buyer.did })
    }
  }

  get nodes() {
    return [this.centre, this.shop, this.buyer, this.laptop, this.archive]
  }

  /** How many of `act` still await their answer. */
  get calls() {
    return [...this.#calls].filter((isAlive) => isAlive()).length
  }

  get nowMs() {
    return this.net.clock.monotonic()
  }

  /** A whole number from 0 to just below the bound, which is at most 65,536. */
  draw(below: number): number {
    if (this.#dice.length === 0)
      this.#dice = [...new Uint16Array(Uint8Array.from(this.net.random(512)).buffer)]
    return (this.#dice.pop() as number) % below
  }

  pick<const T>(...all: T[]): T {
    return all[this.draw(all.length)] as T
  }

  oneIn = (times: number) => this.draw(times) === 0

  /** A text that occurs nowhere else, not even as part of another. */
  unique = (kind: string) => `${kind}-${this.#names++}x`

  note(what: string, detail = '') {
    const line = `${this.nowMs} ${what} ${detail}`
    this.counts[what] = (this.counts[what] ?? 0) + 1
    this.#trace.update(line)
    this.#tell?.(line)
  }

  require(promised: Promised, holds: unknown, otherwise: string) {
    if (holds) return
    this.broken.push(`${promised}: ${otherwise}`)
    this.#tell?.(`${this.nowMs} BROKEN ${this.broken.at(-1)}`)
  }

  /** Calls a node as its agent would. `then` hears the answer, unless that is a refusal or the node has died. */
  act<T>(node: TestNode, what: string, call: (process: AnpNode) => Promise<T>, then?: (answer: T) => void) {
    const { process } = node
    if (process === undefined) return
    const heard = (answer: T) => {
      if (!isAlive()) return
      this.note(what, node.name)
      then?.(answer)
    }
    const isAlive = () => node.process === process
    this.#calls.add(isAlive)
    call(process)
      .finally(() => this.#calls.delete(isAlive))
      .then(heard, (error: Error) => {
        if (!isAlive()) return
        this.note('refusal', `${node.name} ${what}: ${error.message}`)
        this.require(
          'no fault of its own',
          codeOf(error) && error.name !== 'Error',
          `${what}: ${error.stack}`,
        )
      })
  }

  /** For a check that asks another node. A clock that was ahead, or a request that was held up, outlasts the faults. */
  async eventually<T>(call: () => Promise<T>, pauseMs = 1000): Promise<T> {
    try {
      return await call()
    } catch (error) {
      if (pauseMs > REST_WITHIN_MS) throw error
      await this.net.clock.advance(pauseMs)
      return this.eventually(call, 2 * pauseMs)
    }
  }

  /** Gives a step that offers a function whenever its node has started anew, as a program that embeds one must. */
  keepOffered(node: TestNode, name: string, handler: Handler, options: OfferOptions): () => void {
    let last: { process: AnpNode | undefined; isDone: boolean; atMs: number } | undefined
    return () => {
      if (last && last.process === node.process && (last.isDone || this.nowMs < last.atMs + 1000)) return
      const now = (last = { process: node.process, isDone: false, atMs: this.nowMs })
      const offer = (process: AnpNode) =>
        process.offer<string>(
          name,
          (input, task) => (node.process === process ? handler(input, task, process) : new Promise(() => {})),
          options,
        )
      this.act(node, 'offer', offer, () => (now.isDone = true))
    }
  }

  /** Hands a node a request that was written by hand. `then` hears the code of its refusal, or `served`. */
  knock(
    who: ReturnType<typeof caller>,
    to: TestNode,
    method: string,
    body: JsonObject,
    then: (code: string) => void,
    meta = {},
  ) {
    const ask = async (process: AnpNode): Promise<string> => {
      const request = { method: 'POST', body: await who.sign(to, method, body, meta, to.skewMs) }
      const { error } = (await (await process.fetch(new Request(`${to.url}/anp`, request))).json()) as any
      return error?.data.details.code ?? 'served'
    }
    this.act(to, 'intruder', ask, then)
  }

  /** Of all that was noted, every request and every stored byte. */
  digest(): string {
    for (const { url, body, atMs } of this.net.trips()) this.#trace.update(`${atMs} ${url} ${body}`)
    for (const { disk } of this.nodes) this.#trace.update(JSON.stringify([...disk]))
    return this.#trace.digest('hex').slice(0, 16)
  }
}
