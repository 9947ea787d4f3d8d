import { parseTime } from '../../did/time.ts'
import { type Content, kindOf, supersededIn } from '../../protocol/spaces/record.ts'
import { sortable } from '../core/store/store.ts'
import { type Getter, type Head, type Revision, readSuccessors, type Successor } from './records.ts'
import {
  fingerprint,
  hashKey,
  orderKey,
  type Space,
  type SpaceRow,
  spaceNamed,
  supersededKey,
} from './space.ts'
import type { Turn } from './turn.ts'

export type Written = Revision & { content: Content }

const secretOf = ({ row }: Turn): string => (row as SpaceRow).secret

/** Spacing and the composition of accents do not make a text another. */
const plainBody = ({ body }: Content): unknown =>
  typeof body === 'string' ? body.normalize('NFC').replace(/\s+/g, ' ').trim() : body

// Any one of them will do for a merge, and a body such as `true` may stand under thousands of keys.
const MAX_TWINS = 8

/** Lists live records that say the same of the same scope and time. The rest of two such records can be merged. */
export function twinKey(turn: Turn, kind: string, content: Content): string {
  const {
    scope = {},
    type,
    title,
    path,
    validFrom,
    validUntil,
    retainUntil,
    conflictKey,
    links = [],
    extensions = {},
  } = content
  const same = {
    kind,
    body: plainBody(content),
    scope,
    type,
    title,
    path,
    validFrom,
    validUntil,
    retainUntil,
    conflictKey,
    links,
    extensions,
  }
  return `record-twin/${turn.space.sid}/${fingerprint(secretOf(turn), 'twin', same)}`
}

/** Marks a body as forgotten, whatever key or metadata it comes back with. It holds the commit at which that was. */
export function forgottenKey(turn: Turn, content: Content, secret: string = secretOf(turn)): string {
  return forgottenPrefix(turn.space) + fingerprint(secret, 'forgotten', plainBody(content))
}

export const forgottenPrefix = ({ sid }: Space): string => `record-forgotten/${sid}/`

/** The commit at which this body was last forgotten, here or by a former writer. */
export async function readForgotten(turn: Turn, content: Content): Promise<number | undefined> {
  let latest: number | undefined
  for (const secret of [secretOf(turn), ...(turn.row?.inherited ?? [])]) {
    const seq = await turn.work.get<number>(forgottenKey(turn, content, secret))
    if (seq !== undefined) latest = Math.max(seq, latest ?? 0)
  }
  return latest
}

/** Whether another copy of the store has this body marked as forgotten. */
export async function readForgottenIn(from: Getter, row: SpaceRow, content: Content): Promise<boolean> {
  return (
    (await from.get(forgottenKey({ space: spaceNamed(row.name) } as Turn, content, row.secret))) !== undefined
  )
}

/** Lists the live records that answer one question for one scope. */
export function conflictKeyOf(turn: Turn, { conflictKey, scope = {} }: Content): string | undefined {
  return conflictKey === undefined
    ? undefined
    : `record-conflict/${turn.space.sid}/${fingerprint(secretOf(turn), 'conflict', [conflictKey, scope])}`
}

export const expiryPrefix = ({ sid }: Space): string => `record-expiry/${sid}/`

/** Revisions that are no longer the latest, by when they ceased to be. Each value is the key and revision. */
export const pastPrefix = ({ sid }: Space): string => `record-past/${sid}/`
export const pastKey = (space: Space, atMs: number, key: string, revision: number): string =>
  `${pastPrefix(space)}${sortable(atMs)}/${hashKey(key)}/${revision}`

async function editList<Item>({ work }: Turn, key: string, edit: (items: Item[]) => Item[]): Promise<void> {
  const items = edit((await work.get<Item[]>(key)) ?? [])
  if (items.length === 0) work.delete(key)
  else work.put(key, items)
}

/** Enters a record's latest revision in what only a writer needs: the lists of repeats and of contradictions. */
export async function indexLikeness(turn: Turn, { key, content }: Written): Promise<void> {
  const including = (keys: string[]): string[] => [...keys.filter((one) => one !== key), key]
  await editList<string>(turn, twinKey(turn, kindOf(key), content), (keys) =>
    including(keys).slice(-MAX_TWINS),
  )
  const conflict = conflictKeyOf(turn, content)
  if (conflict !== undefined) await editList<string>(turn, conflict, including)
}

/** Enters it in what readers need. `since` is what `unindex` gave for the one before. */
export async function index(turn: Turn, revision: Written, since: Map<string, number>): Promise<void> {
  const { work, space, from } = turn
  const { key, seq, at, content } = revision
  work.putText(orderKey(space, seq, key), key)
  for (const target of supersededIn(content)) {
    const others = await readSuccessors(from, space, target)
    const fromMs = parseTime(content.validFrom) ?? Math.min(since.get(target) ?? at, at)
    work.put(supersededKey(space, target), [...others, { key, fromMs, at } satisfies Successor])
  }
}

export function indexExpiry({ work, space }: Turn, before: Head | undefined, { key, dueMs }: Head): void {
  const placeAt = (ms: number): string => `${expiryPrefix(space)}${sortable(Math.max(0, ms))}/${hashKey(key)}`
  if (before?.dueMs !== undefined) work.delete(placeAt(before.dueMs))
  if (dueMs !== undefined) work.putText(placeAt(dueMs), key)
}

/** Undoes `index` and `indexLikeness`, so that what the record superseded is in force again. Returns since when it had superseded each. */
export async function unindex(turn: Turn, { key, seq, content }: Written): Promise<Map<string, number>> {
  const { work, space } = turn
  const since = new Map<string, number>()
  work.delete(orderKey(space, seq, key))
  for (const list of [twinKey(turn, kindOf(key), content), conflictKeyOf(turn, content)])
    if (list !== undefined) await editList<string>(turn, list, (keys) => keys.filter((one) => one !== key))
  for (const target of supersededIn(content)) {
    await editList<Successor>(turn, supersededKey(space, target), (all) => {
      for (const one of all) if (one.key === key) since.set(target, one.fromMs)
      return all.filter((one) => one.key !== key)
    })
  }
  return since
}
