import { fingerprintOf } from '../../did/did.ts'
import { Deactivated, DidDocument } from '../../did/document.ts'
import { type JsonObject } from '../../did/json.ts'
import { keyIdOf } from '../../did/proof.ts'
import type { SignatureCheck } from '../../did/public-key.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { isSucceededBy } from '../../did/succession.ts'
import type { findAnchor } from '../anchor.ts'

/** A document, and the keys of it that signed something. */
export interface Witness {
  document: DidDocument
  keyIds: Parameters<typeof findAnchor>[1]
}

export function readDocument(json: JsonObject): DidDocument {
  let document: DidDocument
  try {
    document = new DidDocument(typeof json.id === 'string' ? json.id : '', json)
  } catch (error) {
    if (!(error instanceof Deactivated)) throw error
    document = error.last
  }
  const { did, selfCertified, signedBy } = document
  const provesItself = did.startsWith('did:key:') || fingerprintOf(did) !== undefined
  if (provesItself ? selfCertified : signedBy !== undefined) return document
  throw new Refusal('did_unresolvable', `a document of ${quote(did, 200)} is not signed by its root key`)
}

/** The documents that the writers of one lineage, and the peers who proposed, have had. */
export class Signers {
  /** By DID and key id, the newest first. */
  readonly #listing = new Map<string, DidDocument[]>()
  readonly #successions = new Map<string, { last: DidDocument; successor: string }>()
  /** What each DID last signed under, in the order of those signatures. */
  readonly #latest = new Map<string, Witness>()
  readonly #crossed = new Set<DidDocument>()

  readonly #all: DidDocument[] = []

  constructor(documents: JsonObject[]) {
    this.add(documents)
  }

  add(documents: JsonObject[]): void {
    if (documents.length === 0) return
    const all = this.#all
    for (const document of documents.map(readDocument)) all.push(document)
    all.sort((a, b) => (b.signedAtMs ?? 0) - (a.signedAtMs ?? 0))
    this.#listing.clear()
    for (const document of all) {
      const { did, json } = document
      if (json.deactivated === true) {
        const successor = all.find((next) => isSucceededBy(document, next))?.did
        if (successor !== undefined) this.#successions.set(did, { last: document, successor })
        continue
      }
      for (const keyId of document.keyIds('assertionMethod')) {
        const name = `${did} ${keyId}`
        this.#listing.set(name, [...(this.#listing.get(name) ?? []), document])
      }
    }
  }

  /** Refuses `signed` unless it holds under a document of `issuer`, and gives that document. */
  verify(signed: JsonObject, issuer: string, what: string, check?: SignatureCheck): DidDocument {
    const document = this.documentOf(signed, issuer, what, check)
    this.#latest.delete(issuer)
    this.#latest.set(issuer, { document, keyIds: [[keyIdOf(signed), 'assertionMethod']] })
    return document
  }

  /** As `verify`, for one whose signature vouches for no commit. */
  documentOf(signed: JsonObject, issuer: string, what: string, check?: SignatureCheck): DidDocument {
    const keyId = keyIdOf(signed)
    let failure: unknown
    // Others' nodes may give a new key the id of an old one.
    for (const document of this.#listing.get(`${issuer} ${keyId}`) ?? []) {
      try {
        document.verify(signed, what, check)
        return document
      } catch (error) {
        failure ??= error
      }
    }
    throw (
      failure ??
      new Refusal('bad_signature', `no document of ${issuer} lists ${quote(keyId, 200)}, the key of ${what}`)
    )
  }

  /** Whether `later` is `earlier`, or has succeeded it. Never the reverse: anyone can name a successor. */
  readonly leadsTo = (earlier: string, later: string): boolean => {
    if (earlier === later) return true
    const path: DidDocument[] = []
    for (let did = earlier; did !== later; ) {
      const step = this.#successions.get(did)
      if (step === undefined || path.includes(step.last)) return false
      path.push(step.last)
      did = step.successor
    }
    for (const last of path) this.#crossed.add(last)
    return true
  }

  /**
   * The documents that need an anchor. A signature covers all the commits before it, so a party vouches with its
   * latest for what it signed under earlier keys, and under earlier DIDs whose last documents are anchored.
   */
  witnesses(): Witness[] {
    const latest = [...this.#latest.values()].filter(
      ({ document }, at, all) =>
        !all.slice(at + 1).some((later) => this.leadsTo(document.did, later.document.did)),
    )
    // A grant's audience may have had earlier DIDs too, and pinning one of those must vouch for nothing.
    const ofWriters = [...this.#crossed].filter(({ did }) =>
      latest.some(({ document }) => this.leadsTo(did, document.did)),
    )
    const former = ofWriters.map(
      (document): Witness => ({ document, keyIds: [[keyIdOf(document.json), 'assertionMethod']] }),
    )
    return [...latest, ...former]
  }
}
