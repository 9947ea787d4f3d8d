import { Refusal } from '../../../did/refusal.ts'
import { AUTOMERGE } from '../../../protocol/spaces/mergeable.ts'
import type { Metadata } from '../../../protocol/spaces/record.ts'
import { Serial } from '../../core/serial.ts'
import { pages, readJson, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Draft, Put } from '../draft.ts'
import type { GrantRow } from '../grants/book.ts'
import type { MergeJob } from '../merge/job.ts'
import { lacksEarlier, notMergeable } from '../mergeable.ts'
import type { Asking } from '../proposer.ts'
import { type Reading, readCurrent, readHead } from '../records.ts'
import type { Spaces } from '../spaces.ts'
import { type Borrowed, grantsOn, isOutage } from './borrowed.ts'
import { checkLeaving } from './parcel.ts'
import { copyOf, getBorrowed } from './reader.ts'
import { type Sent, type SentContent, sentContentPrefix, sentKey } from './sent.ts'

/** Deletes what this node sent of these records, or only what one proposal did, and has the files purged of it. */
export async function eraseSent(
  { core, purger }: Spaces,
  work: Work,
  space: string,
  keys: string[],
  only?: number,
): Promise<void> {
  const prefixes = new Set(keys.map((key) => sentContentPrefix(space, key)))
  for (const prefix of prefixes) {
    if (only !== undefined) work.delete(prefix + sortable(only))
    else for await (const page of pages(core.store, { prefix })) for (const [key] of page) work.delete(key)
  }
  purger.note(work, prefixes)
}

export interface Editing extends Pick<Put, 'key' | 'ifRevision' | 'effect'>, Omit<MergeJob, 'document'> {
  metadata: Metadata
  expected: Omit<Draft, 'steps'>
}

/** This node's edits of others' records that merge. Each builds on those before it, delivered or not. */
export class Edits {
  readonly #spaces: Spaces
  readonly #turns = new Serial()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  /** The record as it will be once this node's edits have arrived. */
  async overlay(
    space: Borrowed,
    key: string,
    theirs: Reading | undefined,
  ): Promise<{ record: Reading | undefined; unsent?: number }> {
    const { core, merger } = this.#spaces
    const { changes, unsent } = await this.#ahead(space, key, theirs)
    if (changes.length === 0 || (theirs && theirs.content.automerge === undefined)) return { record: theirs }
    const { document, body } = await merger.run({ document: theirs?.content.automerge, changes })
    const at = core.clock.now()
    const head = { key, revision: 0, state: 'live' as const, seq: 0, at, createdAt: at }
    const base = theirs ?? { ...head, writer: core.self.did, trust: 'peer' as const, head, successors: [] }
    const content = { ...theirs?.content, mediaType: AUTOMERGE, body, automerge: document }
    return { record: { ...base, content }, unsent: unsent || undefined }
  }

  /** Stores an edit for the outbox. With a copy of the space, that needs no network. */
  make(space: Borrowed, asking: Asking, editing: Editing): Promise<Sent> {
    const { core, merger, sender } = this.#spaces
    const { key, ifRevision, effect, metadata, expected, changes = [], edits } = editing
    return this.#turns.run(async () => {
      const earlier = await core.transact((work) => sender.recall(work, space, asking))
      if (earlier !== undefined) return earlier
      const theirs = await this.#base(space, key)
      if (theirs !== undefined && theirs.content.automerge === undefined) throw notMergeable(key)
      const ahead = await this.#ahead(space, key, theirs)
      const document = theirs?.content.automerge
      const merged = await merger.run({ document, changes: [...ahead.changes, ...changes], edits })
      if (merged.isIncomplete && changes.length > 0) throw new Refusal('stale', lacksEarlier(key))
      checkLeaving({ op: 'put', key, content: { ...metadata, body: merged.body } })
      const bytes = Buffer.concat([...changes, merged.made].map((one) => Buffer.from(one, 'base64')))
      const content = { ...metadata, mediaType: AUTOMERGE, body: null, automerge: bytes.toString('base64') }
      const under = grantsOn(this.#spaces, space, 'write')[0] as GrantRow
      const steps = [{ op: 'put' as const, key, ifRevision, effect, content }]
      const sent = await sender.store(space, under, asking, { ...expected, steps, merges: true })
      await core.transact((work) => ahead.seen.forEach((one) => work.delete(one)))
      return sent
    })
  }

  /** An edit made without the record would compete with what it holds, and could lose unseen. */
  async #base(space: Borrowed, key: string): Promise<Reading | undefined> {
    const copy = copyOf(this.#spaces, space)
    if (copy !== undefined) return readCurrent(this.#spaces.core.store, copy, key)
    try {
      return (await getBorrowed(this.#spaces, space, key)).record
    } catch (error) {
      if (!isOutage(error)) throw error
      const hint = 'To edit while it is away, first keep a copy with "anp-node memory follow".'
      throw new Refusal(error.code, error.message, { hint })
    }
  }

  /** The changes that the record lacks, and the places of those that it has by now. */
  async #ahead(
    space: Borrowed,
    key: string,
    theirs: Reading | undefined,
  ): Promise<{ changes: string[]; unsent: number; seen: string[] }> {
    const { store } = this.#spaces.core
    const ahead = { changes: [] as string[], unsent: 0, seen: [] as string[] }
    const seenSeq = await this.#seenSeq(space, key, theirs)
    for await (const page of pages(store, { prefix: sentContentPrefix(space.id, key) })) {
      for (const [place, text] of page) {
        const { number, content } = JSON.parse(text) as SentContent
        const verdict = (await readJson<Sent>(store, sentKey(number)))?.verdict
        if (content.automerge === undefined || (verdict && verdict.disposition !== 'commit')) continue
        if (verdict === undefined) ahead.unsent++
        if ((verdict?.seq ?? Number.POSITIVE_INFINITY) <= seenSeq) ahead.seen.push(place)
        else ahead.changes.push(content.automerge)
      }
    }
    return ahead
  }

  /** A record that is absent may have been removed since, and then what committed must not bring it back. */
  async #seenSeq(space: Borrowed, key: string, theirs: Reading | undefined): Promise<number> {
    if (theirs !== undefined) return theirs.seq
    const copy = copyOf(this.#spaces, space)
    if (copy === undefined) return Number.MAX_SAFE_INTEGER
    return (await readHead(this.#spaces.core.store, copy, key))?.seq ?? -1
  }
}
