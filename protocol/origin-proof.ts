import { digestOf } from '../did/digest.ts'
import type { DidDocument } from '../did/document.ts'
import { canonicalize, type JsonObject } from '../did/json.ts'
import {
  contentDigest,
  parseSignatureInput,
  type SignatureInput,
  signatureBase,
  signingKeyOf,
} from '../did/message-signature.ts'
import { checkNow, type SignatureCheck } from '../did/public-key.ts'
import { Refusal } from '../did/refusal.ts'
import type { Signer } from '../did/signer.ts'
import { type Auth, type Envelope, ORIGIN_PROOF_SCHEME } from './envelope.ts'

const COMPONENTS = '"@method" "@target-uri" "content-digest"'
const COVERED = `(${COMPONENTS})`

/** What an envelope says of where it comes from. None of it is proven until `verifyOrigin` returns. */
export interface OriginClaim {
  sender: string
  target: { kind: string; did: string }
  input: SignatureInput
  nonce: string
  proof: Auth['origin_proof']
}

function digestOfEnvelope({ method, meta, body }: Envelope): string {
  return contentDigest(canonicalize({ method, meta, body }))
}

function baseOf(method: string, target: OriginClaim['target'], digest: string, inputText: string): Buffer {
  return signatureBase(
    [
      ['@method', method],
      // A DID holds none of the characters that encodeURIComponent leaves and ANP escapes.
      ['@target-uri', `anp://${target.kind}/${encodeURIComponent(target.did)}`],
      ['content-digest', digest],
    ],
    inputText,
  )
}

const spell = (signature: Buffer): string => `sig1=:${signature.toString('base64')}:`

/** Times are Unix seconds. */
export async function signOrigin(
  envelope: Envelope,
  signer: Signer,
  { created, expires, nonce }: { created: number; expires: number; nonce: string },
): Promise<Auth> {
  const { target } = envelope.meta
  if (target === undefined) throw new Error('an origin proof needs meta.target')
  const digest = digestOfEnvelope(envelope)
  const input = `${COVERED};created=${created};expires=${expires};nonce="${nonce}";keyid="${signer.keyId}"`
  const signature = Buffer.from(await signer.sign(baseOf(envelope.method, target, digest, input)))
  return {
    scheme: ORIGIN_PROOF_SCHEME,
    origin_proof: {
      contentDigest: digest,
      signatureInput: `sig1=${input}`,
      signature: spell(signature),
    },
  }
}

export function readOriginClaim({ method, meta, auth }: Envelope): OriginClaim {
  const { sender_did: sender, target } = meta
  if (auth === undefined || sender === undefined || target === undefined) {
    throw new Refusal('unauthorized', `${method} needs an origin proof, meta.sender_did and meta.target`)
  }
  const input = parseSignatureInput(auth.origin_proof.signatureInput)
  // A slice is compared in one step, where startsWith goes by characters.
  if (input.text.slice(0, COVERED.length) !== COVERED) throw invalid(`it must cover exactly ${COMPONENTS}`)
  if (!input.nonce) throw invalid('it has no nonce')
  if (input.keyId.slice(0, sender.length) !== sender || input.keyId[sender.length] !== '#')
    throw invalid('its key does not belong to meta.sender_did')
  return { sender, target, input, nonce: input.nonce, proof: auth.origin_proof }
}

/** Needs no key, so a changed envelope is refused before it can cost a look-up. */
export function checkContent(envelope: Envelope, claim: OriginClaim): void {
  if (digestOfEnvelope(envelope) !== claim.proof.contentDigest) {
    throw invalid('method, meta or body changed after it was signed')
  }
}

/** Checks the signature, which covers the content only once `checkContent` has passed too. */
export function verifyOrigin(
  envelope: Envelope,
  claim: OriginClaim,
  sender: DidDocument,
  check: SignatureCheck = checkNow,
): void {
  const key = signingKeyOf(sender, claim.input)
  const signature = Buffer.from(claim.proof.signature.slice('sig1=:'.length, -1), 'base64')
  const base = baseOf(envelope.method, claim.target, claim.proof.contentDigest, claim.input.text)
  // Buffer skips what it cannot read, so only a text that comes back the same is accepted.
  const isSpelled = signature.length === 64 && spell(signature) === claim.proof.signature
  if (!isSpelled || !check(key, signature, base)) throw invalid('its signature does not match')
}

/** What a request means. A retry may wait for another time or bring newer credentials, and mean the same. */
export function meaningDigest(body: JsonObject): string {
  const { wait_ms: _wait, credentials: _credentials, ...meaning } = body
  return digestOf(meaning)
}

function invalid(reason: string): Refusal {
  return new Refusal('bad_signature', `the origin proof is not valid: ${reason}`)
}
