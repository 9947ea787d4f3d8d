import { isDid, parseHostedDid } from '../../../did/did.ts'
import { isObject, type Json, type JsonObject, many } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Crawled } from '../../../protocol/directory-search.ts'
import { fits, MAX_LISTED_OFFERS, MAX_LISTING_BYTES } from '../../../protocol/listing.ts'
import { WAIT_METHOD } from '../../../protocol/openrpc.ts'
import { linkWithin } from './address.ts'
import { endsCrawl, type Reader } from './reader.ts'

/** OpenANP can give each method a document of its own. */
const MAX_INTERFACE_READS = 16

export interface Sighting {
  agent: Crawled
  /** An interface did not answer, so what an earlier crawl found is better. */
  isPartial: boolean
}

/** One line that any reader of strict JSON accepts, since it is passed on in answers. */
function lineOf(value: Json | undefined, maxLength: number): string {
  if (typeof value !== 'string') return ''
  return value
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, maxLength)
    .toWellFormed()
}

const objectsIn = (value: Json | undefined): JsonObject[] => many(value).filter(isObject)

/** A site speaks only for the DIDs that it hosts. OpenANP gives the DID as `identifier`. */
function didOf(json: JsonObject, url: string, site: string): string | undefined {
  const hosts = [url, site].map((one) => new URL(one).host)
  return [json.did, json.identifier].find(
    (did): did is string =>
      typeof did === 'string' && isDid(did) && hosts.includes(parseHostedDid(did)?.host ?? ''),
  )
}

export const isDescription = (json: JsonObject): boolean =>
  lineOf(json.name, 1) !== '' &&
  ['protocolType', 'did', 'identifier', 'interfaces', 'ad:interfaces', 'description'].some(
    (key) => key in json,
  )

/** The agent that an ad.json describes. Its capabilities are those it names, and the methods of its OpenRPC interfaces. */
export async function readAgent(reader: Reader, url: string, json: JsonObject): Promise<Sighting> {
  if (!isDescription(json)) throw new Refusal('invalid_input', `${url} is not an agent description`)
  const named = [objectsIn(json.capabilities)]
  let isPartial = false
  let reads = 0
  for (const one of objectsIn(json.interfaces ?? json['ad:interfaces'])) {
    if (lineOf(one.protocol, 16).toLowerCase() !== 'openrpc') continue
    let document = [one.content, one.definition].find(isObject)
    try {
      if (document === undefined && reads++ < MAX_INTERFACE_READS)
        document = await reader.read(linkWithin(reader.site, url, one.url))
    } catch (error) {
      // One that wants a signature is common, and its agent can still be found by its own words.
      if (!(error instanceof Refusal) || endsCrawl(error)) throw error
      isPartial ||= error.retryable
    }
    named.push(objectsIn(document?.methods).filter(({ name }) => name !== WAIT_METHOD))
  }
  const byId = new Map<string, string>()
  for (const one of named.flat()) {
    const id = lineOf(one.id, 64) || lineOf(one.name, 64)
    if (id !== '' && !byId.has(id) && byId.size < MAX_LISTED_OFFERS)
      byId.set(id, lineOf(one.description, 1000) || lineOf(one.summary, 1000))
  }
  const agent: Crawled = {
    url,
    did: didOf(json, url, reader.site),
    name: lineOf(json.name, 200),
    description: lineOf(json.description, 1000),
    capabilities: [...byId].map(([id, description]) => ({ id, description })),
  }
  while (!fits(agent as Json, MAX_LISTING_BYTES) && agent.capabilities.length > 0) agent.capabilities.pop()
  return { agent, isPartial }
}
