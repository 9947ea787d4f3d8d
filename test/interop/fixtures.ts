import type { CredentialDraft } from '../../did/credential/index.ts'
import { documentUrl } from '../../did/did.ts'
import { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { NOW_MS, type Party } from '../did/fixtures.ts'
import type { OutsideIssuer } from '../support/outside-credentials.ts'

export const HOUR_MS = 3_600_000
export const SUBJECT = 'did:web:supplier.example'
export const REVOCATIONS = 'https://auditor.example/status/1'
export const SUSPENSIONS = 'https://auditor.example/status/2'
export const BINDING = { audience: 'did:web:buyer.example', nonce: 'n-0451', nowMs: NOW_MS }

/** As a node would issue it. */
export function draftBy(issuer: { did: string }, changes: Partial<CredentialDraft> = {}): CredentialDraft {
  return {
    id: 'urn:uuid:6f1c0c52-8d0e-4b53-9a57-0d7f3c1e2a44',
    type: 'AuditedSupplier',
    issuer: issuer.did,
    subject: SUBJECT,
    claims: { tier: 2, site: { city: 'Zürich' } },
    validFromMs: NOW_MS,
    validUntilMs: NOW_MS + HOUR_MS,
    status: [
      { purpose: 'revocation', url: REVOCATIONS, index: 94_567 },
      { purpose: 'suspension', url: SUSPENSIONS, index: 7 },
    ],
    ...changes,
  }
}

export function documentOf({ did, document }: OutsideIssuer) {
  return new DidDocument(did, document)
}

/** Serves the parties' documents, and `others` by URL. */
export function serving(parties: Party[], others: Record<string, JsonObject> = {}) {
  const hosted = parties.filter(({ did }) => !did.startsWith('did:key:'))
  const served = { ...Object.fromEntries(hosted.map(({ did, json }) => [documentUrl(did), json])), ...others }
  return (url: string) => {
    if (served[url] === undefined) throw new Error(`nothing is served at ${url}`)
    return served[url]
  }
}
