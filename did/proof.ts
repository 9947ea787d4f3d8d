import { hash } from 'node:crypto'
import { fromBase64url, fromMultibase, toBase64url, toMultibase } from './encoding.ts'
import { canonicalize, isObject, type JsonObject } from './json.ts'
import { checkNow, type PublicKey, type SignatureCheck } from './public-key.ts'
import { Refusal } from './refusal.ts'
import type { Signer } from './signer.ts'
import { parseTime, wholeSeconds } from './time.ts'

export type Signed<T> = T & { proof: JsonObject }

/**
 * `multibase` is W3C's `eddsa-jcs-2022`, which objects always use. `base64url` is the variant that every
 * ANP SDK reads on a DID document.
 */
export type ProofForm = 'multibase' | 'base64url'

const SUITES: Record<PublicKey['curve'], string | undefined> = {
  Ed25519: 'eddsa-jcs-2022',
  secp256k1: 'didwba-jcs-ecdsa-secp256k1-2025',
  'P-256': undefined,
}

export function signingInput(options: JsonObject, unsigned: object): Buffer {
  // Through hex, since a digest as a Buffer needs memory outside the heap, which costs more than the hash.
  return Buffer.from(hash('sha256', canonicalize(options)) + hash('sha256', canonicalize(unsigned)), 'hex')
}

/** The digest of the unsigned object, which a signing input ends with. */
export const digestIn = (input: Uint8Array): string => `sha-256:${toBase64url(input.subarray(32))}`

/** `options` adds to the proof's members or replaces them, and is signed with them. */
export async function addProof<T extends object>(
  unsigned: T,
  signer: Signer,
  nowMs: number,
  form: ProofForm = 'multibase',
  options?: JsonObject,
): Promise<Signed<T>> {
  const proof: JsonObject = {
    type: 'DataIntegrityProof',
    cryptosuite: 'eddsa-jcs-2022',
    created: wholeSeconds(nowMs),
    verificationMethod: signer.keyId,
    proofPurpose: 'assertionMethod',
    ...options,
  }
  const context = (unsigned as JsonObject)['@context']
  if (form === 'multibase' && context !== undefined) proof['@context'] = context
  const signature = await signer.sign(signingInput(proof, unsigned))
  proof.proofValue = form === 'multibase' ? toMultibase(signature) : toBase64url(signature)
  // A literal that begins with a spread and then adds a member is ten times slower on Node 20.
  return Object.assign({}, unsigned, { proof })
}

/**
 * Checks the proof of a signed object with the key that `keyOf` gives, and returns when it was made.
 * Only a DID document may use the forms in which ANP's SDKs depart from W3C.
 */
export function verifyProof(
  signed: JsonObject,
  keyOf: (keyId: string) => PublicKey,
  kind: 'object' | 'document' = 'object',
  check: SignatureCheck = checkNow,
): { key: PublicKey; createdMs: number } {
  if (!isObject(signed.proof)) throw invalid('it has no proof')
  const createdMs = parseTime(signed.proof.created)
  if (createdMs === undefined) throw invalid('its proof names no time')
  return { key: verifyProofFor('assertionMethod', signed, keyOf, kind, check), createdMs }
}

/** Checks a proof made for `purpose`, and returns its key. As W3C allows, the proof need not be dated. */
export function verifyProofFor(
  purpose: string,
  signed: JsonObject,
  keyOf: (keyId: string) => PublicKey,
  kind: 'object' | 'document' = 'object',
  check: SignatureCheck = checkNow,
): PublicKey {
  const { proof, ...unsigned } = signed
  if (!isObject(proof)) throw invalid('it has no proof')
  const { proofValue, ...options } = proof
  if (options.type !== 'DataIntegrityProof' || options.proofPurpose !== purpose) {
    throw invalid(`its proof is not a DataIntegrityProof for ${purpose}`)
  }
  if (typeof options.verificationMethod !== 'string') throw invalid('its proof names no key')
  const key = keyOf(options.verificationMethod)
  if (SUITES[key.curve] === undefined || options.cryptosuite !== SUITES[key.curve]) {
    throw invalid(`its proof's cryptosuite does not fit its ${key.curve} key`)
  }

  const holds = (signature: Uint8Array | undefined, hashed: JsonObject): boolean =>
    signature?.length === 64 && check(key, signature, signingInput(hashed, unsigned))
  const multibase = fromMultibase(proofValue)
  const context = unsigned['@context']
  const valid =
    holds(multibase, options) ||
    (context !== undefined &&
      !('@context' in options) &&
      holds(multibase, { ...options, '@context': context })) ||
    (kind === 'document' && holds(fromBase64url(proofValue), options))
  if (!valid) throw invalid('its signature does not match its content')
  return key
}

function invalid(reason: string): Refusal {
  return new Refusal('bad_signature', reason)
}

/** The key that an object's proof names, or else the empty string. Nothing is verified. */
export function keyIdOf({ proof }: JsonObject): string {
  return isObject(proof) && typeof proof.verificationMethod === 'string' ? proof.verificationMethod : ''
}
