import { parseTime } from '../../did/time.ts'
import { type Content, kindOf, supersededIn } from '../../protocol/spaces/record.ts'
import { sortable } from '../core/store/store.ts'
import { type Revision, readSuccessors, type Successor } from './records.ts'
import { fingerprint, hashKey, orderKey, type Space, type SpaceRow, supersededKey } from './space.ts'
import type { Turn } from './turn.ts'

export type Written = Revision & { content: Content }

const secretOf = ({ row }: Turn): string => (row as SpaceRow).secret

/** Spacing and the composition of accents do not make a text another. */
const plainBody = ({ body }: Content): unknown =>
  typeof body === 'string' ? body.normalize('NFC').replace(/\s+/g, ' ').trim() : body

/** Names the live record that says the same of the same scope and time. The rest of two such records can be merged. */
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

/** Marks a body as forgotten, whatever key or metadata it comes back with. */
export function forgottenKey(turn: Turn, content: Content): string {
  return `record-forgotten/${turn.space.sid}/${fingerprint(secretOf(turn), 'forgotten', plainBody(content))}`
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

/** Enters a record's latest revision in all that is derived from it. `since` is what `unindex` gave for the one before. */
export async function index(turn: Turn, revision: Written, since: Map<string, number>): Promise<void> {
  const { work, space, from } = turn
  const { key, seq, content } = revision
  work.putText(orderKey(space, seq, key), key)
  work.putText(twinKey(turn, kindOf(key), content), key)
  const conflict = conflictKeyOf(turn, content)
  if (conflict !== undefined) await editList<string>(turn, conflict, (keys) => [...keys, key])
  for (const target of supersededIn(content)) {
    const others = await readSuccessors(from, space, target)
    const fromMs = parseTime(content.validFrom) ?? since.get(target) ?? revision.at
    work.put(supersededKey(space, target), [...others, { key, fromMs }])
  }
  const dueMs = parseTime(content.retainUntil)
  if (dueMs !== undefined) work.putText(`${expiryPrefix(space)}${sortable(dueMs)}/${hashKey(key)}`, key)
}

/** Undoes `index`, so that what the record superseded is in force again. Returns since when it had superseded each. */
export async function unindex(turn: Turn, { key, seq, content }: Written): Promise<Map<string, number>> {
  const { work, space } = turn
  const since = new Map<string, number>()
  work.delete(orderKey(space, seq, key))
  const twin = twinKey(turn, kindOf(key), content)
  if ((await work.getText(twin)) === key) work.delete(twin)
  const conflict = conflictKeyOf(turn, content)
  if (conflict !== undefined)
    await editList<string>(turn, conflict, (keys) => keys.filter((one) => one !== key))
  for (const target of supersededIn(content)) {
    await editList<Successor>(turn, supersededKey(space, target), (all) => {
      for (const one of all) if (one.key === key) since.set(target, one.fromMs)
      return all.filter((one) => one.key !== key)
    })
  }
  const dueMs = parseTime(content.retainUntil)
  if (dueMs !== undefined) work.delete(`${expiryPrefix(space)}${sortable(dueMs)}/${hashKey(key)}`)
  return since
}
