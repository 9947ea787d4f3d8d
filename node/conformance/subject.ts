// The peer under test, and the documents that it publishes. Each is fetched once, and none from a cache.
import { documentUrl, isDid } from '../../did/did.ts'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { keyParty, type Signer, seedSigner } from '../../did/signer.ts'
import { isCard } from '../../protocol/a2a/card.ts'
import { type Bridges, placesAt } from '../bridges/index.ts'
import type { Core } from '../core/core.ts'
import { fetchSmallJson, withLocalHttp } from '../core/egress/fetch-json.ts'
import { randomHex, sleep } from '../core/world.ts'
import { DESCRIPTION_SERVICE } from '../identity/index.ts'
import { demand, given, NotOffered, offered, once } from './check.ts'

export interface Subject {
  core: Core
  bridges: Bridges
  /** A URL or a DID. */
  address: string
  /** The names of what its operator set aside for these checks. */
  offer: string
  space: string
  /** How long a revoked credential may still be accepted. */
  patienceMs: number
  by: string
  signal: AbortSignal
  /** Run at the end, to take back what the checks wrote. */
  cleanups: (() => Promise<unknown>)[]
}

export interface Party {
  did: string
  signer: Signer
}

const PAUSE_MS = 20
const TRIES = 4
const LONGEST_WAIT_MS = 5000

export const fresh = ({ core }: Subject): string => `conformance-${randomHex(core.random, 8)}`

/** A did:key that nobody has heard of. */
export function stranger({ core }: Subject): Party {
  return keyParty(core.random(32))
}

/** Someone who claims this node's key without having it. */
export const impostor = (subject: Subject): Party => ({
  did: subject.core.self.did,
  signer: seedSigner(subject.core.random(32), subject.core.self.signer.keyId),
})

/** Makes a request after a pause, and again if the peer asks for patience. That must not pass for the refusal which a check expects. */
export async function gently<T>({ core, signal }: Subject, request: () => Promise<T>): Promise<T> {
  for (let tries = 1, pauseMs = PAUSE_MS; ; tries++) {
    await sleep(core.clock, pauseMs, signal)
    signal.throwIfAborted()
    try {
      return await request()
    } catch (error) {
      if (!(error instanceof Refusal) || !['rate_limited', 'unavailable'].includes(error.code)) throw error
      if (tries === TRIES) throw new NotOffered(`the peer is too busy to be asked: ${error.message}`)
      pauseMs = Math.min(error.retryAfterMs ?? 1000, LONGEST_WAIT_MS)
    }
  }
}

export function fetchFrom(subject: Subject, url: string): Promise<Json> {
  const { address, bridges } = subject
  return gently(subject, () => bridges.describer.fetch(isDid(address) ? documentUrl(address) : address, url))
}

/** What a URL serves: an ad.json, or else an agent card. */
export const served = once(async (subject): Promise<{ url: string; json: JsonObject }> => {
  let first: unknown
  for (const url of placesAt(subject.address)) {
    try {
      const json = await fetchFrom(subject, url)
      if (isObject(json) && ['name', 'protocolType', 'interfaces'].some((member) => member in json))
        return { url, json }
      throw new Refusal('unsupported', `${url} is neither an agent description nor an agent card`)
    } catch (error) {
      if (!(error instanceof Refusal) || error.retryable) throw error
      first ??= error
    }
  }
  const {
    code,
    message,
    hint = "Give a DID, a node's URL, or that of an ad.json or agent card.",
  } = first as Refusal
  throw new Refusal(code, message, { hint })
})

export const didOf = once(async (subject): Promise<string> => {
  if (isDid(subject.address)) return subject.address
  const { json } = await served(subject)
  return offered([json.did, json.identifier].find(isDid), 'it names no DID')
})

export const rawDocument = once(async (subject): Promise<JsonObject> => {
  const { core, address } = subject
  const did = await didOf(subject)
  if (did.startsWith('did:key:')) return keyDocument(did)
  const source = isDid(address) ? undefined : address
  const request = { url: documentUrl(did), source }
  const json = await gently(subject, () => fetchSmallJson(withLocalHttp(core.egress), request, core.settings))
  demand(isObject(json) && json.id === did, `the id of the document at ${request.url} is not ${did}`)
  return json
})

export const checkedDocument = once(async (subject): Promise<DidDocument> => {
  const json = await given(rawDocument(subject), 'identity.document')
  return new DidDocument(json.id as string, json)
})

export const documentOf = (subject: Subject): Promise<DidDocument> =>
  given(checkedDocument(subject), 'identity.proof')

export const fetchedDescription = once(async (subject): Promise<{ url: string; json: JsonObject }> => {
  if (!isDid(subject.address)) {
    const found = await served(subject)
    return offered(!isCard(found.json) && found, 'it has an agent card, and no ANP description')
  }
  const url = offered(
    (await documentOf(subject)).service(DESCRIPTION_SERVICE),
    'its document names no description',
  )
  const json = await fetchFrom(subject, url)
  demand(isObject(json), `${url} is not a JSON object`)
  return { url, json }
})

export const descriptionOf = (subject: Subject): Promise<{ url: string; json: JsonObject }> =>
  given(fetchedDescription(subject), 'description.fields')
