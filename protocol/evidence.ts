import { z } from 'zod'
import { digestOf } from '../did/digest.ts'
import { DidDocument } from '../did/document.ts'
import { isObject, type Json, type JsonObject } from '../did/json.ts'
import { Refusal } from '../did/refusal.ts'
import { type Anchor, type AnchorOptions, findAnchor } from './anchor.ts'
import { readEnvelope } from './envelope.ts'
import { checkContent, meaningDigest, readOriginClaim, verifyOrigin } from './origin-proof.ts'
import { FREE } from './price.ts'
import { Receipt, type ReceiptSubject, verifyReceipt } from './receipt.ts'
import { AnyJson, AnyObject, readShape } from './shape.ts'
import { SubmitBody } from './task.ts'
import { verifyTerms } from './terms.ts'

export const Evidence = z.object({
  type: z.literal('TaskEvidence'),
  version: z.literal('1'),
  terms: AnyObject.optional(),
  /** The signed `anpnode.task.submit`, which holds the input. */
  request: AnyObject,
  receipt: AnyObject,
  output: AnyJson.optional(),
  documents: z.object({ requester: AnyObject, worker: AnyObject }),
})
export type Evidence = z.output<typeof Evidence>

export interface Verdict {
  valid: boolean
  /** The checks that were made, in order. They end at the first that fails. */
  checks: { name: string; ok: boolean; reason?: string }[]
  signers: ({ role: 'worker' | 'requester'; did: string } & Anchor)[]
  /** What the receipt says. It is given only where the evidence is valid. */
  task?: ReceiptSubject
  error?: { code: string; message: string; hint?: string }
}

/** Checks evidence with nothing but the file, unless `options.resolve` is given. */
export async function verifyEvidence(json: Json, options: AnchorOptions): Promise<Verdict> {
  const verdict: Verdict = { valid: false, checks: [], signers: [] }
  const check = <T>(name: string, run: () => T): T => {
    const entry: Verdict['checks'][number] = { name, ok: false }
    verdict.checks.push(entry)
    const result = run()
    entry.ok = true
    return result
  }
  try {
    const evidence = check('format', () => readShape(Evidence, json, 'the evidence'))
    const { task, parties } = checkSignatures(evidence, check)
    // Opened before the look-ups, so that a pin which cannot be read fails this check and not the last one.
    const anchors = { name: 'anchors', ok: false }
    verdict.checks.push(anchors)
    for (const { role, document, keyIds } of parties) {
      verdict.signers.push({ role, did: document.did, ...(await findAnchor(document, keyIds, options)) })
    }
    checkAnchors(verdict.signers, options)
    anchors.ok = true
    return { ...verdict, valid: true, task }
  } catch (error) {
    const last = verdict.checks.at(-1)
    if (!(error instanceof Refusal) || last === undefined) throw error
    last.reason = error.message
    return { ...verdict, error: { code: error.code, message: error.message, hint: error.hint } }
  }
}

interface Party {
  role: 'worker' | 'requester'
  document: DidDocument
  keyIds: Parameters<typeof findAnchor>[1]
}

function checkSignatures(
  { terms, request, receipt, output, documents }: Evidence,
  check: <T>(name: string, run: () => T) => T,
): { task: ReceiptSubject; parties: Party[] } {
  const [worker, requester] = check('documents', () => {
    const { issuer, credentialSubject } = readShape(Receipt, receipt, 'the receipt')
    return [
      new DidDocument(issuer, documents.worker),
      new DidDocument(credentialSubject.id, documents.requester),
    ]
  })
  const { envelope, claim, body } = check('request', () => {
    const envelope = readEnvelope(request)
    const claim = readOriginClaim(envelope)
    if (envelope.method !== 'anpnode.task.submit' || claim.target.did !== worker.did) {
      throw new Refusal('wrong_recipient', 'the request is not a submit to the signer of the receipt')
    }
    checkContent(envelope, claim)
    verifyOrigin(envelope, claim, requester)
    return { envelope, claim, body: readShape(SubmitBody, envelope.body, 'the request') }
  })
  const price = check('terms', () => {
    if (body.terms_digest !== (terms && digestOf(terms))) {
      throw new Refusal('bad_signature', 'the terms are not those that the request cites')
    }
    return terms === undefined ? FREE : verifyTerms(terms, worker, requester.did, body.capability).price
  })
  const task = check('receipt', () =>
    verifyReceipt(receipt, worker, {
      id: claim.sender,
      taskId: body.task_id,
      capability: body.capability,
      price,
      requestDigest: meaningDigest(envelope.body),
      termsDigest: body.terms_digest,
      inputDigest: digestOf(body.input),
      outputDigest: output === undefined ? undefined : digestOf(output),
    }),
  )
  const asserted = (terms === undefined ? [receipt] : [receipt, terms]).map(keyIdOf)
  return {
    task,
    parties: [
      { role: 'worker', document: worker, keyIds: asserted.map((id) => [id, 'assertionMethod']) },
      { role: 'requester', document: requester, keyIds: [[claim.input.keyId, 'authentication']] },
    ],
  }
}

function keyIdOf({ proof }: JsonObject): string {
  return isObject(proof) ? (proof.verificationMethod as string) : ''
}

function checkAnchors(signers: Verdict['signers'], { pins }: AnchorOptions): void {
  const loose = signers.find(({ anchor }) => anchor === 'none')
  if (loose !== undefined) {
    const why = loose.note ?? 'anyone can write a document for a DID that has no fingerprint'
    throw new Refusal('did_unresolvable', `nothing ties the ${loose.role}'s keys to ${loose.did}: ${why}`, {
      hint: 'Add --online to fetch its document, or --signer with the did:key of its root key ("anp-node status" there shows it).',
    })
  }
  // Each party's signature names the other, so one pinned party binds both.
  if (pins.length > 0 && !signers.some(({ did, anchor }) => anchor === 'pinned' || pins.includes(did))) {
    throw new Refusal('forbidden', 'neither the worker nor the requester is among the signers given', {
      hint: 'Check the DID after --signer against the signers listed.',
    })
  }
}
