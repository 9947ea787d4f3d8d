import { parseTime } from '../../did/time.ts'
import type { Content, Trust } from '../../protocol/spaces/record.ts'
import type { RecordState } from '../../protocol/spaces/state.ts'
import { readJson } from '../core/store/store.ts'
import { headKey, revisionKey, type Space, supersededKey } from './space.ts'

/** A store, a snapshot, or a unit of work. */
export interface Getter {
  get(key: string): Promise<string | undefined>
}

/** Where a key stands. It holds no content, and stays as the tombstone. Times are milliseconds. */
export interface Head extends RecordState {
  key: string
  /** The commit of its last change, and when that was. */
  seq: number
  at: number
  createdAt: number
  /** Outlasts a removal or a restore, which must not bring consent back. In a copy, its content has not come. */
  isWithheld?: true | undefined
  /** The `retainUntil` of its last put. It outlasts a removal, which leaves the content in the history. */
  dueMs?: number | undefined
}

/** One put or remove. Forgetting, and the end of a history's retention, erase it. */
export interface Revision {
  key: string
  revision: number
  seq: number
  at: number
  writer: string
  trust: Trust
  /** A removal has neither. */
  salt?: string | undefined
  content?: Content | undefined
  /** It names an artifact whose bytes have not come from another node. */
  lacksBytes?: true | undefined
}

/** A record that has superseded another, from a time on. */
export interface Successor {
  key: string
  fromMs: number
  /** When it was written. */
  at?: number | undefined
}

/** A revision with content, and what is known of its key now. */
export interface Reading extends Revision {
  content: Content
  head: Head
  successors: Successor[]
}

export function readHead(from: Getter, space: Space, key: string): Promise<Head | undefined> {
  return readJson<Head>(from, headKey(space, key))
}

export function readRevision(
  from: Getter,
  space: Space,
  key: string,
  revision: number,
): Promise<Revision | undefined> {
  return readJson<Revision>(from, revisionKey(space, key, revision))
}

/** From one revision back to the first that is still kept. */
export async function* revisionsFrom(
  from: Getter,
  space: Space,
  key: string,
  latest: number,
): AsyncGenerator<Revision> {
  for (let number = latest; number > 0; number--) {
    const revision = await readRevision(from, space, key, number)
    if (revision === undefined) return
    yield revision
  }
}

export async function readSuccessors(from: Getter, space: Space, key: string): Promise<Successor[]> {
  return (await readJson<Successor[]>(from, supersededKey(space, key))) ?? []
}

async function toReading(
  from: Getter,
  space: Space,
  head: Head,
  revision: Revision | undefined,
): Promise<Reading | undefined> {
  if (revision?.content === undefined) return undefined
  return Object.assign(revision as Reading, { head, successors: await readSuccessors(from, space, head.key) })
}

/** The latest revision of a live record, whether or not it is in force. */
export async function readCurrent(from: Getter, space: Space, key: string): Promise<Reading | undefined> {
  const head = await readHead(from, space, key)
  return head?.state === 'live'
    ? toReading(from, space, head, await readRevision(from, space, key, head.revision))
    : undefined
}

/** From when a revision holds: as it says, or else from when it was written. One that was over by then has no start. */
export const startOf = ({ content, at }: Pick<Revision, 'content' | 'at'>): number =>
  parseTime(content?.validFrom) ?? (endOf({ content }) <= at ? Number.NEGATIVE_INFINITY : at)

export const endOf = ({ content }: Pick<Revision, 'content'>): number =>
  parseTime(content?.validUntil) ?? Number.POSITIVE_INFINITY

/** When a content is to be forgotten. */
export const dueOf = ({ retainUntil }: Content): number => parseTime(retainUntil) ?? Number.POSITIVE_INFINITY

/**
 * The record if it is in force: valid, and not superseded. At `asOfMs`, that is judged on the latest revision which
 * had started by then.
 */
export async function readInForce(
  from: Getter,
  space: Space,
  key: string,
  nowMs: number,
  asOfMs?: number,
): Promise<Reading | undefined> {
  const reading = await (asOfMs === undefined
    ? readCurrent(from, space, key)
    : readThen(from, space, key, asOfMs))
  if (reading === undefined) return undefined
  // A clock that is set back must not hide what was written before, nor revive what that superseded.
  const atMs = asOfMs ?? Math.max(nowMs, reading.at)
  const isDue = dueOf(reading.content) <= nowMs
  const isSuperseded = reading.successors.some(
    ({ fromMs, at = atMs }) => fromMs <= (asOfMs ?? Math.max(atMs, at)),
  )
  return startOf(reading) <= atMs && atMs < endOf(reading) && !isSuperseded && !isDue ? reading : undefined
}

async function readThen(from: Getter, space: Space, key: string, atMs: number): Promise<Reading | undefined> {
  const head = await readHead(from, space, key)
  if (head === undefined || head.state === 'forgotten') return undefined
  for (let number = head.revision; number > 0; number--) {
    const revision = await readRevision(from, space, key, number)
    if (revision === undefined || startOf(revision) <= atMs) return toReading(from, space, head, revision)
  }
  return undefined
}
