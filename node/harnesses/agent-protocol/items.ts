// Store items as records, and records as store items.
import type { JsonObject } from '../../../did/json.ts'
import { type Content, isOthers, kindOf } from '../../../protocol/spaces/record.ts'
import { baseKeyOf, folderOf, ITEMS, itemValueOf, Place } from '../../../protocol/store-item.ts'
import { type Getter, type Reading, readCurrent, readHead, type Space, timesOf } from '../../spaces/index.ts'

/** Records of these kinds that were written in any other way are items too, under the name of their kind. */
const SHOWN = ['memory', 'profile']

export interface Item extends Place {
  value: JsonObject
  created_at: string
  updated_at: string
}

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

export function itemOf(record: Reading): Item | undefined {
  const place = placeOf(record)
  if (place === undefined) return undefined
  const {
    content: { body },
    trust,
  } = record
  const { createdAt, updatedAt } = timesOf(record)
  const value = itemValueOf(body)
  // An item has no other place in which its reader would see it.
  const marked = isOthers(trust) ? { ...value, untrusted: true } : value
  return { ...place, value: marked, created_at: createdAt, updated_at: updatedAt }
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
