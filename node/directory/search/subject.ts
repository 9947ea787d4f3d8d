import { type Credential, readCredential } from '../../../did/credential/index.ts'
import type { Json } from '../../../did/json.ts'
import { type Ask, meets } from '../../../protocol/credential-rule.ts'
import type { Crawled } from '../../../protocol/directory-search.ts'
import type { Listing } from '../../../protocol/listing.ts'

/** A listing or a crawled agent, as a search sees either. */
export interface Subject {
  did: string | undefined
  name: string
  description: string
  /** An agent that offers nothing has one with an empty id, so that its own words can find it. */
  offers: { id: string; description: string; tags: string[]; price?: string }[]
  credentials: Json[]
}

/** What a credential says of itself. Nothing of it is verified. */
export type Claim = Pick<Credential, 'types' | 'issuer' | 'claims'>

export function subjectOf(agent: Listing | Crawled): Subject {
  const { name, description } = agent
  const subject: Subject =
    'offers' in agent
      ? { did: agent.issuer, name, description, offers: agent.offers, credentials: agent.credentials ?? [] }
      : {
          did: agent.did,
          name,
          description,
          offers: agent.capabilities.map(({ id, description: text }) => ({
            id,
            description: text,
            tags: [],
          })),
          credentials: [],
        }
  if (subject.offers.length === 0) subject.offers = [{ id: '', description: '', tags: [] }]
  return subject
}

export function claimsOf({ credentials }: Subject): Claim[] {
  return credentials.flatMap((secured) => {
    try {
      const { types, issuer, claims } = readCredential(secured)
      return [{ types, issuer, claims }]
    } catch {
      return []
    }
  })
}

export function answers({ types, issuer, claims }: Claim, ask: Ask): boolean {
  return (
    types.includes(ask.type) &&
    ask.issuers.includes(issuer) &&
    ask.conditions.every((condition) => meets(claims, condition))
  )
}

export const foldTag = (tag: string): string => tag.normalize('NFC').toLowerCase()
