import { z } from 'zod'
import { hashText } from '../did/digest.ts'
import type { DidDocument } from '../did/document.ts'
import { isObject, type JsonObject } from '../did/json.ts'
import { addProof } from '../did/proof.ts'
import { Refusal } from '../did/refusal.ts'
import type { Signer } from '../did/signer.ts'
import { Manifests, WireId } from './attachment.ts'
import { Price } from './price.ts'
import { Decimal, Did, Digest, Name, readShape, Time } from './shape.ts'
import { TaskId, TaskState } from './task.ts'
import { digestsOf, valueDigestOf } from './task-files.ts'

const CONTEXT = 'https://www.w3.org/ns/credentials/v2'

const ReceiptSubject = z.object({
  /** The requester. */
  id: Did,
  taskId: TaskId,
  capability: Name,
  state: TaskState.extract(['completed', 'failed', 'canceled', 'expired']),
  errorCode: z.string().optional(),
  attempt: Decimal,
  acceptedAt: Time,
  startedAt: Time.optional(),
  finishedAt: Time,
  /** The agreed price, whatever the state. */
  price: Price,
  requestDigest: Digest,
  termsDigest: Digest.optional(),
  inputDigest: Digest,
  outputDigest: Digest.optional(),
  /** Those of the request's attachments, and then those of `outputAttachments`. */
  attachmentDigests: z.array(Digest),
  outputAttachments: Manifests.optional(),
  /** Names the one that holds the output, as canonical JSON. */
  outputAttachment: WireId.optional(),
  grants: z.array(z.string()),
})
export type ReceiptSubject = z.output<typeof ReceiptSubject>

export const Receipt = z.object({
  '@context': z.array(z.string()).refine((all) => all[0] === CONTEXT, `must begin with ${CONTEXT}`),
  type: z.array(z.string()).refine((all) => all.includes('TaskReceipt'), 'must include TaskReceipt'),
  issuer: Did,
  credentialSubject: ReceiptSubject,
})

/**
 * What anyone may know of a task. It lies in the options of the receipt's proof, which are hashed apart from the
 * receipt. So the one signature can be shown to cover it while the receipt stays private. It does not name the
 * capability, which may be an unlisted offer.
 */
export const ReceiptStub = z.object({
  requester: Did,
  state: ReceiptSubject.shape.state,
  /** Tells tasks apart. The id itself stays secret, since it is what salts the receipt's hash. */
  task: Digest,
})
export type ReceiptStub = z.output<typeof ReceiptStub>

function stubOf({ id, taskId, state }: ReceiptSubject): ReceiptStub {
  return { requester: id, state, task: `sha-256:${hashText(`${id} ${taskId}`)}` }
}

export function signReceipt(
  worker: string,
  subject: ReceiptSubject,
  signer: Signer,
  nowMs: number,
): Promise<JsonObject> {
  const credential = {
    '@context': [CONTEXT],
    type: ['VerifiableCredential', 'TaskReceipt'],
    issuer: worker,
    validFrom: subject.finishedAt,
    credentialSubject: subject as JsonObject,
  }
  return addProof(credential, signer, nowMs, 'multibase', { taskReceipt: stubOf(subject) })
}

type Bound =
  'id' | 'taskId' | 'capability' | 'price' | 'requestDigest' | 'termsDigest' | 'inputDigest' | 'outputDigest'

/** What the reader knows by itself. Every member must be named, so that none is left unchecked by accident. */
export type ReceiptFacts = { [Field in Bound]: ReceiptSubject[Field] } & {
  state?: string
  errorCode?: string
  /** Without them, the receipt must name none. */
  grants?: string[] | undefined
  /** The digests of the request's attachments. */
  attachments?: string[] | undefined
}

/** The digest of an output that the receipt says is an attachment. Nothing is verified yet. */
export function attachedOutputDigest(signed: JsonObject): string | undefined {
  const subject = readShape(Receipt, signed, 'the receipt', 'bad_signature').credentialSubject
  return valueDigestOf(subject.outputAttachments, subject.outputAttachment)
}

/** Checks that `worker` signed the receipt, and that it is about this request and this result. */
export function verifyReceipt(
  signed: JsonObject,
  worker: DidDocument,
  { grants = [], attachments = [], ...facts }: ReceiptFacts,
): ReceiptSubject {
  const { issuer, credentialSubject: subject } = readShape(Receipt, signed, 'the receipt', 'bad_signature')
  if (issuer !== worker.did) throw new Refusal('bad_signature', `the receipt is not issued by ${worker.did}`)
  worker.verify(signed, 'the receipt')
  for (const field of Object.keys(facts) as (keyof typeof facts)[]) {
    if (subject[field] !== facts[field]) {
      throw new Refusal('bad_signature', `the receipt's ${field} does not match the task`)
    }
  }
  if (JSON.stringify(subject.grants) !== JSON.stringify(grants))
    throw new Refusal('bad_signature', "the receipt's grants do not match the task")
  if ((subject.state === 'completed') !== (subject.outputDigest !== undefined)) {
    throw new Refusal('bad_signature', 'a receipt names an output if, and only if, the task completed')
  }
  checkAttachments(subject, attachments)
  checkStub(signed.proof as JsonObject, subject)
  return subject
}

/** A receipt needs no stub, but one that it has must tell the public what the receipt tells the requester. */
function checkStub({ taskReceipt: given }: JsonObject, subject: ReceiptSubject): void {
  if (given === undefined) return
  const { requester, state, task } = stubOf(subject)
  const isSame =
    isObject(given) && given.requester === requester && given.state === state && given.task === task
  if (!isSame)
    throw new Refusal('bad_signature', "the taskReceipt in the receipt's proof is not of this task")
}

function checkAttachments(subject: ReceiptSubject, inputs: string[]): void {
  const { state, attachmentDigests, outputAttachments = [], outputAttachment, outputDigest } = subject
  if (attachmentDigests.join() !== [...inputs, ...digestsOf(outputAttachments)].join())
    throw new Refusal('bad_signature', "the receipt's attachmentDigests do not match the task")
  if (state !== 'completed' && outputAttachments.length > 0)
    throw new Refusal('bad_signature', 'a receipt lists files only if the task completed')
  if ((valueDigestOf(outputAttachments, outputAttachment) ?? outputDigest) !== outputDigest)
    throw new Refusal('bad_signature', "the receipt's outputAttachment is not its output")
}
