// Where an incoming record goes, and whether the space has it already.
import { digestOf, hashText } from '../../did/digest.ts'
import { isObject } from '../../did/json.ts'
import { parseTime } from '../../did/time.ts'
import { sayingsAsText, textOf } from '../../protocol/formats/model.ts'
import { readSkill, toFolder } from '../../protocol/skill.ts'
import { type Content, IMPORTER, isGoverned } from '../../protocol/spaces/record.ts'
import {
  fingerprint,
  type Revision,
  readCurrent,
  readHead,
  revisionsFrom,
  type Turn,
} from '../spaces/index.ts'
import type { Incoming } from './wire.ts'

export interface Origin {
  /** Where the source lies, or what the operator calls it. */
  name: string
  isChosen: boolean
}

/** Neither its times nor the consent given here make a record another. */
export function meaningOf({ extensions = {}, consent: _consent, ...content }: Content): string {
  const { imported: _imported, ...rest } = extensions
  return digestOf({ ...content, extensions: rest })
}

function updatedAt({ extensions }: Content): number | undefined {
  const claims = extensions?.imported
  return isObject(claims) ? parseTime(claims.updated) : undefined
}

/** A role is its instructions and a skill its folder. Any other body is the same as the text that a format makes of it. */
function gistsOf(key: string, content: Content): string[] {
  if (!isGoverned(key))
    return [textOf(content.body), sayingsAsText(content) ?? []].flat().map((text) => text.trim())
  const skill = readSkill(key, content)
  return [skill.kind === 'role' ? skill.instructions.trim() : digestOf(toFolder(skill))]
}

const isSameBody = ({ key, content: held }: Revision, content: Content): boolean =>
  held !== undefined && gistsOf(key, held).some((one) => gistsOf(key, content).includes(one))

async function revisionsOf({ from, space }: Turn, key: string, latest: number): Promise<Revision[]> {
  const revisions: Revision[] = []
  for await (const revision of revisionsFrom(from, space, key, latest)) revisions.push(revision)
  return revisions
}

const markFor = ({ row }: Turn, name: string): string =>
  fingerprint(row?.secret ?? '', 'origin', name).slice(0, 16)
const originKey = ({ space }: Turn, name: string): string => `import-origin/${space.sid}/${hashText(name)}`

/** What stands for a source. One that agrees with an earlier one in most of the names that they share is that one, moved. */
export async function markOf(turn: Turn, all: Incoming[], { name, isChosen }: Origin): Promise<string> {
  const own = markFor(turn, name)
  const agreement = new Map<string, number>()
  for (const { key, content, isLocal } of isChosen ? [] : all) {
    const first = isLocal ? await turn.work.getText(originKey(turn, key)) : undefined
    if (
      first === own ||
      (first !== undefined && (await readHead(turn.from, turn.space, `${key}-${own}`)) !== undefined)
    )
      return own
    const held = first === undefined ? undefined : await readCurrent(turn.from, turn.space, key)
    if (first !== undefined && held !== undefined)
      agreement.set(first, (agreement.get(first) ?? 0) + (isSameBody(held, content) ? 1 : -1))
  }
  return [...agreement].find(([, votes]) => votes > 0)?.[0] ?? own
}

/** One file has one record, whether it is imported by itself or with any folder above it. */
export async function keyIn(turn: Turn, incoming: Incoming, origin: Origin, mark: string): Promise<string> {
  const { key, content, isLocal } = incoming
  if (!isLocal) return key
  if (content.path === undefined) return keyAmongOthers(turn, incoming, origin, mark)
  const place = originKey(turn, markFor(turn, `${origin.name}/${content.path}`))
  const found = (await turn.work.getText(place)) ?? (await keyAmongOthers(turn, incoming, origin, mark))
  turn.work.putText(place, found)
  return found
}

/** Two sources can each have a `MEMORY.md`. The first to come has the key, and any other gets one of its own. */
async function keyAmongOthers(
  turn: Turn,
  { key, content }: Incoming,
  origin: Origin,
  mark: string,
): Promise<string> {
  const { work, from, space } = turn
  const own = `${key}-${mark}`
  const place = originKey(turn, key)
  const [head, first] = [await readHead(from, space, key), await work.getText(place)]
  if (head === undefined && first === undefined) work.putText(place, mark)
  if (first === undefined || first === mark) return key
  if ((await readHead(from, space, own)) !== undefined) return own
  // An older copy of what was forgotten must not come back for lying in another folder.
  if (head?.state === 'forgotten') return origin.isChosen ? own : key
  const isCopy = (await revisionsOf(turn, key, head?.revision ?? 0)).some((one) => isSameBody(one, content))
  return isCopy ? key : own
}

export type Standing =
  { is: 'new' | 'changed'; revision: number } | { is: 'same' } | { is: 'older' } | { is: 'forgotten' }

export async function standingOf(
  turn: Turn,
  key: string,
  { content, isRemoved }: Incoming,
  by: string,
): Promise<Standing> {
  const head = await readHead(turn.from, turn.space, key)
  if (head === undefined) return { is: 'new', revision: 0 }
  if (head.state === 'forgotten') return { is: 'forgotten' }
  const revisions = await revisionsOf(turn, key, head.revision)
  const [latest] = revisions
  const imported = revisions.find(({ writer }) => writer.startsWith(IMPORTER))?.content
  const changed = { is: 'changed', revision: head.revision } as const
  if (isRemoved)
    return head.state === 'live' && latest?.writer.startsWith(IMPORTER) ? changed : { is: 'same' }
  // What was changed or removed here since stays so, until the source changes too.
  if (imported !== undefined && meaningOf(imported) === meaningOf(content)) return { is: 'same' }
  // The same words, back by way of another format, which may hold less about them.
  const own = revisions.findIndex((one) => one.writer !== by && isSameBody(one, content))
  if (own >= 0) return { is: own === 0 ? 'same' : 'older' }
  const [theirs, ours] = [updatedAt(content), imported && updatedAt(imported)]
  return theirs !== undefined && ours !== undefined && theirs < ours ? { is: 'older' } : changed
}
