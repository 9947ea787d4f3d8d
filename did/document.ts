import { fingerprintOf } from './did.ts'
import { digestOf } from './digest.ts'
import { isObject, type Json, type JsonObject, listOf } from './json.ts'
import { placeIdsIn } from './place.ts'
import { verifyProof } from './proof.ts'
import { type PublicKey, readPublicKey, type SignatureCheck } from './public-key.ts'
import { messageOf, quote, Refusal } from './refusal.ts'

export type Purpose = 'authentication' | 'assertionMethod'

/** The document does not list the key. Unlike a wrong signature, that may be a matter of timing. */
export class UnlistedKey extends Refusal {
  constructor(message: string) {
    super('bad_signature', message)
  }
}

/** Thrown in place of a deactivated document, so that no caller can take its keys for current ones. */
export class Deactivated extends Refusal {
  /** The DID's last document, which may name a successor. */
  readonly last: DidDocument

  constructor(last: DidDocument) {
    super('gone', `${last.did} has been deactivated by its owner; ask them for their current DID`)
    this.last = last
  }
}

/** A DID document that has been checked against its DID. */
export class DidDocument {
  readonly did: string
  readonly json: JsonObject
  readonly digest: string
  /** When it was signed, if it carries a proof that holds. */
  readonly signedAtMs: number | undefined
  /** The fingerprint of the key that signed it. */
  readonly signedBy: string | undefined
  /** Whether the DID alone proves the whole document, wherever that came from. */
  readonly selfCertified: boolean
  readonly #keys: Record<Purpose, Map<string, PublicKey>> = {
    authentication: new Map(),
    assertionMethod: new Map(),
  }

  constructor(did: string, json: Json) {
    if (!isObject(json) || json.id !== did) throw invalid(did, 'its id is not that DID')
    this.did = did
    this.json = json
    this.digest = digestOf(json)
    const fingerprint = fingerprintOf(did)
    if (fingerprint?.kind !== 'e1' && placeIdsIn(did).length > 0)
      throw invalid(did, 'at a hub, only a did:wba that ends in its root is proof against the host')
    const proof = this.#checkProof(fingerprint?.kind === 'e1')
    const signedByRoot = proof !== undefined && proof.key.fingerprint === fingerprint?.value
    if (fingerprint?.kind === 'e1' && !(signedByRoot && proof.key.curve === 'Ed25519')) {
      throw invalid(did, 'it is not signed by the key whose fingerprint ends the DID')
    }
    if (fingerprint?.kind === 'k1' && !this.#authenticatesWith(fingerprint.value)) {
      throw invalid(did, 'no authentication key has the fingerprint that ends the DID')
    }
    this.signedAtMs = proof?.createdMs
    this.signedBy = proof?.key.fingerprint
    this.selfCertified =
      signedByRoot || (did.startsWith('did:key:') && this.digest === digestOf(keyDocument(did)))
    // Only now: whoever merely hosts a fingerprinted document must not be able to end its tasks for good.
    if (json.deactivated === true) throw new Deactivated(this)
  }

  /** The DID URLs that it lists for the purpose, in its order, for a signature that names no key. */
  keyIds(purpose: Purpose): string[] {
    return listOf(this.json[purpose])
      .slice(0, MAX_KEYS_TRIED)
      .flatMap((entry) => this.#idOf(entry) ?? [])
  }

  /** The key with this DID URL, provided that the document lists it for the purpose. */
  key(keyId: string, purpose: Purpose): PublicKey {
    const known = this.#keys[purpose].get(keyId)
    if (known !== undefined) return known
    const entry = listOf(this.json[purpose]).find((item) => this.#idOf(item) === keyId)
    const method = isObject(entry)
      ? entry
      : listOf(this.json.verificationMethod).find((item) => this.#idOf(item) === keyId)
    if (entry === undefined || !isObject(method) || !keyId.startsWith(`${this.did}#`)) {
      throw new UnlistedKey(`${this.did} does not list ${quote(keyId, 200)} under ${purpose}`)
    }
    try {
      const key = readPublicKey(method)
      this.#keys[purpose].set(keyId, key)
      return key
    } catch (error) {
      throw new Refusal('bad_signature', `the key ${quote(keyId, 200)} cannot be used: ${messageOf(error)}`)
    }
  }

  /** The URL of the first service of this type. */
  service(type: string): string | undefined {
    for (const entry of listOf(this.json.service)) {
      if (isObject(entry) && entry.type === type && typeof entry.serviceEndpoint === 'string') {
        return entry.serviceEndpoint
      }
    }
    return undefined
  }

  /** Refuses `signed` unless this DID asserted it. `what` names it in the message. */
  verify(signed: JsonObject, what: string, check?: SignatureCheck): void {
    try {
      verifyProof(signed, (keyId) => this.key(keyId, 'assertionMethod'), 'object', check)
    } catch (error) {
      const message = `${what} is not signed by ${this.did}: ${messageOf(error)}`
      throw error instanceof UnlistedKey ? new UnlistedKey(message) : new Refusal('bad_signature', message)
    }
  }

  #idOf(entry: Json): string | undefined {
    const id = isObject(entry) ? entry.id : entry
    if (typeof id !== 'string') return undefined
    return id.startsWith('#') ? this.did + id : id
  }

  // Where no proof is needed, one that does not hold is ignored: it may be of a suite that we do not read.
  #checkProof(required: boolean): { key: PublicKey; createdMs: number } | undefined {
    try {
      return verifyProof(
        this.json,
        (keyId) => this.key(this.#idOf(keyId) ?? '', 'assertionMethod'),
        'document',
      )
    } catch (error) {
      if (required) throw invalid(this.did, messageOf(error))
      return undefined
    }
  }

  #authenticatesWith(fingerprint: string): boolean {
    return this.keyIds('authentication').some((keyId) => {
      try {
        const key = this.key(keyId, 'authentication')
        return key.curve === 'secp256k1' && key.fingerprint === fingerprint
      } catch {
        return false
      }
    })
  }
}

// Each try parses a curve point, and a stranger chooses how long the list is.
const MAX_KEYS_TRIED = 32

/** The document that a did:key stands for. */
export function keyDocument(did: string): JsonObject {
  const multikey = did.slice('did:key:'.length)
  const id = `${did}#${multikey}`
  return {
    '@context': ['https://www.w3.org/ns/did/v1', 'https://w3id.org/security/multikey/v1'],
    id: did,
    verificationMethod: [{ id, type: 'Multikey', controller: did, publicKeyMultibase: multikey }],
    authentication: [id],
    assertionMethod: [id],
  }
}

/** The key that a did:key spells. A DID that spells no usable key is refused. */
export function keyOfDid(did: string): PublicKey {
  try {
    return readPublicKey({ type: 'Multikey', publicKeyMultibase: did.slice('did:key:'.length) })
  } catch (error) {
    throw new Refusal('invalid_input', `${quote(did)} is not a usable did:key: ${messageOf(error)}`)
  }
}

function invalid(did: string, reason: string): Refusal {
  return new Refusal('did_unresolvable', `the document of ${did} is not valid: ${reason}`)
}
