// ANP's authentication of a plain HTTP request: RFC 9421 over RFC 9530's digest, and the header that came before it.
import { hash } from 'node:crypto'
import { isDid } from './did.ts'
import { hashText } from './digest.ts'
import type { DidDocument } from './document.ts'
import { canonicalize } from './json.ts'
import {
  contentDigest,
  parseSignatureInput,
  type SignatureInput,
  signatureBase,
  signingKeyOf,
} from './message-signature.ts'
import { quote, Refusal } from './refusal.ts'
import type { Signer } from './signer.ts'
import { parseTime } from './time.ts'

export interface HttpRequest {
  method: string
  url: string
  headers: { get(name: string): string | null }
  body: Uint8Array
}

/** What a request says of its sender. None of it is proven until `verifyHttpClaim` returns. */
export interface HttpClaim {
  sender: string
  input: Pick<SignatureInput, 'created' | 'expires' | 'keyId' | 'algorithm'>
  nonce: string
  signed: Uint8Array
  signature: Uint8Array
}

const LABEL = /^([a-z*][a-z0-9_.*-]*)=/
const DIGESTS = { 'sha-256': 'sha256', 'sha-512': 'sha512' }

const invalid = (reason: string): Refusal =>
  new Refusal('bad_signature', `the signature is not valid: ${reason}`)

/** The byte sequence under one name of a dictionary (RFC 8941). */
function bytesIn(header: string | null, name: string): Buffer | undefined {
  const member = header?.split(',').find((one) => one.trim().startsWith(`${name}=`))
  const [, base64] = /^[^=]+=:([A-Za-z0-9+/]+={0,2}):$/.exec(member?.trim() ?? '') ?? []
  return base64 === undefined ? undefined : Buffer.from(base64, 'base64')
}

function componentOf(name: string, { method, url, headers }: Omit<HttpRequest, 'body'>): string {
  const { host, protocol, pathname, search } = new URL(url)
  const derived = new Map([
    ['@method', method.toUpperCase()],
    ['@target-uri', url],
    ['@authority', host],
    ['@scheme', protocol.slice(0, -1)],
    ['@path', pathname],
    ['@query', search || '?'],
  ])
  const value = name.startsWith('@') ? derived.get(name) : name.includes('@') ? null : headers.get(name)
  if (typeof value === 'string') return value
  throw invalid(`it covers ${quote(name)}, which the request lacks`)
}

function senderOf(keyId: string): string {
  const [did, fragment] = keyId.split('#')
  if (isDid(did) && fragment) return did
  throw invalid('its key is not named by a DID URL')
}

function checkDigest({ headers, body }: HttpRequest): void {
  const matches = Object.entries(DIGESTS).flatMap(
    ([name, algorithm]) =>
      bytesIn(headers.get('content-digest'), name)?.equals(hash(algorithm, body, 'buffer')) ?? [],
  )
  if (matches.length === 0 || matches.includes(false)) throw invalid('Content-Digest is not that of the body')
}

/** Needs no key, so a changed request is refused before it can cost a look-up. */
export function readHttpClaim(request: HttpRequest): HttpClaim {
  const header = request.headers.get('signature-input') ?? ''
  const [, label = ''] = LABEL.exec(header) ?? []
  const input = parseSignatureInput(header.replace(LABEL, 'sig1='))
  const { components } = input
  // Otherwise a body could be added to a request that was signed without one.
  const needed = ['@method', '@target-uri', ...(request.body.length > 0 ? ['content-digest'] : [])]
  const missing = needed.find((name) => !components.includes(name))
  if (missing !== undefined) throw invalid(`it does not cover ${missing}`)
  if (new Set(components).size < components.length) throw invalid('it covers a component twice')
  if (components.includes('content-digest')) checkDigest(request)
  const signature = bytesIn(request.headers.get('signature'), label)
  if (signature === undefined) throw invalid(`the Signature header has no ${label}`)
  const signed = signatureBase(
    components.map((name) => [name, componentOf(name, request)]),
    input.text,
  )
  // A nonce is optional. What was signed stands in for it, since an ECDSA signature has two spellings.
  const nonce = input.nonce || hashText(signed.toString())
  return { sender: senderOf(input.keyId), input, nonce, signed, signature }
}

/** `Authorization: DIDWba …`, which binds no method, path or body. `hostname` is the receiver's. */
export function readLegacyClaim(header: string, hostname: string): HttpClaim {
  const members = new Map(
    [...header.slice(0, 4096).matchAll(/(?:^|[ ,])(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]),
  )
  const [did, nonce, timestamp, method, signature] = [
    'did',
    'nonce',
    'timestamp',
    'verification_method',
    'signature',
  ].map((name) => members.get(name))
  const createdMs = parseTime(timestamp)
  if (!did || !nonce || !method || !signature || createdMs === undefined)
    throw invalid('the DIDWba header lacks its did, nonce, timestamp, verification_method or signature')
  const audience = Number(members.get('v') ?? '1.1') < 1.1 ? 'service' : 'aud'
  const keyId = `${did}#${method}`
  return {
    sender: senderOf(keyId),
    input: { created: Math.floor(createdMs / 1000), expires: undefined, keyId },
    nonce,
    signed: hash('sha256', canonicalize({ [audience]: hostname, did, nonce, timestamp }), 'buffer'),
    signature: Buffer.from(signature, 'base64url'),
  }
}

export function verifyHttpClaim({ input, signature, signed }: HttpClaim, sender: DidDocument): void {
  if (!signingKeyOf(sender, input).verify(signature, signed))
    throw invalid(
      "it does not match the request, taken as one for the URL that this node's description gives",
    )
}

/** The headers that sign a request. Times are Unix seconds. The Python SDK reads the parameters in this order only. */
export async function signHttp(
  { method, url, body }: { method: string; url: string; body?: string | undefined },
  signer: Signer,
  { created, expires, nonce }: { created: number; expires: number; nonce: string },
): Promise<Record<string, string>> {
  const digest: Record<string, string> = body ? { 'content-digest': contentDigest(body) } : {}
  const names = ['@method', '@target-uri', '@authority', ...Object.keys(digest)]
  const covered = names.map((name) => `"${name}"`).join(' ')
  const input = `(${covered});created=${created};expires=${expires};nonce="${nonce}";keyid="${signer.keyId}"`
  const request = { method, url, headers: new Headers(digest) }
  const base = signatureBase(
    names.map((name) => [name, componentOf(name, request)]),
    input,
  )
  const signature = Buffer.from(await signer.sign(base)).toString('base64')
  return { ...digest, 'signature-input': `sig1=${input}`, signature: `sig1=:${signature}:` }
}
