import { type DidDocument, type Purpose, UnlistedKey } from '../document.ts'
import { fromBase64url, toBase64url } from '../encoding.ts'
import { canonicalize, isObject, type JsonObject, parseJson } from '../json.ts'
import type { PublicKey } from '../public-key.ts'
import { Refusal } from '../refusal.ts'
import type { Signer } from '../signer.ts'
import { malformed, shown } from './fields.ts'

/** A compact JWS (RFC 7515) whose payload is a JSON object. */
export interface Jws {
  header: JsonObject
  payload: JsonObject
  /** The only curve that its `alg` can be verified on. */
  curve: PublicKey['curve']
  signed: Uint8Array
  signature: Uint8Array
}

const CURVES = new Map<unknown, PublicKey['curve']>([
  ['EdDSA', 'Ed25519'],
  ['Ed25519', 'Ed25519'],
  ['ES256', 'P-256'],
  ['ES256K', 'secp256k1'],
])

export function readJws(text: string): Jws {
  const parts = text.split('.', 4)
  const [head, body, signature] = parts.map(fromBase64url)
  if (parts.length !== 3 || head === undefined || body === undefined || signature === undefined) {
    throw malformed('it is not a JWT, which is three base64url parts joined by dots')
  }
  const header = parseJson(head)
  const payload = parseJson(body)
  if (!isObject(header) || !isObject(payload)) throw malformed('its header or payload is not a JSON object')
  const curve = CURVES.get(header.alg)
  if (curve === undefined) {
    throw malformed(`its alg ${shown(header.alg)} is none of ${[...CURVES.keys()].join(', ')}`)
  }
  if (header.crit !== undefined) throw malformed('its header has crit, and no extension is understood here')
  return { header, payload, curve, signature, signed: Buffer.from(text.slice(0, text.lastIndexOf('.'))) }
}

export async function signJws(header: JsonObject, payload: object, signer: Signer): Promise<string> {
  const signed = [{ ...header, alg: 'EdDSA', kid: signer.keyId }, payload]
    .map((part) => toBase64url(Buffer.from(canonicalize(part))))
    .join('.')
  return `${signed}.${toBase64url(await signer.sign(Buffer.from(signed)))}`
}

/** Returns the key that signed. Keys come from `document` alone, never from `jwk`, `jku` or `x5c`. */
export function verifyJws(
  jws: Jws,
  keyId: string | undefined,
  document: DidDocument,
  purpose: Purpose,
): PublicKey {
  if (keyId === undefined) return findKey(jws, document, purpose)
  const key = document.key(keyId, purpose)
  if (key.curve !== jws.curve) {
    throw new Refusal('bad_signature', `its alg ${shown(jws.header.alg)} does not fit its ${key.curve} key`)
  }
  if (!key.verify(jws.signature, jws.signed)) {
    throw new Refusal('bad_signature', 'its signature does not match its content')
  }
  return key
}

function findKey(jws: Jws, document: DidDocument, purpose: Purpose): PublicKey {
  for (const keyId of document.keyIds(purpose)) {
    try {
      return verifyJws(jws, keyId, document, purpose)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
    }
  }
  // Without a kid, a forgery looks the same as a key that is newer than our copy of the document.
  throw new UnlistedKey(`it names no key, and none under ${purpose} made its signature`)
}
