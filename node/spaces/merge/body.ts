import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type Backend, type Held, ROOT } from './backend.ts'
import { MAX_BODY_BYTES, MAX_BODY_DEPTH } from './limits.ts'

export const bodyOf = (doc: Backend): JsonObject => jsonOf(doc, ['map', ROOT]) as JsonObject

/** A value as plain JSON. Its size is counted on the way, so that one too large is never built. */
export function jsonOf(doc: Backend, top: Held): Json {
  let bytes = 0
  const counted = <T extends Json>(value: T): T => {
    bytes += Buffer.byteLength(JSON.stringify(value)) + 1
    if (bytes <= MAX_BODY_BYTES) return value
    throw new Refusal('too_large', `the merged body has more than ${MAX_BODY_BYTES} bytes`)
  }
  const read = (held: Held, depth: number): Json => {
    if (held[0] === 'text') return counted(doc.text(held[1]))
    if (held[0] !== 'list' && held[0] !== 'map') return counted(plain(held[1]))
    if (depth >= MAX_BODY_DEPTH) {
      throw new Refusal('too_large', `the merged body is nested more than ${MAX_BODY_DEPTH} deep`)
    }
    const [type, id] = held
    const at = (place: string | number): Json => read(doc.getWithType(id, place) as Held, depth + 1)
    counted([])
    if (type === 'list') return Array.from({ length: doc.length(id) }, (_, index) => at(index))
    // Unlike assignment, this makes `__proto__` a member like any other.
    return Object.fromEntries(doc.keys(id).map((name) => [counted(name), at(name)]))
  }
  return read(top, 0)
}

function plain(value: unknown): Json {
  if (typeof value === 'string' || typeof value === 'boolean') return value
  if (typeof value === 'number') return Number.isFinite(value) ? value : null
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value)
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64')
  return value instanceof Date ? value.toJSON() : null
}
