import { hash } from 'node:crypto'
import type { DidDocument } from './document.ts'
import type { PublicKey } from './public-key.ts'
import { Refusal } from './refusal.ts'

/** One signature's entry in a `Signature-Input` (RFC 9421). */
export interface SignatureInput {
  /** All that follows the label. It is signed as it was sent, so unknown parameters stay covered. */
  text: string
  components: string[]
  created: number
  expires: number | undefined
  nonce: string | undefined
  keyId: string
  algorithm?: string | undefined
}

export interface TimeWindow {
  maxAgeMs: number
  maxAheadMs: number
}

const MAX_INPUT_LENGTH = 2048
const COMPONENTS = /^sig1=\(((?:"[@a-z0-9-]+"(?!") ?)*)\)/
const PARAMETER =
  /;([a-z*][a-z0-9_.*-]*)(?:=(?:"((?:[ !#-[\]-~]|\\["\\])*)"|(\d{1,15})|[A-Za-z?:*-][!#-+\--:<-~]*))?/y

const unescaped = (text: string | undefined): string | undefined =>
  text?.includes('\\') ? text.replace(/\\(.)/g, '$1') : text

// What every node and SDK writes on an envelope. One match reads it several times as fast as the loop below.
const USUAL =
  /^sig1=(\("@method" "@target-uri" "content-digest"\);created=(\d{1,15});expires=(\d{1,15});nonce="([\w-]*)";keyid="([!#-[\]-~]*)")$/

export function parseSignatureInput(header: string): SignatureInput {
  if (header.length > MAX_INPUT_LENGTH) throw malformed(`it has more than ${MAX_INPUT_LENGTH} characters`)
  const usual = USUAL.exec(header)
  if (usual === null) return parseAny(header)
  return {
    text: usual[1] as string,
    components: ['@method', '@target-uri', 'content-digest'],
    created: Number(usual[2]),
    expires: Number(usual[3]),
    nonce: usual[4],
    keyId: usual[5] as string,
    algorithm: undefined,
  }
}

function parseAny(header: string): SignatureInput {
  const start = COMPONENTS.exec(header)
  if (start === null) throw malformed('it does not begin with sig1=(…)')
  const values = new Map<string, string | number | undefined>()
  for (PARAMETER.lastIndex = start[0].length; PARAMETER.lastIndex < header.length; ) {
    const [, name, text, integer] = PARAMETER.exec(header) ?? []
    if (name === undefined || values.has(name)) throw malformed('a parameter is unreadable or repeated')
    values.set(name, integer === undefined ? unescaped(text) : Number(integer))
  }
  const [created, expires, nonce, keyId] = ['created', 'expires', 'nonce', 'keyid'].map((name) =>
    values.get(name),
  )
  if (typeof created !== 'number' || typeof keyId !== 'string') throw malformed('it lacks created or keyid')
  if (values.has('expires') && typeof expires !== 'number') throw malformed('expires is not a whole number')
  return {
    text: header.slice('sig1='.length),
    components: start[1]?.match(/[^" ]+/g) ?? [],
    created,
    expires: expires as number | undefined,
    nonce: typeof nonce === 'string' ? nonce : undefined,
    keyId,
    algorithm: values.get('alg')?.toString(),
  }
}

const ALGORITHMS: Record<string, PublicKey['curve'] | null> = {
  ed25519: 'Ed25519',
  'ecdsa-p256-sha256': 'P-256',
  'ecdsa-p384-sha384': null,
  'rsa-pss-sha512': null,
  'rsa-v1_5-sha256': null,
  'hmac-sha256': null,
}

/** The key decides the algorithm, and by RFC 9421 3.2 a signature that names another fails. secp256k1 has no registered name. */
export function signingKeyOf(
  sender: DidDocument,
  { keyId, algorithm = '' }: Pick<SignatureInput, 'keyId' | 'algorithm'>,
): PublicKey {
  const key = sender.key(keyId, 'authentication')
  if (Object.hasOwn(ALGORITHMS, algorithm) && ALGORITHMS[algorithm] !== key.curve)
    throw malformed(`its alg is ${algorithm}, and its key is of ${key.curve}`)
  return key
}

/** The signed bytes: each component with its value, in order, and then the input itself. */
export function signatureBase(components: [name: string, value: string][], inputText: string): Buffer {
  let base = ''
  for (const [name, value] of components) base += `"${name}": ${value}\n`
  return Buffer.from(`${base}"@signature-params": ${inputText}`)
}

/** A `Content-Digest` (RFC 9530). */
export function contentDigest(content: string): string {
  return `sha-256=:${hash('sha256', content, 'base64')}:`
}

export function checkTime(
  { created, expires }: Pick<SignatureInput, 'created' | 'expires'>,
  nowMs: number,
  window: TimeWindow,
): void {
  const ageMs = (Math.floor(nowMs / 1000) - created) * 1000
  let fault: string | undefined
  if (-ageMs > window.maxAheadMs) fault = `is dated ${-ageMs / 1000} s ahead (limits.clockAhead)`
  else if (ageMs > window.maxAgeMs) fault = `is ${ageMs / 1000} s old (limits.proofAge)`
  else if (expires !== undefined && (expires < created || expires < Math.floor(nowMs / 1000)))
    fault = 'has expired'
  if (fault !== undefined) {
    throw new Refusal('clock_skew', `the signature ${fault}; check both clocks, and sign it afresh`)
  }
}

function malformed(reason: string): Refusal {
  return new Refusal('bad_signature', `the signature input is malformed: ${reason}`)
}
