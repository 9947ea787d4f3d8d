import { supersededIn } from '../../protocol/spaces/record.ts'
import type { Store } from '../core/store/store.ts'
import { pages } from '../core/store/store.ts'
import { type Filter, isEmpty, matchesFilter } from './filter.ts'
import type { Revision } from './records.ts'
import { readCurrent, readHead } from './records.ts'
import { REPEATED } from './remember.ts'
import { readCandidate } from './reviews.ts'
import { contentPrefix, isRevisionKey, type Space } from './space.ts'
import type { Spaces } from './spaces.ts'

export interface Selection extends Filter {
  keys?: string[] | undefined
  /** Only records that have not changed since. */
  beforeMs?: number | undefined
}

export interface Selected {
  key: string
  /** Of its latest revision that matches. */
  writer: string
  preview: string
  /** It has revisions that do not match, which go with it. */
  hasOthers?: true | undefined
}

const PREVIEW_LENGTH = 80

function previewOf({ content }: Pick<Revision, 'content'>): string {
  const { title, body = '' } = content ?? {}
  const text = title ?? (typeof body === 'string' ? body : JSON.stringify(body))
  return (text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH - 1)}…` : text).toWellFormed()
}

/** Every kept revision of a space, a record's together and oldest first. */
async function* allRevisions(store: Store, space: Space, key?: string): AsyncGenerator<Revision> {
  for await (const page of pages(store, { prefix: contentPrefix(space, key) })) {
    for (const [name, text] of page) if (isRevisionKey(name)) yield JSON.parse(text) as Revision
  }
}

/**
 * The records of which any revision matches, be they live or removed, and the reviews of which any content does. A
 * poisoned text or a person's data is no safer for having been revised. `addedTo` are those into which a repeat by the
 * filter's writer was merged.
 */
export async function select(
  { core: { store }, reviews }: Spaces,
  space: Space,
  { keys, beforeMs, ...filter }: Selection,
): Promise<{ records: Selected[]; reviews: string[]; addedTo: string[] }> {
  const records: Selected[] = []
  const addedTo = new Set<string>()
  for (const named of keys ?? [undefined]) {
    let open: { key: string; match?: Revision; hasOthers?: true } | undefined
    const close = async (): Promise<void> => {
      if (open?.match === undefined) return
      const { key, match, hasOthers } = open
      const isOld = beforeMs === undefined || ((await readHead(store, space, key))?.at ?? 0) < beforeMs
      if (isOld) records.push({ key, writer: match.writer, preview: previewOf(match), hasOthers })
    }
    for await (const revision of allRevisions(store, space, named)) {
      if (revision.content === undefined) continue
      if (open?.key !== revision.key) {
        await close()
        open = { key: revision.key }
      }
      if (matchesFilter(filter, revision)) open.match = revision
      else open.hasOthers = true
      const isAddedTo = revision.content.contributors?.some(
        ({ id, contribution }) => id === filter.writer && contribution === REPEATED,
      )
      if (isAddedTo) addedTo.add(revision.key)
    }
    await close()
  }

  const waiting: string[] = []
  for await (const review of reviews.all(space)) {
    if (review.at >= (beforeMs ?? Number.POSITIVE_INFINITY)) continue
    for (const { key, author, addedBy = author } of review.changes) {
      if (keys !== undefined && !keys.includes(key)) continue
      if (
        !isEmpty(filter) &&
        !matchesFilter(filter, { key, ...addedBy, content: await readCandidate(store, review, key) })
      )
        continue
      waiting.push(review.id)
      break
    }
  }
  return { records, reviews: waiting, addedTo: [...addedTo] }
}

/** The records that only these supersede, and that nothing would supersede once these are gone. */
export async function findRevived(store: Store, space: Space, going: Set<string>): Promise<string[]> {
  const revived = new Set<string>()
  for (const key of going) {
    const content = (await readCurrent(store, space, key))?.content
    for (const target of content === undefined ? [] : supersededIn(content)) {
      const record = going.has(target) ? undefined : await readCurrent(store, space, target)
      if (record?.successors.every((successor) => going.has(successor.key))) revived.add(target)
    }
  }
  return [...revived]
}
