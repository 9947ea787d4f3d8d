import type { Content } from '../../../protocol/spaces/record.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Getter, Revision } from '../records.ts'
import { fingerprint, revisionKey, type Space } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Entry } from './catalogue.ts'
import { bodyText } from './fields.ts'

/** About 500 tokens of English, which is as much as small models read. */
export const MAX_TEXT_LENGTH = 2000

interface Row {
  model: string
  /** Signed bytes, in base64. */
  vector: string
}

/** All that the endpoint is sent of a record. A change here would strand cached vectors where no forget finds them. */
export function embeddedText(content: Content): string {
  return [content.title, content.tags?.join(', '), bodyText(content)]
    .filter(Boolean)
    .join('\n')
    .trim()
    .slice(0, MAX_TEXT_LENGTH)
    .toWellFormed()
}

export function vectorKey({ table }: Spaces, space: Space, text: string): string {
  return `vector/${space.sid}/${fingerprint(table.get(space.name)?.secret ?? '', 'vector', text)}`
}

export async function readVector(from: Getter, key: string, model: string): Promise<Int8Array | undefined> {
  const row = await readJson<Row>(from, key)
  return row?.model === model ? new Int8Array(Buffer.from(row.vector, 'base64')) : undefined
}

/** Reading the revision in the same work is what keeps out a vector that arrives after a forget. */
export async function putVector(
  work: Work,
  space: Space,
  { entry, key }: { entry: Entry; key: string },
  model: string,
  vector: Int8Array,
): Promise<void> {
  if ((await work.getText(revisionKey(space, entry.key, entry.revision))) === undefined) return
  work.put(key, { model, vector: Buffer.from(vector).toString('base64') } satisfies Row)
}

/** A vector gives much of its text away. This holds without an endpoint too, since there may once have been one. */
export async function eraseVector(
  spaces: Spaces,
  work: Work,
  space: Space,
  { content }: Revision,
): Promise<string[]> {
  if (content === undefined) return []
  const key = vectorKey(spaces, space, embeddedText(content))
  if ((await work.getText(key)) === undefined) return []
  work.delete(key)
  return [key]
}
