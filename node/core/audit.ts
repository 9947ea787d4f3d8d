import { z } from 'zod'
import { hashText } from '../../did/digest.ts'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import type { Base, Self } from './core.ts'
import { Serial } from './serial.ts'
import {
  type Entry,
  each,
  logHeadKey,
  logKey,
  logPrefix,
  type Reader,
  seqOf,
  sortable,
} from './store/store.ts'

const LOG = 'audit'
const SEAL_PREFIX = 'audit-seal/'
const SEAL_PAUSE_MS = 1000
const MAX_SEALED = 1000
const MARK_LENGTH = 6
const LATE_MS = 60_000
const MAX_LATE_RANGES = 100

/** The node's signature on entries `from` to `to`, and through `previous` on all before them. */
const Seal = z.object({
  type: z.literal('AuditSeal'),
  version: z.literal('1'),
  issuer: z.string(),
  from: z.string().regex(/^\d+$/),
  to: z.string().regex(/^\d+$/),
  previous: z.string(),
  head: z.string(),
  /** The start of each entry's link. The head proves the range; these only say where it breaks. */
  marks: z.string(),
})
const SignedSeal = Seal.extend({ proof: z.object({ created: z.string() }) })

export const AuditVerdict = z.object({
  valid: z.boolean(),
  entries: z.number().describe('How many were found sound'),
  head: z.string().describe('The last link. Keep it elsewhere, and give it to a later check'),
  unsealed: z.number().describe('How many entries at the end no signature covers yet'),
  late: z
    .array(z.object({ from: z.number(), to: z.number(), sealedAt: z.string() }))
    .describe(
      `The last ${MAX_LATE_RANGES} ranges that were not sealed within a minute, or at the stop that followed them. A crash or a signer's outage does that, and so does removing seals to hide a change`,
    ),
  lateEntries: z.number().describe('How many entries were sealed late in all'),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
})
export type AuditVerdict = z.output<typeof AuditVerdict>

const link = (previous: string, [key, text]: Entry): string => hashText(`${previous}\n${seqOf(key)}\n${text}`)

/** What is stored may have been damaged, so anything but a JSON object reads as an empty one. */
export function readStored(text: string): JsonObject {
  try {
    const value = JSON.parse(text) as Json
    return isObject(value) ? value : {}
  } catch {
    return {}
  }
}

/** Chains and signs the audit log behind the commits that append to it, so that none waits on a hash. */
export class Audit {
  readonly #base: Base
  readonly #sealing = new Serial()

  constructor(base: Base) {
    this.#base = base
  }

  start(): void {
    const { jobs, store } = this.#base
    let sealed: string | undefined
    jobs.every('audit', SEAL_PAUSE_MS, async () => {
      const head = await store.get(logHeadKey(LOG))
      if (head !== sealed) await this.seal()
      sealed = head
    })
  }

  /** Seals all that has been appended so far. */
  seal(): Promise<void> {
    return this.#sealing.run(() => this.#sealRest())
  }

  /** With `noted`, a head from an earlier verdict, the log is valid only if that is one of its links. */
  async verify(noted?: string): Promise<AuditVerdict> {
    await this.seal().catch((error: unknown) => {
      // What is sealed already can be checked while the signer is down or the disk is full.
      if (!(error instanceof Refusal && error.code === 'unavailable')) throw error
    })
    const snapshot = await this.#base.store.snapshot()
    try {
      return await new Inspection(snapshot, this.#base.self, noted).run()
    } finally {
      await snapshot.close()
    }
  }

  async #sealRest(): Promise<void> {
    const { store, clock } = this.#base
    const end = Number((await store.get(logHeadKey(LOG))) ?? 0)
    const [stored] = await store.scan({ prefix: SEAL_PREFIX, reverse: true, limit: 1 })
    const last = stored === undefined ? { to: '0', head: '' } : Seal.safeParse(readStored(stored[1])).data
    // To replace a damaged seal would be to vouch for whatever lies under it now.
    if (last === undefined) return
    let { to, head } = last
    while (Number(to) < end) {
      const entries = await store.scan({
        prefix: logPrefix(LOG),
        after: logKey(LOG, Number(to)),
        limit: MAX_SEALED,
      })
      if (entries.length === 0) return
      const from = Number(to) + 1
      const previous = head
      const marks = entries.map((entry) => (head = link(head, entry)).slice(0, MARK_LENGTH)).join('')
      to = String(seqOf((entries.at(-1) as Entry)[0]))
      // Read together, since a rotation may change both at any await.
      const { did, signer } = this.#base.self
      const seal: z.output<typeof Seal> = {
        type: 'AuditSeal',
        version: '1',
        issuer: did,
        from: String(from),
        to,
        previous,
        head,
        marks,
      }
      const key = SEAL_PREFIX + sortable(from)
      const signed = JSON.stringify(await addProof(seal, signer, clock.now()))
      if (!(await store.commit({ expect: [[key, undefined]], put: [[key, signed]] }))) return
    }
  }
}

/** One walk along the whole log and its seals. Each step gives the fault that it found, if any. */
class Inspection {
  readonly #reader: Reader
  readonly #self: Self
  readonly #entries: AsyncGenerator<Entry, undefined>
  readonly #found: Omit<AuditVerdict, 'valid'> = {
    entries: 0,
    head: '',
    unsealed: 0,
    late: [],
    lateEntries: 0,
  }
  /** The noted head, until it is met. */
  #sought: string | undefined

  constructor(reader: Reader, self: Self, noted: string | undefined) {
    this.#reader = reader
    this.#self = self
    this.#entries = each(reader, { prefix: logPrefix(LOG) })
    this.#sought = noted
  }

  async run(): Promise<AuditVerdict> {
    const message = (await this.#checkSeals()) ?? (await this.#checkTail()) ?? this.#checkNoted()
    if (message === undefined) return { valid: true, ...this.#found }
    return { valid: false, ...this.#found, error: { code: 'bad_signature', message } }
  }

  async #checkSeals(): Promise<string | undefined> {
    for await (const [key, text] of each(this.#reader, { prefix: SEAL_PREFIX })) {
      const from = this.#found.entries + 1
      if (key !== SEAL_PREFIX + sortable(from)) return `the seal of entry ${from} is missing`
      const signed = readStored(text)
      const seal = SignedSeal.safeParse(signed).data
      if (seal === undefined) return `the seal of entry ${from} is damaged`
      try {
        await this.#self.verifyPast(signed, `the seal of entry ${from}`)
      } catch (error) {
        return messageOf(error)
      }
      if (seal.from !== String(from) || seal.previous !== this.#found.head) {
        return `the seal of entry ${from} belongs elsewhere`
      }
      const fault = await this.#checkSealed(seal)
      if (fault !== undefined) return fault
    }
    return undefined
  }

  async #checkSealed(seal: z.output<typeof SignedSeal>): Promise<string | undefined> {
    const [from, to, sealedAt] = [Number(seal.from), Number(seal.to), seal.proof.created]
    let { head } = this.#found
    let lateTo = 0
    for (let seq = from; seq <= to; seq++) {
      const entry = await this.#take(seq)
      if (typeof entry === 'string') return entry
      head = this.#link(head, entry)
      if (!seal.marks.startsWith(head.slice(0, MARK_LENGTH), (seq - from) * MARK_LENGTH)) {
        return `entry ${seq} was changed or moved`
      }
      const { at, type, replica } = readStored(entry[1])
      const timely = typeof at === 'string' && Math.abs(Date.parse(sealedAt) - Date.parse(at)) <= LATE_MS
      // A node seals as it stops, so that entry ends a seal however soon the next start comes, unless other replicas write on.
      if (!timely || (type === 'node.stopped' && replica === undefined && seq < to)) lateTo = seq
    }
    if (head !== seal.head) return `an entry from ${from} to ${to} was changed`
    if (lateTo > 0) this.#noteLate(from, lateTo, sealedAt)
    Object.assign(this.#found, { entries: to, head })
    return undefined
  }

  async #checkTail(): Promise<string | undefined> {
    const found = this.#found
    const count = (await this.#reader.get(logHeadKey(LOG))) ?? '0'
    if (!/^\d+$/.test(count)) return 'the count of entries is damaged'
    if (Number(count) < found.entries)
      return `the log counts ${count} entries, but ${found.entries} were sealed`
    while (found.entries < Number(count)) {
      const entry = await this.#take(found.entries + 1)
      if (typeof entry === 'string') return entry
      found.head = this.#link(found.head, entry)
      found.entries++
      found.unsealed++
    }
    return (await this.#entries.next()).done ? undefined : `the log counts ${count} entries, but holds more`
  }

  #checkNoted(): string | undefined {
    if (this.#sought === undefined) return undefined
    return `the head ${this.#sought} is no link of this log, which was cut off or rewritten since, or is another node's`
  }

  async #take(seq: number): Promise<Entry | string> {
    const { value: entry } = await this.#entries.next()
    const key = logKey(LOG, seq)
    if (entry === undefined || entry[0] > key) return `entry ${seq} is missing`
    return entry[0] === key ? entry : `${quote(entry[0])} was put in before entry ${seq}`
  }

  #link(previous: string, entry: Entry): string {
    const head = link(previous, entry)
    if (head === this.#sought) this.#sought = undefined
    return head
  }

  #noteLate(from: number, to: number, sealedAt: string): void {
    const { late } = this.#found
    const last = late.at(-1)
    this.#found.lateEntries += to - from + 1
    if (last?.to === from - 1) Object.assign(last, { to, sealedAt })
    else if (late.push({ from, to, sealedAt }) > MAX_LATE_RANGES) late.shift()
  }
}
