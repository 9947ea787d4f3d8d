import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { libp2pPlaceOf } from '../../did/peer-id.ts'
import { HANDLE_SERVICE } from '../../protocol/handle.ts'
import { pages, type Reader, readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { keysOf, type Outline } from './own-document.ts'

export const CURRENT = 'identity/current'
/** Every document that this node has published, since what it signed in the past is checked against them. */
const HISTORY_PREFIX = 'identity/history/'

/** An earlier DID of this node, whose last document it goes on serving. */
export interface Former {
  did: string
  url: string
  /** The port that led to it, if that is no longer the node's. */
  port?: number | undefined
  document: JsonObject
}

/** The node's identity, as the store holds it. */
export interface Published {
  did: string
  url?: string | undefined
  /** The public port, once a move has decided it. */
  port?: number | undefined
  /** The digest of the unsigned document and its proof form. A new one is signed only when this changes. */
  source: string
  document: JsonObject
  /** The document that takes over when a retired key's grace ends. It is signed ahead, as the root may be away then. */
  grace?: { untilMs: number; document: JsonObject } | undefined
  /** Oldest first. */
  former?: Former[] | undefined
  /** Served in place of `document` once the DID is deactivated. */
  last?: JsonObject | undefined
}

export function readPublished(store: Reader): Promise<Published | undefined> {
  return readJson<Published>(store, CURRENT)
}

/** Every document that this node has had, with the last of each earlier DID. */
export async function readOwnDocuments(store: Reader): Promise<JsonObject[]> {
  const documents: JsonObject[] = []
  for await (const page of pages(store, { prefix: HISTORY_PREFIX }))
    for (const [, text] of page) documents.push(JSON.parse(text) as JsonObject)
  const { former = [] } = (await readPublished(store)) ?? {}
  return [...documents, ...former.map(({ document }) => document)]
}

export function putPublished(work: Work, published: Published): void {
  const { did, document, last = document } = published
  work.put(CURRENT, published)
  work.put(HISTORY_PREFIX + digestOf(last), last)
  work.audit('identity.published', { did, document: digestOf(last) })
}

/** What the published document was drafted from. A did:key node has no such thing. */
export function outlineOf({ did, url, document, former }: Published): Outline {
  const { root, signing, retiring } = keysOf(document)
  const services = (document.service ?? []) as { type: string; serviceEndpoint: string }[]
  return {
    did,
    url: url as string,
    keys: { root, signing },
    predecessor: former?.at(-1)?.did,
    retiring,
    libp2p: libp2pPlaceOf({ did, json: document }),
    handle: services
      .find(({ type }) => type === HANDLE_SERVICE)
      ?.serviceEndpoint.split('/')
      .at(-1),
  }
}
