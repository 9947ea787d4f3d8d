// The one model that every format is read into and written from: records, tombstones and blobs.
import { createHash } from 'node:crypto'
import { type Json, type JsonObject, objectOf } from '../../did/json.ts'
import { type Content, RecordKey } from '../spaces/record.ts'
import type { Loss } from './loss.ts'
import type { Source } from './source.ts'

export interface Entry {
  key: string
  content: Content
  /** Where the source has it, for the manifest. */
  path: string
  /** Its key comes of a name, such as `MEMORY.md`, that another source may use for something else. */
  isLocal?: boolean | undefined
  /** Its earlier contents, the oldest first. */
  history?: Content[] | undefined
  isRemoved?: boolean | undefined
  /** Of an export: how it stands in the space. */
  stored?: { revision: number; at: string; isImported: boolean; isSuperseded: boolean } | undefined
}

export interface Tombstone {
  key: string
  reason: string
  at?: string | undefined
}

export interface Bundle {
  entries: Entry[]
  tombstones: Tombstone[]
  /** By digest. */
  blobs: Map<string, Uint8Array>
  /** The store that it is of, if it says. */
  origin?: string | undefined
}

export interface OutFile {
  path: string
  data: string | Uint8Array
  modified?: string | undefined
}

export interface Format {
  name: string
  aliases: string[]
  detect(source: Source): boolean
  read(source: Source, bundle: Bundle): void
  writer?: Writer
}

export interface Writer {
  /** What it has a place for. Anything else is listed as left out. */
  takes: (entry: Entry) => boolean
  /** The members of a content that it writes, as `title` or `scope.user`. Any other is listed as lost. */
  carries: string[] | 'all'
  hasTombstones?: boolean
  /** It must write a time of creation, whether or not one is known. */
  needsTime?: boolean
  /** Otherwise one file is written as that file, and only several as a folder. */
  isFolder?: boolean
  write(bundle: Bundle, loss: Loss): OutFile[]
}

export const emptyBundle = (): Bundle => ({ entries: [], tombstones: [], blobs: new Map() })

export const sha256 = (data: string | Uint8Array): string => createHash('sha256').update(data).digest('hex')

export const isMemory = ({ key }: Pick<Entry, 'key'>): boolean => /^(memory|profile)\//.test(key)

export const isConversation = ({ content: { type } }: Entry): boolean =>
  type === 'message' || type === 'thread' || type === 'trace'

export const isRandomId = (id: string): boolean =>
  /^([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\dA-Z]{26})$/.test(id)

/** The same for the same identity. It is a hash unless that is a random id, since a key outlives forgetting. */
export function keyFor(kind: string, vendor: string, identity: Json): string {
  if (typeof identity === 'string') {
    // What a node exported comes back under its own key.
    if (isMemory({ key: identity }) && !/\.\w+$/.test(identity) && RecordKey.safeParse(identity).success)
      return identity
    if (isRandomId(identity)) return `${kind}/${vendor}-${identity}`
  }
  return `${kind}/${vendor}-${sha256(JSON.stringify(identity)).slice(0, 24)}`
}

/** An id such as 1 is unique only among one user's memories. */
export function identityOf(id: Json | undefined, text: Json | undefined, user: Json = null): Json {
  return typeof id === 'string' && (isRandomId(id) || isMemory({ key: id })) ? id : [id ?? text ?? null, user]
}

/** A list of sayings, such as an entity's, as one text. Without its title, nobody could tell whom it is about. */
export function sayingsAsText({ body, title }: Content): string | undefined {
  const isList = Array.isArray(body) && title !== undefined && body.every((one) => typeof one === 'string')
  return isList ? `${title}: ${body.join('\n')}` : undefined
}

/** Tells apart things of one source that have one identity, by their order. */
export function numbering(): (identity: Json) => Json {
  const seen = new Map<string, number>()
  return (identity) => {
    const name = JSON.stringify(identity)
    const before = seen.get(name) ?? 0
    seen.set(name, before + 1)
    return before === 0 ? identity : [identity, before]
  }
}

export function slug(text: string): string {
  const plain = text.toLowerCase().replace(/[^a-z0-9]+/g, '-')
  const isWhole = plain.length <= 64 && /^[ -~]*$/.test(text) && /[a-z0-9]/.test(plain)
  return (isWhole ? plain : `${plain.slice(0, 50)}-${sha256(text).slice(0, 8)}`)
    .replace(/-+/g, '-')
    .replace(/^-|-$/g, '')
}

export const textOf = (value: Json | undefined): string =>
  typeof value === 'string' ? value : (JSON.stringify(value) ?? '')
export const label = (value: Json | undefined, most = 256): string | undefined =>
  typeof value === 'string' && value !== '' ? value.slice(0, most).toWellFormed() : undefined

/** What a format said of a record that has no place in ours. */
export const vendorOf = ({ content }: Pick<Entry, 'content'>, vendor: string): JsonObject =>
  objectOf(content.extensions?.[vendor])

/** A record of the kind `x-<vendor>`. What it keeps lies in its extensions, out of every search and prompt. */
export function opaqueEntry(
  vendor: string,
  type: string,
  identity: Json,
  kept: JsonObject,
  path: string,
): Entry {
  const content = {
    type,
    body: `${type} of ${vendor}`,
    title: label(kept.name ?? kept.alias),
    extensions: { [vendor]: kept },
  }
  return { key: keyFor(`x-${vendor}`, type, [identity]), content, path }
}

export const asJsonFile = (path: string, value: unknown): OutFile[] => [
  { path, data: `${JSON.stringify(value, null, 2)}\n` },
]
