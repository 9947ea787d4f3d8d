// Store items as records, and records as store items.
import { z } from 'zod'
import { hashText } from '../../../did/digest.ts'
import { isObject, type JsonObject } from '../../../did/json.ts'
import { timestamp } from '../../../did/time.ts'
import { type Content, isOthers, kindOf } from '../../../protocol/spaces/record.ts'
import { type Getter, type Reading, readCurrent, readHead, type Space } from '../../spaces/index.ts'

const ITEMS = 'memory/store/'
const LEVELS_IN_KEY = 8
/** Records of these kinds that were written in any other way are items too, under the name of their kind. */
const SHOWN = ['memory', 'profile']

export const Label = z.string().min(1).max(256)
export const Place = z.object({ namespace: z.array(Label).min(1).max(32), key: z.string().min(1).max(2048) })
export type Place = z.output<typeof Place>

export interface Item extends Place {
  value: JsonObject
  created_at: string
  updated_at: string
}

const part = (text: string, length: number): string =>
  Buffer.from(hashText(text), 'base64url').toString('hex', 0, length / 2)

/** Hashes, since a key outlives its record, and a namespace often names a person. They still let a list skip what lies elsewhere. */
const folderOf = (namespace: string[]): string =>
  ITEMS +
  namespace
    .slice(0, LEVELS_IN_KEY)
    .map((label) => `${part(label, 8)}/`)
    .join('')

/** What the key of every record under the namespace begins with. */
export function keyPrefixOf(namespace: string[]): string {
  const [first] = namespace
  return first === undefined || SHOWN.includes(first) ? '' : folderOf(namespace)
}

export function placeOf({ key, content }: Pick<Reading, 'key' | 'content'>): Place | undefined {
  if (key.startsWith(ITEMS)) {
    const place = Place.safeParse(content.extensions?.store).data
    // Anyone who may write could otherwise put an item into a list in which a get would not find it.
    return place !== undefined && key.startsWith(baseKeyOf(place)) ? place : undefined
  }
  const kind = kindOf(key)
  const { user } = content.scope ?? {}
  return SHOWN.includes(kind)
    ? { namespace: user === undefined ? [kind] : [kind, user], key: key.slice(kind.length + 1) }
    : undefined
}

const baseKeyOf = ({ namespace, key }: Place): string =>
  folderOf(namespace) + part(JSON.stringify([namespace, key]), 40)

export function itemOf(record: Reading): Item | undefined {
  const place = placeOf(record)
  if (place === undefined) return undefined
  const {
    content: { body },
    trust,
    head,
    at,
  } = record
  const value = isObject(body) ? body : typeof body === 'string' ? { text: body } : { value: body }
  // An item has no other place in which its reader would see it.
  const marked = isOthers(trust) ? { ...value, untrusted: true } : value
  return { ...place, value: marked, created_at: timestamp(head.createdAt), updated_at: timestamp(at) }
}

/** The key of the record that holds an item, or that would. A forgotten key is never written again, so the next is taken. */
export async function keyOfItem(from: Getter, space: Space, place: Place): Promise<string> {
  const [first = ''] = place.namespace
  const own = SHOWN.includes(first) ? await readCurrent(from, space, `${first}/${place.key}`) : undefined
  if (own !== undefined && JSON.stringify(placeOf(own)?.namespace) === JSON.stringify(place.namespace))
    return own.key
  for (let count = 0; ; count++) {
    const key = baseKeyOf(place) + (count === 0 ? '' : `.${count}`)
    if ((await readHead(from, space, key))?.state !== 'forgotten') return key
  }
}

/** A record that was written in another way keeps its metadata, and a text stays one. */
export function contentFor(
  key: string,
  place: Place,
  value: JsonObject,
  before: Content | undefined,
): Content {
  const isText = typeof value.text === 'string' && Object.keys(value).length === 1
  if (!key.startsWith(ITEMS)) return { ...before, body: isText ? (value.text as string) : value }
  const [first = '', user] = place.namespace
  const scope = SHOWN.includes(first) && user !== undefined ? { scope: { user } } : {}
  return { body: value, ...scope, extensions: { store: place } }
}
