import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { messageOf } from '../../did/refusal.ts'
import type { Base } from './core.ts'
import {
  type Entry,
  logHeadKey,
  logKey,
  logPrefix,
  pages,
  type Reader,
  seqOf,
  sortable,
} from './store/store.ts'

const LOG = 'audit'
const SEAL_PREFIX = 'audit-seal/'
const SEAL_PAUSE_MS = 1000
const MAX_SEALED = 1000
const MARK_LENGTH = 6

/** The node's signature on entries `from` to `to`, and through `previous` on all before them. */
type Seal = {
  type: 'AuditSeal'
  version: '1'
  issuer: string
  from: string
  to: string
  previous: string
  head: string
  /** The start of each entry's link. The head proves the range; these only say where it breaks. */
  marks: string
}

export interface AuditVerdict {
  valid: boolean
  entries: number
  /** The last link. Kept elsewhere, it also shows whether the log's end is cut off later. */
  head: string
  error?: { code: string; message: string }
}

const link = (previous: string, [key, text]: Entry): string => hashText(`${previous}\n${seqOf(key)}\n${text}`)

/** Chains and signs the audit log behind the commits that append to it, so that none waits on a hash. */
export class Audit {
  readonly #base: Base
  #sealing: Promise<unknown> = Promise.resolve()

  constructor(base: Base) {
    this.#base = base
  }

  start(): void {
    this.#base.jobs.every('audit', SEAL_PAUSE_MS, () => this.seal())
  }

  /** Seals all that has been appended so far. */
  seal(): Promise<void> {
    const sealed = this.#sealing.then(() => this.#sealRest())
    this.#sealing = sealed.catch(() => {})
    return sealed
  }

  async verify(): Promise<AuditVerdict> {
    await this.seal()
    const snapshot = await this.#base.store.snapshot()
    const reached = { entries: 0, head: '' }
    try {
      const fault = await this.#findFault(snapshot, reached)
      if (fault === undefined) return { valid: true, ...reached }
      return { valid: false, ...reached, error: { code: 'bad_signature', message: fault } }
    } finally {
      await snapshot.close()
    }
  }

  async #sealRest(): Promise<void> {
    const { store, self, clock } = this.#base
    const end = Number((await store.get(logHeadKey(LOG))) ?? 0)
    const [last] = await store.scan({ prefix: SEAL_PREFIX, reverse: true, limit: 1 })
    let { to, head } = last === undefined ? { to: '0', head: '' } : (JSON.parse(last[1]) as Seal)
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
      const seal: Seal = {
        type: 'AuditSeal',
        version: '1',
        issuer: self.did,
        from: String(from),
        to,
        previous,
        head,
        marks,
      }
      const key = SEAL_PREFIX + sortable(from)
      const signed = JSON.stringify(await addProof(seal, self.signer, clock.now()))
      if (!(await store.commit({ expect: [[key, undefined]], put: [[key, signed]] }))) return
    }
  }

  async #findFault(reader: Reader, reached: { entries: number; head: string }): Promise<string | undefined> {
    for await (const page of pages(reader, { prefix: SEAL_PREFIX })) {
      for (const [, text] of page) {
        const fault = await this.#checkSeal(reader, JSON.parse(text) as Seal, reached)
        if (fault !== undefined) return fault
      }
    }
    const end = Number((await reader.get(logHeadKey(LOG))) ?? 0)
    if (end < reached.entries) return `the log counts ${end} entries, but ${reached.entries} were sealed`
    const unsealed = reached.entries + 1
    const missing = end >= unsealed && (await reader.get(logKey(LOG, unsealed))) === undefined
    return missing ? `entry ${unsealed} is missing` : undefined
  }

  async #checkSeal(
    reader: Reader,
    seal: Seal,
    reached: { entries: number; head: string },
  ): Promise<string | undefined> {
    const from = reached.entries + 1
    try {
      await this.#base.self.verifyPast(seal as JsonObject, `the seal after entry ${reached.entries}`)
    } catch (error) {
      return messageOf(error)
    }
    if (seal.from !== String(from) || seal.previous !== reached.head)
      return `the seal of entry ${from} is missing`
    const count = Number(seal.to) - reached.entries
    const entries = await reader.scan({
      prefix: logPrefix(LOG),
      after: logKey(LOG, reached.entries),
      limit: count,
    })
    let { head } = reached
    for (let at = 0; at < count; at++) {
      const entry = entries[at]
      if (entry === undefined || seqOf(entry[0]) !== from + at) return `entry ${from + at} is missing`
      head = link(head, entry)
      if (!seal.marks.startsWith(head.slice(0, MARK_LENGTH), at * MARK_LENGTH)) {
        return `entry ${from + at} was changed or moved`
      }
    }
    if (head !== seal.head) return `an entry from ${from} to ${seal.to} was changed`
    reached.entries += count
    reached.head = head
    return undefined
  }
}
