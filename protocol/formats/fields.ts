// A table of fields maps a format's object to a record and back. Whatever it does not map stays with the record.
import { isDeepStrictEqual } from 'node:util'
import { type Json, type JsonObject, objectOf, valueAt } from '../../did/json.ts'
import { Content } from '../spaces/record.ts'
import { type Loss, under } from './loss.ts'
import { type Entry, textOf, vendorOf } from './model.ts'
import { readTime } from './times.ts'

export const CREATED = 'extensions.imported.created'
export const UPDATED = 'extensions.imported.updated'

export interface Field {
  name: string
  /** A member of a content, such as `title` or `scope.user`. Of several fields for one, the first is the usual. */
  to: string
  /** `undefined` where the value does not fit. */
  read?: (value: Json) => Json | undefined
  write?: (value: Json) => Json | undefined
  /** It is written only where the source had it. */
  isRare?: boolean
}

export const field = (name: string, to: string = name): Field => ({ name, to })
export const time = (name: string, to: string): Field => ({ name, to, read: readTime })
export const text = (name: string): Field => ({ name, to: 'body', write: textOf })
export const rare = (one: Field): Field => ({ ...one, isRare: true })

export const carriedBy = (fields: Field[], vendor: string): string[] => [
  ...fields.map(({ to }) => to),
  `extensions.${vendor}`,
]

function put(into: JsonObject, [first = '', ...rest]: string[], value: Json): JsonObject {
  return { ...into, [first]: rest.length === 0 ? value : put(objectOf(into[first]), rest, value) }
}

function readField({ to, read }: Field, given: Json | undefined): Json | undefined {
  const value = given === undefined || given === null ? undefined : read ? read(given) : given
  if (value === undefined) return undefined
  const steps = to.split('.')
  const member = steps[0] as keyof Content
  return Content.shape[member].safeParse(put({}, steps, value)[member]).success ? value : undefined
}

export interface Mapping {
  vendor: string
  fields: Field[]
}

export function toContent({ vendor, fields }: Mapping, item: JsonObject, path: string, loss: Loss): Content {
  const rest = new Map(Object.entries(item))
  const mapped = new Set<string>()
  let content: JsonObject = {}
  for (const one of fields) {
    const { name, to, write, isRare } = one
    const given = item[name]
    if (given === undefined || given === null || valueAt(content, to) !== undefined) continue
    const value = readField(one, given)
    if (value === undefined) {
      if (one.read !== readTime) continue
      const action = 'Write it as 2026-01-31T12:00:00Z, and import again.'
      loss.add(
        'degraded',
        under(path, name),
        'it is no time, or could be two, so it is kept only as text',
        action,
      )
      continue
    }
    content = put(content, to.split('.'), value)
    mapped.add(name)
    loss.add(
      'mapped',
      under(path, name),
      `it is the record's ${to.replace(/^extensions\.imported\.(.*)/, '$1 time')}`,
    )
    // A spelling that writing would not give again stays too.
    const [usual, ...others] = fields.filter((other) => other.to === to)
    const isUsual = !isRare && usual === one && others.every((other) => item[other.name] === undefined)
    if (isUsual && isDeepStrictEqual(write ? write(value) : value, given)) rest.delete(name)
  }
  for (const name of rest.keys())
    if (!mapped.has(name)) loss.add('opaque', under(path, name), 'a record has no such member')
  if (rest.size > 0) content = put(content, ['extensions', vendor], Object.fromEntries(rest))
  return { body: '', ...content }
}

export function toItem({ vendor, fields }: Mapping, entry: Pick<Entry, 'content'>): JsonObject {
  const item = new Map(Object.entries(vendorOf(entry, vendor)))
  for (const to of new Set(fields.map((one) => one.to))) {
    const value = valueAt(entry.content as JsonObject, to)
    const choices = fields.filter((one) => one.to === to)
    const spelt = choices.find((one) => readField(one, item.get(one.name)) !== undefined)
    if (spelt !== undefined && isDeepStrictEqual(readField(spelt, item.get(spelt.name)), value)) continue
    const chosen = spelt ?? choices.find(({ isRare }) => !isRare)
    if (chosen === undefined) continue
    const written = value !== undefined && chosen.write ? chosen.write(value) : value
    // What did not fit when it came in is not overwritten by a default.
    if (
      written !== undefined &&
      (spelt !== undefined || to === 'body' || (item.get(chosen.name) ?? null) === null)
    )
      item.set(chosen.name, written)
    else if (spelt !== undefined) item.delete(chosen.name)
  }
  return Object.fromEntries(item)
}

/** For a format that needs a time where the record's source gave none. */
export function timeOf({ content, stored }: Entry, which: string = CREATED): string {
  const claimed = [which, CREATED, UPDATED]
    .map((one) => valueAt(content as JsonObject, one))
    .find((one) => typeof one === 'string')
  return claimed ?? stored?.at ?? '1970-01-01T00:00:00Z'
}

/** What surrounds the memories of a listing, and says nothing of any. */
export function dropEnvelope(envelope: JsonObject, used: string[], path: string, loss: Loss): void {
  for (const name of Object.keys(envelope))
    if (!used.includes(name))
      loss.add('degraded', under(path, name), 'it is about the listing, and is not kept')
}
