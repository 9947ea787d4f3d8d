import { documentUrl, fingerprintOf } from '../../did/did.ts'
import { Deactivated, type DidDocument } from '../../did/document.ts'
import { isObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import {
  haveSameSubject,
  isSucceededBy,
  MAX_SUCCESSIONS,
  PREDECESSORS_SERVICE,
  predecessorOf,
  readLastDocument,
  successorOf,
} from '../../did/succession.ts'
import type { Base } from './core.ts'
import { fetchDocument } from './egress/fetch-document.ts'
import { fetchSmallJson } from './egress/fetch-json.ts'
import { type Tie, tieOf } from './lineage.ts'

/** The document that a DID's own address serves, be it the last or an active one. */
async function fetchAny({ egress, settings }: Base, did: string): Promise<DidDocument> {
  try {
    return await fetchDocument(did, egress, settings)
  } catch (error) {
    if (error instanceof Deactivated) return error.last
    throw error
  }
}

/** The ties from a DID that has been superseded to the active one. A chain counts only as a whole. */
export async function walkForward(base: Base, did: string): Promise<Tie[]> {
  const ties: Tie[] = []
  let last = await fetchAny(base, did)
  while (last.json.deactivated === true) {
    const successor = successorOf(last)
    if (successor === undefined) throw new Deactivated(last)
    if (ties.length >= MAX_SUCCESSIONS) {
      throw new Refusal('did_unresolvable', `${did} has more than ${MAX_SUCCESSIONS} successors`, {
        hint: 'Ask its owner for the current DID.',
      })
    }
    const next = await fetchAny(base, successor)
    if (!isSucceededBy(last, next)) {
      throw new Refusal('did_unresolvable', `${last.did} says that it moved to ${successor}, which does not`)
    }
    ties.push(tieOf(last, successor))
    last = next
  }
  return ties
}

export interface Ancestry {
  ties: Tie[]
  /** A DID that the document claims to follow, where that can be neither confirmed nor ruled out. */
  doubt?: { did: string; reason: string }
}

/** The ties that lead to an active document and are not known yet, the nearest first. */
export async function traceBack(base: Base, document: DidDocument): Promise<Ancestry> {
  const ties: Tie[] = []
  const listUrl = document.service(PREDECESSORS_SERVICE)
  for (let next = document; ties.length < MAX_SUCCESSIONS; ) {
    const did = predecessorOf(next)
    if (did === undefined || base.lineage.successorOf(did) !== undefined) break
    // Others use alsoKnownAs for aliases, which are worth no look-up.
    if (listUrl === undefined && !haveSameSubject(did, next.did)) break
    // Its own address has the first word, so that a stolen root alone cannot move a DID that is in use.
    const last = await fetchAny(base, did).catch((error: unknown) => {
      if (listUrl !== undefined) return fetchPresented(base, document, listUrl, did)
      if (!(error instanceof Refusal) || error.code === 'unreachable') throw error
      return undefined
    })
    if (last === undefined) return { ties, doubt: { did, reason: 'whose last document cannot be had' } }
    if (last.json.deactivated !== true)
      return { ties, doubt: { did, reason: 'whose address still serves an active document' } }
    if (!isSucceededBy(last, next)) break
    ties.push(tieOf(last, next.did))
    next = last
  }
  return { ties }
}

/** Only a fingerprinted DID proves its last document wherever that comes from. */
async function fetchPresented(
  { egress, settings }: Base,
  heir: DidDocument,
  url: string,
  did: string,
): Promise<DidDocument | undefined> {
  if (fingerprintOf(did) === undefined) return undefined
  const all = await fetchSmallJson(egress, { url, source: documentUrl(heir.did) }, settings)
  const json = Array.isArray(all) ? all.find((one) => isObject(one) && one.id === did) : undefined
  return json === undefined ? undefined : readLastDocument(did, json)
}
