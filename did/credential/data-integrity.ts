import type { DidDocument, Purpose } from '../document.ts'
import { canonicalize, isObject, type JsonObject, many } from '../json.ts'
import { verifyProofFor } from '../proof.ts'
import { Refusal } from '../refusal.ts'
import { malformed } from './fields.ts'

/** The proof that is read. An issuer may sign in several suites side by side, for different verifiers. */
export function proofOf(secured: JsonObject): JsonObject {
  const proofs = many(secured.proof)
  if (proofs.length === 0) throw malformed('it is not signed')
  const proof = proofs
    .filter(isObject)
    .find((one) => one.cryptosuite === 'eddsa-jcs-2022' && one.previousProof === undefined)
  if (proof === undefined) throw malformed('it has no eddsa-jcs-2022 proof, the only suite that is read here')
  if (typeof proof.verificationMethod !== 'string') throw malformed('its proof names no key')
  return proof
}

export function verifyDataIntegrity(secured: JsonObject, document: DidDocument, purpose: Purpose): void {
  const proof = proofOf(secured)
  const signed: JsonObject = { ...secured, proof }
  // The suite lets contexts be appended after signing, and hashes only those that the proof repeats.
  const context = proof['@context']
  if (context !== undefined) {
    const covered = many(context)
    if (canonicalize(many(secured['@context']).slice(0, covered.length)) !== canonicalize(covered)) {
      throw new Refusal('bad_signature', 'its @context does not begin with that of its proof')
    }
    signed['@context'] = context
  }
  verifyProofFor(purpose, signed, (keyId) => document.key(keyId, purpose))
}
