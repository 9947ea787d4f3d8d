import { Resolver, type ResolverRegistry } from 'did-resolver'
import { getResolver } from 'web-did-resolver'
import { documentUrl } from './did.ts'
import { DidDocument, keyDocument, keyOfDid } from './document.ts'
import type { Json } from './json.ts'
import { Refusal } from './refusal.ts'

/** Fetches and parses a document within limits on address, size and time, following no redirect. */
export type FetchJson = (url: string) => Promise<Json>

/** One look-up of a did:wba, did:web or did:key. Nothing is cached here. */
export async function resolveDid(did: string, fetchJson: FetchJson): Promise<DidDocument> {
  if (did.startsWith('did:key:')) {
    // Nothing else would notice a mistyped key before its owner's first signature fails.
    keyOfDid(did)
    return new DidDocument(did, keyDocument(did))
  }
  // This also refuses the addresses and dot segments that web-did-resolver would fetch.
  const url = documentUrl(did)
  return new DidDocument(
    did,
    did.startsWith('did:web:') ? await resolveWeb(did, url, fetchJson) : await fetchJson(url),
  )
}

async function resolveWeb(did: string, url: string, fetchJson: FetchJson): Promise<Json> {
  // The library flattens errors to text, and callers need the code of ours.
  let failure: unknown
  // It also decodes the path, so its URL is set aside for the one that was checked.
  const fetch = async (): Promise<unknown> => {
    const json = await fetchJson(url).catch((error: unknown) => {
      failure = error
      throw error
    })
    return { status: 200, json: async () => json }
  }
  const registry = getResolver({ fetch: fetch as typeof globalThis.fetch }) as unknown as ResolverRegistry
  const { didDocument, didResolutionMetadata } = await new Resolver(registry).resolve(did)
  if (failure !== undefined) throw failure
  if (didDocument === null) {
    const reason = String(didResolutionMetadata.message ?? didResolutionMetadata.error)
    throw new Refusal('did_unresolvable', `the document of ${did} is not valid: ${reason}`)
  }
  return didDocument as unknown as Json
}
