// Where an incoming record goes, and whether the space has it already.
import { digestOf, hashText } from '../../did/digest.ts'
import { isObject } from '../../did/json.ts'
import { parseTime } from '../../did/time.ts'
import { readSkill, toFolder } from '../../protocol/skill.ts'
import { type Content, IMPORTER, isGoverned } from '../../protocol/spaces/record.ts'
import { fingerprint, type Revision, readHead, readRevision, type Turn } from '../spaces/index.ts'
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

/** A role is its instructions, and a skill its folder, however either was written down. */
function gistOf(key: string, content: Content): string {
  if (!isGoverned(key)) return digestOf([content.body])
  const skill = readSkill(key, content)
  return digestOf([skill.kind === 'role' ? skill.instructions.trim() : toFolder(skill)])
}

const isSameBody = ({ key, content: held }: Revision, content: Content): boolean =>
  held !== undefined && gistOf(key, held) === gistOf(key, content)

async function revisionsOf({ from, space }: Turn, key: string, latest: number): Promise<Revision[]> {
  const revisions: Revision[] = []
  for (let number = latest; number > 0; number--) {
    const revision = await readRevision(from, space, key, number)
    if (revision === undefined) break
    revisions.push(revision)
  }
  return revisions
}

/** Two folders can each have a `MEMORY.md`. The first to come has the key, and any other gets one of its own. */
export async function keyIn(
  turn: Turn,
  { key, content, isLocal }: Incoming,
  origin: Origin,
): Promise<string> {
  if (!isLocal) return key
  const { work, from, space, row } = turn
  const mark = fingerprint(row?.secret ?? '', 'origin', origin.name).slice(0, 16)
  const own = `${key}-${mark}`
  const place = `import-origin/${space.sid}/${hashText(key)}`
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
  // This space's own words, back from a format that holds less of them.
  const own = revisions.findIndex((one) => !one.writer.startsWith(IMPORTER) && isSameBody(one, content))
  if (own >= 0) return { is: own === 0 ? 'same' : 'older' }
  const [theirs, ours] = [updatedAt(content), imported && updatedAt(imported)]
  return theirs !== undefined && ours !== undefined && theirs < ours ? { is: 'older' } : changed
}
