// Where Agent Protocol's store items and threads lie among a space's records.
import { z } from 'zod'
import { hashText } from '../did/digest.ts'
import { isObject, type Json, type JsonObject } from '../did/json.ts'

export const ITEMS = 'memory/store/'
export const THREADS = 'task/thread/'
const LEVELS_IN_KEY = 8

export const Label = z.string().min(1).max(256)
export const Place = z.object({ namespace: z.array(Label).min(1).max(32), key: z.string().min(1).max(2048) })
export type Place = z.output<typeof Place>

const part = (text: string, length: number): string =>
  Buffer.from(hashText(text), 'base64url').toString('hex', 0, length / 2)

/** Hashes, since a key outlives its record, and a namespace often names a person. They still let a list skip what lies elsewhere. */
export const folderOf = (namespace: string[]): string =>
  ITEMS +
  namespace
    .slice(0, LEVELS_IN_KEY)
    .map((label) => `${part(label, 8)}/`)
    .join('')

export const baseKeyOf = ({ namespace, key }: Place): string =>
  folderOf(namespace) + part(JSON.stringify([namespace, key]), 40)

/** An item's value is always an object. */
export const itemValueOf = (body: Json): JsonObject =>
  isObject(body) ? body : typeof body === 'string' ? { text: body } : { value: body }
