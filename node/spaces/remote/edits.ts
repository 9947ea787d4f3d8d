import { Refusal } from '../../../did/refusal.ts'
import { AUTOMERGE } from '../../../protocol/spaces/mergeable.ts'
import type { Metadata } from '../../../protocol/spaces/record.ts'
import { Serial } from '../../core/serial.ts'
import { pages, type Reader, readJson, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { dropSent } from '../bytes/shipper.ts'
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
import { type Sent, type SentContent, sentContentPrefix, sentKey, type Verdict } from './sent.ts'

/** Deletes what this node sent of these records, or only what one proposal did, and has the files purged of it. */
export async function eraseSent(
  spaces: Spaces,
  work: Work,
  space: string,
  keys: string[],
  only?: number,
): Promise<void> {
  const { core, purger } = spaces
  const prefixes = new Set(keys.map((key) => sentContentPrefix(space, key)))
  for (const prefix of prefixes) {
    if (only !== undefined) await dropSent(spaces, work, space, prefix + sortable(only))
    else
      for await (const page of pages(core.store, { prefix }))
        for (const [key] of page) await dropSent(spaces, work, space, key)
  }
  purger.note(work, prefixes)
}

/**
 * Deletes the edits that a copy of the space holds by this commit, so that none outlives its record's consent or
 * retention. With `isLast`, those that did not commit go too.
 */
export async function eraseDelivered(
  spaces: Spaces,
  work: Work,
  space: string,
  seq: number,
  isLast = false,
): Promise<void> {
  const { core, purger } = spaces
  const prefixes = new Set<string>()
  for await (const page of pages(core.store, { prefix: sentContentPrefix(space) })) {
    for (const [place, text] of page) {
      const verdict = await verdictOn(core.store, JSON.parse(text) as SentContent)
      if (verdict === undefined || !(isLast || hasCommittedBy(verdict, seq))) continue
      await dropSent(spaces, work, space, place)
      prefixes.add(place.slice(0, place.lastIndexOf('/') + 1))
    }
  }
  purger.note(work, prefixes)
}

const verdictOn = async (from: Reader, { number }: SentContent): Promise<Verdict | undefined> =>
  (await readJson<Sent>(from, sentKey(number)))?.verdict

const hasCommittedBy = (verdict: Verdict | undefined, seq: number): boolean =>
  verdict?.disposition === 'commit' && (verdict.seq as number) <= seq

/** An edit that has committed, or may yet. */
interface Made {
  place: string
  changes: string
  verdict: Verdict | undefined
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
    const seenSeq = await this.#seenSeq(space, key, theirs)
    const ahead = (await this.#made(space, key)).filter(({ verdict }) => !hasCommittedBy(verdict, seenSeq))
    const changes = ahead.map((one) => one.changes)
    const unsent = ahead.filter(({ verdict }) => verdict === undefined).length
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
    const make = async (): Promise<Sent> => {
      const earlier = await core.transact((work) => sender.recall(work, space, asking))
      if (earlier !== undefined) return earlier
      // Before the record, since an edit is deleted here as soon as the copy has it.
      const made = await this.#made(space, key)
      const theirs = await this.#base(space, key)
      if (theirs !== undefined && theirs.content.automerge === undefined) throw notMergeable(key)
      const seenSeq = await this.#seenSeq(space, key, theirs)
      const seen = made.filter(({ verdict }) => hasCommittedBy(verdict, seenSeq))
      const ahead = made.filter((one) => !seen.includes(one)).map((one) => one.changes)
      const document = theirs?.content.automerge
      const merged = await merger.run({ document, changes: [...ahead, ...changes], edits })
      if (merged.isIncomplete && changes.length > 0) throw new Refusal('stale', lacksEarlier(key))
      checkLeaving({ op: 'put', key, content: { ...metadata, body: merged.body } })
      const bytes = Buffer.concat([...changes, merged.made].map((one) => Buffer.from(one, 'base64')))
      const content = { ...metadata, mediaType: AUTOMERGE, body: null, automerge: bytes.toString('base64') }
      const under = grantsOn(this.#spaces, space, 'write')[0] as GrantRow
      const steps = [{ op: 'put' as const, key, ifRevision, effect, content }]
      const sent = await sender.store(space, under, asking, { ...expected, steps, merges: true })
      await core.transact((work) => seen.forEach(({ place }) => work.delete(place)))
      return sent
    }
    return this.#turns.run(() => core.replicas.exclusively('edits', make))
  }

  /** An edit made without the record would compete with what it holds, and could lose unseen. */
  async #base(space: Borrowed, key: string): Promise<Reading | undefined> {
    const copy = copyOf(this.#spaces, space)
    if (copy !== undefined) {
      const { store } = this.#spaces.core
      const [record, head] = [await readCurrent(store, copy, key), await readHead(store, copy, key)]
      if (record !== undefined || head?.state !== 'live') return record
      // A copy that was cut off between two pages has the commits of records that it lacks.
      throw new Refusal('unavailable', `the copy here lacks ${key}, which has yet to come or is not shared`, {
        hint: 'See "anp-node space list", and edit it once the copy has caught up.',
      })
    }
    try {
      return (await getBorrowed(this.#spaces, space, key)).record
    } catch (error) {
      if (!isOutage(error)) throw error
      const hint = 'To edit while it is away, first keep a copy with "anp-node memory follow".'
      throw new Refusal(error.code, error.message, { hint })
    }
  }

  async #made(space: Borrowed, key: string): Promise<Made[]> {
    const { store } = this.#spaces.core
    const made: Made[] = []
    for await (const page of pages(store, { prefix: sentContentPrefix(space.id, key) })) {
      for (const [place, text] of page) {
        const kept = JSON.parse(text) as SentContent
        const [changes, verdict] = [kept.content.automerge, await verdictOn(store, kept)]
        if (changes !== undefined && (verdict === undefined || verdict.disposition === 'commit'))
          made.push({ place, changes, verdict })
      }
    }
    return made
  }

  /** A record that is absent may have been removed since, and then what committed must not bring it back. */
  async #seenSeq(space: Borrowed, key: string, theirs: Reading | undefined): Promise<number> {
    if (theirs !== undefined) return theirs.seq
    const copy = copyOf(this.#spaces, space)
    if (copy === undefined) return Number.MAX_SAFE_INTEGER
    return (await readHead(this.#spaces.core.store, copy, key))?.seq ?? -1
  }
}
