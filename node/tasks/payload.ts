import { LRUCache } from 'lru-cache'
import type { Limits } from '../../config/settings.ts'
import { formatSize } from '../../config/units.ts'
import { digestCanonical } from '../../did/digest.ts'
import { canonicalize, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { compileSchema, type Validator } from '../../protocol/schema/index.ts'
import { ENVELOPE_RESERVE_BYTES, ENVELOPE_RESERVE_DEPTH } from '../../protocol/task.ts'
import type { Core } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'
import { partKey } from './record.ts'

/** An input, output or answer that is known to fit in an envelope. */
export interface Payload {
  value: Json
  /** Its canonical text. */
  text: string
  digest: string
  bytes: number
}

export function maxPayloadBytes(limits: Limits): number {
  return limits.envelope - ENVELOPE_RESERVE_BYTES
}

export function tooLarge(what: string, limits: Limits): Refusal {
  const room = `${formatSize(limits.envelope)} (limits.envelope) less ${formatSize(ENVELOPE_RESERVE_BYTES)} for the proof`
  return new Refusal('too_large', `the ${what} is larger than an envelope can carry, which is ${room}`, {
    hint: 'Send less, or raise limits.envelope on both nodes.',
  })
}

export function toPayload(value: unknown, what: string, limits: Limits): Payload {
  const text = canonicalize(value, limits.depth - ENVELOPE_RESERVE_DEPTH)
  const bytes = Buffer.byteLength(text)
  if (bytes > maxPayloadBytes(limits)) throw tooLarge(what, limits)
  return { value: value as Json, text, digest: digestCanonical(text), bytes }
}

/** A task's input lies by itself until it is signed, and from then on only inside its request. */
export async function readInput({ store, decoder }: Core, id: string): Promise<Json | undefined> {
  const key = partKey(id, 'request')
  const request = await store.get(key)
  if (request === undefined) return readJson<Json>(store, partKey(id, 'input'))
  return decoder.decode<{ params: { body: { input: Json } } }>(key, request).params.body.input
}

const validators = new LRUCache<string, Validator>({ max: 128 })

/** The compiled form of a schema, if there is one. `digest` is the schema's. */
export function validatorOf(
  schema: Json | undefined,
  digest: string | null | undefined,
): Validator | undefined {
  if (schema === undefined || !digest) return undefined
  let validate = validators.get(digest)
  if (validate === undefined) validators.set(digest, (validate = compileSchema(schema)))
  return validate
}

/** Refuses a value that does not meet the schema, if there is one. */
export function checkSchema(
  kind: 'input' | 'output',
  value: Json,
  schema: Json | undefined,
  digest: string | null | undefined,
): void {
  const fault = validatorOf(schema, digest)?.(value)
  if (fault === undefined) return
  throw new Refusal(`invalid_${kind}`, `the ${kind} does not meet the offer's schema: ${fault}`, {
    hint: `"anp-node ${kind === 'input' ? 'peer' : 'offer'} show" gives the schema.`,
  })
}
