import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { pages, type Reader, sortable } from '../core/store/store.ts'
import { readOwnDocuments } from '../identity/index.ts'
import { bare, type Space } from './space.ts'
import type { Turn } from './turn.ts'

/** Others' DID documents that a lineage is checked by, each under the commit from which on it is needed. */
export const documentPrefix = ({ sid }: Space): string => `space-document/${sid}/`
const documentSeenPrefix = ({ sid }: Space): string => `space-document-seen/${sid}/`

/** Keeps those that the space lacks, and returns how many bytes that took. */
export async function keepDocuments(
  { work, space }: Turn,
  seq: number,
  documents: JsonObject[],
): Promise<number> {
  let bytes = 0
  for (const document of documents) {
    const name = bare(digestOf(document))
    if ((await work.getText(documentSeenPrefix(space) + name)) !== undefined) continue
    const text = JSON.stringify(document)
    work.mark(documentSeenPrefix(space) + name)
    work.putText(`${documentPrefix(space)}${sortable(seq)}/${name}`, text)
    bytes += text.length
  }
  return bytes
}

/** This node's own, and all that the space has kept. */
export async function readDocuments(from: Reader, space: Space): Promise<JsonObject[]> {
  const documents = await readOwnDocuments(from)
  for await (const page of pages(from, { prefix: documentPrefix(space) }))
    for (const [, text] of page) documents.push(JSON.parse(text) as JsonObject)
  return documents
}

/** Of this node's own documents, those that list one of these keys, and those that show its changes of DID. */
export function ownDocumentsFor(own: JsonObject[], keyIds: Set<string>): JsonObject[] {
  const hasMoved = own.some(({ deactivated }) => deactivated === true)
  const lists = ({ assertionMethod: keys }: JsonObject): boolean =>
    Array.isArray(keys) && keys.some((key) => keyIds.has(key as string))
  // A last document counts only beside one of its successor.
  const ofEachDid = new Set(hasMoved ? new Map(own.map((one) => [one.id, one])).values() : [])
  return own.filter((one) => one.deactivated === true || ofEachDid.has(one) || lists(one))
}
