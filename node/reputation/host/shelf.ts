import { formatSize } from '../../../config/units.ts'
import { hashText } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type Checked, MAX_PER_RATER } from '../../../protocol/rating.ts'
import { pages, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Directory } from '../../directory/index.ts'

export const RATING_PREFIX = 'rating/'
const DUE_PREFIX = 'rating-due/'
export const ID_LENGTH = 22

// One rater's share. A stranger's is small, so that it takes thousands of them to fill the strangers' pool.
const SHARE_BYTES = { known: 16 * 2 ** 20, stranger: 512 * 1024 }

/** A stored rating, which is also its entry in the feed. */
export type Row = { statement: JsonObject; known: boolean }

/** How a rating came here. */
export interface Arrival {
  /** The followed directory that passed it on. Without one, its issuer brought it. */
  source?: string
  /** Whether the directory that took it had more reason to than that it admits anyone. */
  isKnown: boolean
  groups: string[]
  /** Those of the groups that this directory has checked. The others are served after them. */
  proven: string[]
}

interface Kept {
  task: string
  seq: number
  untilMs: number
  bytes: number
  pool: string
  /** Its keys in the worker's index, less the rater at their end. */
  marks: string[]
}

/** One rater's ratings of one worker, the latest first. */
export interface Pair {
  rater: string
  kept: Kept[]
}

interface Place {
  worker: string
  rater: string
}

export const idOf = (text: string): string => hashText(text).slice(0, ID_LENGTH)
/** Under it, `r<rater>` holds a `Pair`, and `g<group><0 if proven here, else 1><rater>` nothing. */
export const indexOf = (worker: string): string => `rating-index/${worker}/`
export const pairKey = ({ worker, rater }: Place): string => `${indexOf(worker)}r${rater}`
export const countKey = (worker: string): string => `rating-count/${worker}`
export const rowKey = ({ worker, rater }: Place, task: string): string =>
  `${RATING_PREFIX}${worker}.${rater}.${task}`

const dueKey = ({ worker, rater }: Place, { task, untilMs }: Kept): string =>
  `${DUE_PREFIX}${sortable(untilMs)}/${worker}/${rater}/${task}`
const poolKey = (pool: string): string => `rating-usage/pool/${pool}`
const shareKey = (rater: string): string => `rating-usage/rater/${rater}`

/**
 * Stores a rating, unless later ones stand in its place. Nothing is ever dropped to make room for another rater's,
 * and each source has a pool for known raters beside that for strangers, so a flood displaces nobody.
 */
export async function shelve(
  directory: Directory,
  work: Work,
  { signed, rating, stub }: Checked,
  { source, isKnown, groups, proven }: Arrival,
): Promise<void> {
  const place = { worker: idOf(rating.worker), rater: idOf(rating.issuer) }
  const text = JSON.stringify({ statement: signed, known: isKnown } satisfies Row)
  const kind = isKnown ? 'known' : 'stranger'
  const added: Kept = {
    task: idOf(stub.task),
    seq: Number(rating.seq),
    untilMs: Date.parse(rating.validUntil),
    bytes: Buffer.byteLength(text),
    pool: `${source === undefined ? 'here' : idOf(source)}/${kind}`,
    marks: groups.map((group) => `g${group}${proven.includes(group) ? 0 : 1}`),
  }
  const before = (await work.get<Pair>(pairKey(place)))?.kept ?? []
  if (before.some(({ task, seq }) => task === added.task && seq >= added.seq)) return
  const after = [added, ...before.filter(({ task }) => task !== added.task)]
    .sort((a, b) => b.seq - a.seq || (a.task < b.task ? -1 : 1))
    .slice(0, MAX_PER_RATER)
  if (!after.includes(added)) return

  const going = before.filter((one) => !after.includes(one))
  const bounds = new Map<string, number>()
  const checkRoom = async (key: string, freed: Kept[], most: number, what: string): Promise<void> => {
    const growth = freed.reduce((sum, { bytes }) => sum - bytes, added.bytes)
    if (growth <= 0) return
    if (Number(await work.peekTally(key)) + growth > most)
      throw new Refusal('too_large', `this directory holds ${formatSize(most)} of ratings ${what}`)
    bounds.set(key, most)
  }
  await checkRoom(shareKey(place.rater), going, SHARE_BYTES[kind], `by ${rating.issuer}`)
  await checkRoom(
    poolKey(added.pool),
    going.filter(({ pool }) => pool === added.pool),
    directory.core.settings.reputation.stored,
    `by ${isKnown ? 'raters whom it knows' : 'strangers'} (reputation.stored)`,
  )
  // Ratings that arrive together all see the same room, so the commit checks it again.
  for (const [key, most] of bounds) work.tally(key, 0n, BigInt(most))
  rearrange(directory, work, place, { rater: rating.issuer, kept: after }, before)
  work.putText(rowKey(place, added.task), text)
  directory.feed.bump(work, rowKey(place, added.task))
}

/** Writes a pair, and brings its index, counts and times of expiry into line. */
function rearrange({ feed }: Directory, work: Work, place: Place, pair: Pair, before: Kept[]): void {
  const index = indexOf(place.worker)
  const account = ({ pool, bytes }: Kept, sign: 1 | -1): void => {
    for (const key of [poolKey(pool), shareKey(place.rater)]) work.tally(key, BigInt(sign * bytes))
    work.add(countKey(place.worker), sign)
  }
  for (const one of before.filter((old) => !pair.kept.includes(old))) {
    account(one, -1)
    work.delete(dueKey(place, one))
    for (const mark of one.marks) work.delete(index + mark + place.rater)
    if (pair.kept.some(({ task }) => task === one.task)) continue
    work.delete(rowKey(place, one.task))
    feed.forget(work, rowKey(place, one.task))
  }
  for (const one of pair.kept) {
    for (const mark of one.marks) work.mark(index + mark + place.rater)
    if (before.includes(one)) continue
    account(one, 1)
    work.mark(dueKey(place, one))
  }
  if (pair.kept.length === 0) work.delete(pairKey(place))
  else work.put(pairKey(place), pair)
}

export async function pruneRatings(directory: Directory, nowMs: number): Promise<void> {
  const { store, transact, jobs } = directory.core
  for await (const page of pages(store, { prefix: DUE_PREFIX, before: DUE_PREFIX + sortable(nowMs) })) {
    if (jobs.signal.aborted) return
    await transact(async (work) => {
      for (const [key] of page) {
        const [, , worker = '', rater = ''] = key.split('/')
        const pair = await work.get<Pair>(pairKey({ worker, rater }))
        if (pair === undefined) continue
        const kept = pair.kept.filter(({ untilMs }) => untilMs >= nowMs)
        rearrange(directory, work, { worker, rater }, { ...pair, kept }, pair.kept)
      }
    })
  }
}
