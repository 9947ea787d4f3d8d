import { DidDocument, keyDocument } from '../../did/document.ts'
import type { Json, JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { fits, MAX_CARRIED_BYTES } from '../../protocol/listing.ts'
import type { Core } from '../core/core.ts'

/** What to store and pass on beside a statement, so that others can verify it with no look-up. */
export function carriable({ did, selfCertified, json }: DidDocument): JsonObject | undefined {
  return selfCertified && !did.startsWith('did:key:') && fits(json, MAX_CARRIED_BYTES) ? json : undefined
}

export const needsLookUp = (did: string): Refusal =>
  new Refusal('did_unresolvable', `${did} has not been looked up yet`)

/** The document, if the DID alone proves it. That shows whose keys these are, and not that its domain serves it. */
function readCarried({ clock, settings }: Core, did: string, carried?: Json): DidDocument | undefined {
  if (did.startsWith('did:key:')) return new DidDocument(did, keyDocument(did))
  if (carried === undefined) return undefined
  let document: DidDocument
  try {
    document = new DidDocument(did, carried)
  } catch (error) {
    // Unlike a look-up that failed, this will be no better later.
    throw error instanceof Refusal ? new Refusal('bad_signature', error.message) : error
  }
  if (!document.selfCertified) return undefined
  if ((document.signedAtMs ?? 0) <= clock.now() + settings.limits.clockAhead) return document
  throw new Refusal('clock_skew', `the document of ${did} is dated in the future`)
}

/** Refuses a statement unless `did` signed it, by the document that came with it or else by the one that it serves. */
export async function verifySigned(
  core: Core,
  did: string,
  signed: JsonObject,
  what: string,
  carried?: Json,
  mayLookUp = true,
): Promise<DidDocument> {
  const verify = (document: DidDocument): DidDocument => {
    document.verify(signed, what)
    return document
  }
  const document = readCarried(core, did, carried)
  if (document !== undefined) return verify(document)
  if (did === core.self.did) return verify(core.self.document)
  if (mayLookUp) return core.documents.check(did, verify)
  const cached = core.documents.peek(did)
  try {
    if (cached !== undefined) return verify(cached)
  } catch {
    // Its key may be newer than the cached document.
  }
  throw needsLookUp(did)
}
