import { z } from 'zod'
import { digestOf } from '../did/digest.ts'
import { DidDocument } from '../did/document.ts'
import { type Json, type JsonObject } from '../did/json.ts'
import { keyIdOf } from '../did/proof.ts'
import { Refusal } from '../did/refusal.ts'
import { isSucceededBy, MAX_SUCCESSIONS, readLastDocument } from '../did/succession.ts'
import { type Anchor, type AnchorOptions, checkAnchors, findAnchor } from './anchor.ts'
import { fromWireDigest, type Manifest } from './attachment.ts'
import { readEnvelope } from './envelope.ts'
import { checkContent, meaningDigest, readOriginClaim, verifyOrigin } from './origin-proof.ts'
import { FREE } from './price.ts'
import { Receipt, type ReceiptSubject, verifyReceipt } from './receipt.ts'
import { AnyJson, AnyObject, readShape } from './shape.ts'
import { SubmitBody } from './task.ts'
import { digestsOf, valueDigestOf } from './task-files.ts'
import { verifyTerms } from './terms.ts'

export const Evidence = z.object({
  type: z.literal('TaskEvidence'),
  version: z.literal('1'),
  terms: AnyObject.optional(),
  /** The signed `anpnode.task.submit`, which holds the input. */
  request: AnyObject,
  /** Given where the request holds only its digest, because it was too large for an envelope, and it came. */
  input: AnyJson.optional(),
  receipt: AnyObject,
  output: AnyJson.optional(),
  documents: z.object({
    requester: AnyObject,
    /** As it stood when the receipt was signed. */
    worker: AnyObject,
    /** As it stood when the task was agreed, if that was another. */
    workerBefore: AnyObject.optional(),
    /** The last documents of the worker's DIDs in between, oldest first. */
    successions: z.array(AnyObject).max(MAX_SUCCESSIONS).optional(),
  }),
})
export type Evidence = z.output<typeof Evidence>

export interface SignedFile {
  direction: 'in' | 'out'
  /** As its sender wrote it, so it is not safe as a path. */
  name: string
  size: number
  digest: string
}

export interface Verdict {
  valid: boolean
  /** The checks that were made, in order. They end at the first that fails. */
  checks: { name: string; ok: boolean; reason?: string }[]
  signers: ({ role: 'worker' | 'requester'; did: string } & Anchor)[]
  /** What the receipt says. It is given only where the evidence is valid. */
  task?: ReceiptSubject
  /** The files that both signatures name. Their bytes are not in the evidence. */
  files?: SignedFile[]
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
    const { task, files, parties } = checkSignatures(evidence, check)
    // Opened before the look-ups, so that a pin which cannot be read fails this check and not the last one.
    const anchors = { name: 'anchors', ok: false }
    verdict.checks.push(anchors)
    for (const { role, document, keyIds } of parties) {
      verdict.signers.push({ role, did: document.did, ...(await findAnchor(document, keyIds, options)) })
    }
    // Each party's signature names the other, so one pinned party binds both.
    checkAnchors(verdict.signers, options, 'neither the worker nor the requester is among the signers given')
    anchors.ok = true
    return { ...verdict, valid: true, task, ...(files.length > 0 && { files }) }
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
  { terms, request, input, receipt, output, documents }: Evidence,
  check: <T>(name: string, run: () => T) => T,
): { task: ReceiptSubject; files: SignedFile[]; parties: Party[] } {
  const { worker, requester, agreed, former } = check('documents', () => {
    const { issuer, credentialSubject } = readShape(Receipt, receipt, 'the receipt')
    const worker = new DidDocument(issuer, documents.worker)
    const former = readSuccessions(documents.successions ?? [], worker)
    const { workerBefore = documents.worker } = documents
    const agreed = new DidDocument((former[0] ?? worker).did, workerBefore)
    return { worker, former, agreed, requester: new DidDocument(credentialSubject.id, documents.requester) }
  })
  const { envelope, claim, body, inputDigest } = check('request', () => {
    const envelope = readEnvelope(request)
    const claim = readOriginClaim(envelope)
    if (envelope.method !== 'anpnode.task.submit' || claim.target.did !== agreed.did) {
      throw new Refusal('wrong_recipient', 'the request is not a submit to the signer of the receipt')
    }
    checkContent(envelope, claim)
    verifyOrigin(envelope, claim, requester)
    const body = readShape(SubmitBody, envelope.body, 'the request')
    const attached = valueDigestOf(body.attachments, body.input_attachment)
    if (input !== undefined && attached !== digestOf(input))
      throw new Refusal('bad_signature', 'the input is not the one that the request names')
    return { envelope, claim, body, inputDigest: attached ?? digestOf(body.input) }
  })
  const price = check('terms', () => {
    if (body.terms_digest !== (terms && digestOf(terms))) {
      throw new Refusal('bad_signature', 'the terms are not those that the request cites')
    }
    return terms === undefined ? FREE : verifyTerms(terms, agreed, requester.did, body.capability).price
  })
  const task = check('receipt', () =>
    verifyReceipt(receipt, worker, {
      id: claim.sender,
      taskId: body.task_id,
      capability: body.capability,
      price,
      requestDigest: meaningDigest(envelope.body),
      termsDigest: body.terms_digest,
      inputDigest,
      attachments: digestsOf(body.attachments),
      outputDigest: output === undefined ? undefined : digestOf(output),
      grants: body.grants?.map(digestOf),
    }),
  )
  // The receipt names the terms by digest, so an earlier document that they came under needs no anchor.
  const asserted = terms === undefined || agreed.digest !== worker.digest ? [receipt] : [receipt, terms]
  const party = (document: DidDocument, signed: JsonObject[]): Party => ({
    role: 'worker',
    document,
    keyIds: signed.map((one) => [keyIdOf(one), 'assertionMethod']),
  })
  return {
    task,
    files: [
      ...signedFiles('in', body.attachments, body.input_attachment),
      ...signedFiles('out', task.outputAttachments, task.outputAttachment),
    ],
    parties: [
      party(worker, asserted),
      ...former.map((last) => party(last, [last.json])),
      { role: 'requester', document: requester, keyIds: [[claim.input.keyId, 'authentication']] },
    ],
  }
}

function signedFiles(
  direction: SignedFile['direction'],
  manifests: Manifest[] | undefined,
  valueId: string | undefined,
): SignedFile[] {
  return (manifests ?? [])
    .filter(({ attachment_id: id }) => id !== valueId)
    .map(({ filename = '', size, digest }) => ({
      direction,
      name: filename,
      size: Number(size),
      digest: fromWireDigest(digest),
    }))
}

/** The worker's earlier DIDs, each of which must hand over to the next. */
function readSuccessions(documents: JsonObject[], worker: DidDocument): DidDocument[] {
  const former = documents.map((json) => readLastDocument(typeof json.id === 'string' ? json.id : '', json))
  const broken = former.find((last, at) => !isSucceededBy(last, former[at + 1] ?? worker))
  if (broken === undefined) return former
  throw new Refusal('bad_signature', `${broken.did} does not hand over to the signer of the receipt`)
}
