import { documentUrl, fingerprintOf, hostedDid, parseHostedDid } from '../../did/did.ts'
import { Deactivated, DidDocument } from '../../did/document.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { isFounder } from '../../did/place.ts'
import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import { isSucceededBy } from '../../did/succession.ts'
import { type Claim, placeAt } from '../../protocol/hub.ts'
import type { Core } from '../core/core.ts'
import type { Tenant } from './tenant.ts'

/** A claim to a place, whose documents are signed by their roots and lead one to the next. */
export interface Chain {
  url: string
  /** Oldest first. */
  documents: DidDocument[]
  head: DidDocument
  /** The present root, as a did:key. */
  root: string
  /** The DIDs and roots by which a rule can name it: those of the place's first root, and all later ones. */
  names: string[]
}

export const isEnded = ({ json }: DidDocument): boolean => json.deactivated === true

export function liesAt(did: string, url: string): boolean {
  return did === hostedDid('wba', url, fingerprintOf(did)?.value ?? '')
}

/** The path of a document under its place. */
export function pathOf(did: string): string {
  return `/${documentUrl(did).split('/').slice(-2).join('/')}`
}

/** The keys that a document lists for requests, as did:keys, with their fingerprints. */
export function keysIn(document: DidDocument): { did: string; fingerprint: string }[] {
  const { verificationMethod: methods } = document.json
  return document.keyIds('authentication').flatMap((id) => {
    const method = Array.isArray(methods) ? methods.find((one) => isObject(one) && one.id === id) : undefined
    if (!isObject(method) || method.type !== 'Multikey' || typeof method.publicKeyMultibase !== 'string')
      return []
    const { fingerprint } = document.key(id, 'authentication')
    return [{ did: `did:key:${method.publicKeyMultibase}`, fingerprint }]
  })
}

function rootOf(document: DidDocument): string {
  const root = keysIn(document).find(({ fingerprint }) => fingerprint === document.signedBy)
  if (root !== undefined) return root.did
  throw new Refusal('invalid_input', `${document.did} does not list its root as a Multikey for requests`)
}

function readDocument({ settings: { limits }, clock }: Core, json: JsonObject): DidDocument {
  const { id } = json
  if (typeof id !== 'string' || !parseHostedDid(id) || fingerprintOf(id)?.kind !== 'e1')
    throw new Refusal('invalid_input', "a tenant's DID must be a did:wba that ends in its root's fingerprint")
  if (Buffer.byteLength(JSON.stringify(json)) > limits.document)
    throw new Refusal('too_large', `the document of ${id} is too large (limits.document)`)
  let document: DidDocument
  try {
    document = new DidDocument(id, json)
  } catch (error) {
    if (!(error instanceof Deactivated)) throw new Refusal('bad_signature', messageOf(error))
    document = error.last
  }
  if ((document.signedAtMs as number) > clock.now() + limits.clockAhead)
    throw new Refusal('clock_skew', `the document of ${id} is dated in the future; check both clocks`)
  return document
}

/** Checks all that can be checked without the store. */
export function readChain(core: Core, { url, document, former }: Claim, caller: string): Chain {
  const place = placeAt(url)
  if (place === undefined || ![core.self.url, ...core.self.formerUrls].includes(place.hub))
    throw new Refusal('wrong_recipient', `${quote(url)} is not a place at the hub ${core.self.url}`)
  const documents = [...former, document].map((json) => readDocument(core, json))
  const head = documents.at(-1) as DidDocument
  for (const [at, last] of documents.slice(0, -1).entries()) {
    const next = documents[at + 1] as DidDocument
    if (!isEnded(last) || !isSucceededBy(last, next))
      throw new Refusal('bad_signature', `${last.did} has not handed over to ${next.did}`)
  }
  const first = documents.findIndex(({ did }) => isFounder(did, place.id))
  if (first < 0) throw new Refusal('forbidden', `${url} belongs to another root key`)
  // Documents are public, so showing one proves nothing. A last one has no signing key, and is final whoever brings it.
  if (!isEnded(head) && caller !== head.did && !keysIn(head).some(({ did }) => did === caller))
    throw new Refusal('forbidden', `${caller} is not a key of ${head.did}`)
  const names = documents.slice(first).flatMap((one) => [one.did, rootOf(one)])
  return { url, documents, head, root: rootOf(head), names: [...new Set(names)] }
}

/** Refuses a chain that does not go on from what the tenant last published, since it may list a retired key. */
export function checkProgress({ head: held }: Tenant, { documents, head }: Chain): void {
  if (held === undefined) return
  const same = documents.find(({ did }) => did === held.did)
  if (same?.digest === held.digest) return
  if (same !== undefined && !held.isEnded && (same.signedAtMs as number) > held.datedMs) return
  throw new Refusal('stale', `the hub holds a later document than this one of ${head.did}`)
}
