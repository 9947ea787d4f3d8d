import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { timestamp } from '../../did/time.ts'
import { type Envelope, frame } from '../../protocol/envelope.ts'
import { meaningDigest, signOrigin } from '../../protocol/origin-proof.ts'
import { type ReceiptSubject, signReceipt } from '../../protocol/receipt.ts'
import { type Capability, conditionsOf } from '../../protocol/terms.ts'
import { NOW_MS, type Party } from '../did/fixtures.ts'

export const OFFER: Capability = {
  id: 'translate',
  name: 'translate',
  description: 'Turns text into French',
  intentTags: [],
  requiresHumanAuthorization: false,
  price: '0.05 USD',
  deadline: 'PT60S',
  inputSchema: { type: 'string' },
}

export function signedTerms(worker: Party, requester: Party, changes: JsonObject = {}): Promise<JsonObject> {
  const parties = { issuer: worker.did, worker: worker.did, requester: requester.did }
  const validUntil = timestamp(NOW_MS + 3_600_000)
  const terms = { type: 'Terms', version: '1', ...parties, ...conditionsOf(OFFER), validUntil, ...changes }
  return addProof(terms, worker.signer, NOW_MS)
}

export interface Changes {
  free?: boolean
  terms?: JsonObject
  method?: string
  target?: string
  subject?: Partial<ReceiptSubject>
}

/** A finished task. Changes are made before signing, so every signature in it holds. */
export async function finishedTask(worker: Party, requester: Party, changes: Changes = {}) {
  const terms = changes.free ? undefined : await signedTerms(worker, requester, changes.terms)
  const cited: JsonObject = terms === undefined ? {} : { terms_digest: digestOf(terms) }
  const envelope: Envelope = {
    method: changes.method ?? 'anpnode.task.submit',
    meta: {
      profile: 'anpnode.task.v1',
      security_profile: 'transport-protected',
      sender_did: requester.did,
      target: { kind: 'agent', did: changes.target ?? worker.did },
      operation_id: 't-1',
    },
    body: { task_id: 't-1', capability: OFFER.id, input: 'hello', wait_ms: '1000', ...cited },
  }
  const created = NOW_MS / 1000
  const auth = await signOrigin(envelope, requester.signer, { created, expires: created + 60, nonce: 'n' })
  const facts = {
    id: requester.did,
    taskId: 't-1',
    capability: OFFER.id,
    price: terms === undefined ? '0' : OFFER.price,
    requestDigest: meaningDigest(envelope.body),
    termsDigest: terms && digestOf(terms),
    inputDigest: digestOf('hello'),
    outputDigest: digestOf('bonjour'),
  }
  const subject: ReceiptSubject = {
    ...facts,
    state: 'completed',
    attempt: '1',
    acceptedAt: timestamp(NOW_MS),
    finishedAt: timestamp(NOW_MS + 1000),
    attachmentDigests: [],
    grants: [],
    ...changes.subject,
  }
  const file = {
    type: 'TaskEvidence',
    version: '1',
    terms,
    request: frame({ ...envelope, auth }, 'r-1'),
    receipt: await signReceipt(worker.did, subject, worker.signer, NOW_MS + 1000),
    output: subject.outputDigest && 'bonjour',
    documents: { requester: requester.json, worker: worker.json },
  }
  return { facts, subject, evidence: JSON.parse(JSON.stringify(file)) }
}
