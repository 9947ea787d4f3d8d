import { fingerprintOf, parseHostedDid } from './did.ts'
import { Deactivated, DidDocument } from './document.ts'
import type { Json } from './json.ts'
import { placeIdsIn } from './place.ts'
import { Refusal } from './refusal.ts'

/** Serves the last documents of a node's earlier DIDs, for peers that cannot reach where those lay. */
export const PREDECESSORS_SERVICE = 'ANPNodePredecessors'
export const MAX_SUCCESSIONS = 8

/** Checks a document that must be the last of its DID. */
export function readLastDocument(did: string, json: Json): DidDocument {
  let active: DidDocument
  try {
    active = new DidDocument(did, json)
  } catch (error) {
    if (error instanceof Deactivated) return error.last
    throw error
  }
  throw new Refusal('did_unresolvable', `the document of ${active.did} is not a deactivated one`)
}

/** Whether two fingerprinted DIDs differ in the fingerprint alone: ANP's "stable subject path". */
export function haveSameSubject(one: string, other: string): boolean {
  const subjectOf = (did: string): string | undefined => fingerprintOf(did) && did.replace(/:[^:]*$/, '')
  return one !== other && subjectOf(one) !== undefined && subjectOf(one) === subjectOf(other)
}

/**
 * The DID that a last document hands over to, if its root vouches for that. `successorDid` is ANP's, for a
 * new root at the same address. ANP has no succession between addresses, so `movedTo` is ours.
 */
export function successorOf({ did, json, selfCertified, signedBy }: DidDocument): string | undefined {
  const { successorDid, movedTo } = json
  if (typeof successorDid === 'string') {
    return selfCertified && haveSameSubject(did, successorDid) ? successorDid : undefined
  }
  const isSigned = fingerprintOf(did) === undefined ? signedBy !== undefined : selfCertified
  return isSigned && typeof movedTo === 'string' && parseHostedDid(movedTo) ? movedTo : undefined
}

/** The DID that a document says it follows. That is a claim, until `isSucceededBy` holds. */
export function predecessorOf({ json: { alsoKnownAs } }: DidDocument): string | undefined {
  const [first] = Array.isArray(alsoKnownAs) ? alsoKnownAs : []
  return typeof first === 'string' && parseHostedDid(first) ? first : undefined
}

/** A move needs the word of both ends, or anyone could hand a DID's blocks and tasks to a bystander. */
export function isSucceededBy(last: DidDocument, next: DidDocument): boolean {
  if (successorOf(last) !== next.did) return false
  // A hub can put a DID of its own beside a tenant's, so there the shared path says nothing.
  const isOneOwner = last.json.successorDid === next.did && placeIdsIn(next.did).length === 0
  return isOneOwner || predecessorOf(next) === last.did
}
