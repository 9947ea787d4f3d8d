import { isDid } from '../did/did.ts'
import { isObject, type Json, type JsonObject } from '../did/json.ts'
import { quote, Refusal } from '../did/refusal.ts'
import { parseTime } from '../did/time.ts'
import { INVALID_REQUEST, WireRefusal } from './errors.ts'

export const SECURITY_PROFILE = 'transport-protected'
export const ORIGIN_PROOF_SCHEME = 'anp-rfc9421-origin-proof-v1'

export type Meta = {
  profile: string
  security_profile: string
  sender_did?: string
  target?: { kind: string; did: string }
  operation_id?: string
  message_id?: string
  content_type?: string
  created_at?: string
}

export type Auth = {
  scheme: string
  origin_proof: { contentDigest: string; signatureInput: string; signature: string }
}

/** An ANP request (P1), without the JSON-RPC framing. */
export interface Envelope {
  method: string
  meta: Meta
  auth?: Auth | undefined
  body: JsonObject
}

const isText = (value: unknown): value is string =>
  typeof value === 'string' && value !== '' && value.length <= 256

const META_FIELDS = new Map<string, (value: Json) => boolean>([
  ['profile', isText],
  ['security_profile', isText],
  ['sender_did', isDid],
  ['target', (value) => hasOnly(value, ['kind', 'did']) && isText(value.kind) && isDid(value.did)],
  ['operation_id', isText],
  ['message_id', isText],
  ['content_type', isText],
  ['created_at', (value) => parseTime(value) !== undefined],
  ['anp_version', () => true],
])

/** The id to answer under, which is `null` where the request has no usable one. */
export function requestId(json: Json): string | null {
  return isObject(json) && isText(json.id) ? json.id : null
}

/** Checks the shape of a request. `meta` and `body` stay the very objects that were signed. */
export function readEnvelope(json: Json): Envelope {
  if (Array.isArray(json)) {
    throw new WireRefusal('unsupported', 'batches are not served; send each request by itself', {
      rpc: [1004, 'anp.batch_not_supported'],
    })
  }
  if (!isObject(json) || json.jsonrpc !== '2.0' || !isText(json.method)) {
    throw new WireRefusal('invalid_input', 'not a JSON-RPC 2.0 request', {
      rpc: INVALID_REQUEST,
    })
  }
  if (requestId(json) === null) {
    throw new WireRefusal('invalid_input', 'id must be a string of 1 to 256 characters', {
      rpc: [1000, 'anp.invalid_request_id'],
    })
  }
  const { params } = json
  if (!hasOnly(params, ['meta', 'auth', 'body']) || !isObject(params.meta) || !isObject(params.body)) {
    throw misshapen('params must be an object of meta, body and perhaps auth')
  }
  return { method: json.method, meta: readMeta(params.meta), auth: readAuth(params.auth), body: params.body }
}

function readMeta(meta: JsonObject): Meta {
  for (const field of Object.keys(meta)) {
    const isValid = META_FIELDS.get(field)
    if (isValid === undefined && !field.startsWith('x_')) {
      throw misshapen(`meta has the unknown field ${quote(field)}; private fields begin with x_`)
    }
    if (isValid?.(meta[field] as Json) === false) {
      const fault = isValid === isText ? 'must be a string of 1 to 256 characters' : 'is malformed'
      throw misshapen(`meta.${field} ${fault}`)
    }
  }
  if (meta.profile === undefined || meta.security_profile === undefined) {
    throw misshapen('meta needs profile and security_profile')
  }
  if (meta.security_profile !== SECURITY_PROFILE) {
    throw new WireRefusal('unsupported', `the only security profile served is ${SECURITY_PROFILE}`, {
      rpc: [1002, 'anp.unsupported_security_profile'],
    })
  }
  return meta as Meta
}

const PROOF_FIELDS = ['contentDigest', 'signatureInput', 'signature']

function readAuth(auth: Json | undefined): Auth | undefined {
  if (auth === undefined) return undefined
  if (hasOnly(auth, ['scheme', 'origin_proof']) && auth.scheme === ORIGIN_PROOF_SCHEME) {
    const proof = auth.origin_proof
    if (hasOnly(proof, PROOF_FIELDS) && PROOF_FIELDS.every((field) => typeof proof[field] === 'string')) {
      return auth as Auth
    }
  }
  throw misshapen(
    `auth must be {scheme: "${ORIGIN_PROOF_SCHEME}", origin_proof: {${PROOF_FIELDS.join(', ')}}}`,
  )
}

/** The JSON-RPC request that carries an envelope. */
export function frame({ method, meta, auth, body }: Envelope, id: string): JsonObject {
  return { jsonrpc: '2.0', id, method, params: auth === undefined ? { meta, body } : { meta, auth, body } }
}

function hasOnly(value: Json | undefined, fields: string[]): value is JsonObject {
  if (!isObject(value)) return false
  for (const field in value) if (!fields.includes(field)) return false
  return true
}

function misshapen(message: string): Refusal {
  return new Refusal('invalid_input', message)
}
