import type { Home } from '../config/home.ts'
import { loadSettings } from '../config/load.ts'
import { documentUrl, parseHostedDid } from '../did/did.ts'
import type { DidDocument } from '../did/document.ts'
import { createEgress, createPolicy } from './core/egress/create.ts'
import { fetchDocument } from './core/egress/fetch-document.ts'

/** Resolves DIDs with no node running. Those in a file are a stranger's, so the home's egress guard applies. */
export async function withResolver<T>(
  home: Home,
  typed: string[],
  use: (resolve: (did: string) => Promise<DidDocument>) => Promise<T>,
): Promise<T> {
  const settings = loadSettings(home, {}, process.env)
  const policy = createPolicy(settings)
  for (const did of typed) if (parseHostedDid(did) !== undefined) policy.trust(documentUrl(did))
  const egress = createEgress(policy, settings, home)
  try {
    return await use((did) => fetchDocument(did, egress, settings))
  } finally {
    await egress.close()
  }
}
