import type { JsonObject } from '../did/json.ts'

/** Where a domain lists its public agents, by ANP-08. */
export const COLLECTION_PATH = '/.well-known/agent-descriptions'

const CONTEXT = {
  '@vocab': 'https://schema.org/',
  did: 'https://w3id.org/did#',
  ad: 'https://agent-network-protocol.com/ad#',
}

/** An agent on such a page. `url` is that of its description. */
export interface Pointer {
  name: string
  url: string
}

export function collectionPage(url: string, pointers: Pointer[], next: string | undefined): JsonObject {
  const items = pointers.map((one) => ({ '@type': 'ad:AgentDescription', name: one.name, '@id': one.url }))
  return { '@context': CONTEXT, '@type': 'CollectionPage', url, items, ...(next && { next }) }
}
