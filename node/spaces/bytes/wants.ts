// The revisions of a copy whose artifact's bytes have yet to come.
import { sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Revision } from '../records.ts'
import { hashKey, type Space } from '../space.ts'

export type Want = Pick<Revision, 'key' | 'revision'>

export const WANT_PREFIX = 'artifact-want/'
export const wantPrefix = ({ sid }: Space): string => `${WANT_PREFIX}${sid}/`
export const wantKey = (space: Space, { key, revision }: Want): string =>
  `${wantPrefix(space)}${hashKey(key)}/${sortable(revision)}`

/** Present once a copy's wants are all listed. A copy from before artifacts travelled has listed none. */
export const listedKey = ({ sid }: Space): string => `artifact-listed/${sid}/`

export function want(work: Work, space: Space, { key, revision }: Want): void {
  work.put(wantKey(space, { key, revision }), { key, revision } satisfies Want)
}
