import { describe, expect, test } from 'vitest'
import { DidDocument } from '../../did/document.ts'
import { canonicalize, type JsonObject, parseJson } from '../../did/json.ts'
import { checkTime } from '../../did/message-signature.ts'
import { seedSigner } from '../../did/signer.ts'
import { type Envelope, frame, readEnvelope, requestId } from '../../protocol/envelope.ts'
import { toRpcError } from '../../protocol/errors.ts'
import {
  checkContent,
  meaningDigest,
  readOriginClaim,
  signOrigin,
  verifyOrigin,
} from '../../protocol/origin-proof.ts'
import { alterations, onEachBackend, party, refusalOf } from '../did/fixtures.ts'
import { vector, vectorTest } from '../support/shared.ts'

const alice = await party('alice')
const mallory = await party('mallory')
const TIMES = { created: 1788220800, expires: 1788220860, nonce: 'n-1' }
const meta = {
  profile: 'anp.direct.base.v1',
  security_profile: 'transport-protected',
  sender_did: alice.did,
  target: { kind: 'agent', did: 'did:web:bob.example' },
  operation_id: 'op-1',
}
const envelope: Envelope = { method: 'direct.send', meta, body: { text: 'hello' } }
const auth = await signOrigin(envelope, alice.signer, TIMES)
const request = frame({ ...envelope, auth }, 'r-1')

const withParams = (changes: object) => ({
  ...request,
  params: { ...(request.params as object), ...changes },
})
const withMeta = (changes: object) => withParams({ meta: { ...meta, ...changes } })

function authenticate(json: JsonObject, sender: DidDocument) {
  const read = readEnvelope(json)
  const claim = readOriginClaim(read)
  checkContent(read, claim)
  verifyOrigin(read, claim, sender)
  return claim
}

describe('readEnvelope', () => {
  test('reads what frame wrote, with or without a proof', () => {
    expect(readEnvelope(request)).toEqual({ ...envelope, auth })
    expect(readEnvelope(frame(envelope, 'r-2'))).toEqual(envelope)
  })

  test('keeps private and deprecated meta fields, since they were signed', () => {
    const extra = { x_trace: { a: 1 }, anp_version: '1.0', created_at: '2026-09-01T00:00:00Z' }

    expect(readEnvelope(withMeta(extra)).meta).toEqual({ ...meta, ...extra })
  })

  test.each<[string, unknown, number]>([
    ['a batch', [request], 1004],
    ['an empty batch', [], 1004],
    ['null', null, -32600],
    ['JSON-RPC 1.0', { ...request, jsonrpc: '1.0' }, -32600],
    ['no method', { ...request, method: undefined }, -32600],
    ['a notification', { ...request, id: undefined }, 1000],
    ['a numeric id', { ...request, id: 1 }, 1000],
    ['an empty id', { ...request, id: '' }, 1000],
    ['a long id', { ...request, id: 'i'.repeat(257) }, 1000],
    ['positional params', { ...request, params: [] }, 1003],
    ['an unknown param', withParams({ extra: 1 }), 1003],
    ['no body', withParams({ body: undefined }), 1003],
    ['a list as body', withParams({ body: [] }), 1003],
    ['no profile', withMeta({ profile: undefined }), 1003],
    ['no security profile', withMeta({ security_profile: undefined }), 1003],
    ['an unknown meta field', withMeta({ trace: 1 }), 1003],
    ['a meta field named constructor', withMeta({ constructor: 1 }), 1003],
    ['a sender that is no DID', withMeta({ sender_did: 'alice' }), 1003],
    ['a target without a kind', withMeta({ target: { did: alice.did } }), 1003],
    ['a target with more', withMeta({ target: { ...meta.target, x_a: 1 } }), 1003],
    ['a date that is none', withMeta({ created_at: 'today' }), 1003],
    ['an unknown auth field', withParams({ auth: { ...auth, x_a: 1 } }), 1003],
    ['another auth scheme', withParams({ auth: { ...auth, scheme: 'bearer' } }), 1003],
    ['an empty proof', withParams({ auth: { ...auth, origin_proof: {} } }), 1003],
    ['another security profile', withMeta({ security_profile: 'direct-e2ee' }), 1002],
  ])('answers %s with its ANP number', (_, json, number) => {
    expect(toRpcError(refusalOf(() => readEnvelope(parseJson(JSON.stringify(json))))).code).toBe(number)
  })

  test('an unusable id is answered under null', () => {
    expect([request, { id: 1 }, [request], null].map(requestId)).toEqual(['r-1', null, null, null])
  })
})

describe('the origin proof', () => {
  onEachBackend(() => {
    vectorTest('the origin-proof vector is reproduced and verified', async () => {
      const { request: json, canonical, signatureBase } = vector('anp/origin-proof.json')
      const { document, testPrivateKeyHex } = vector('anp/did-e1.json')
      const signer = seedSigner(Buffer.from(testPrivateKeyHex, 'hex'), `${document.id}#key-1`)
      const signed: string[] = []
      const sign = (base: Uint8Array) => {
        signed.push(Buffer.from(base).toString())
        return signer.sign(base)
      }
      const { auth: _, ...unsigned } = readEnvelope(json)
      const made = await signOrigin(unsigned, { keyId: signer.keyId, sign }, TIMES)
      const { input } = authenticate(json, new DidDocument(document.id, document))

      expect(canonicalize(unsigned)).toBe(canonical)
      expect(signed).toEqual([signatureBase])
      expect(frame({ ...unsigned, auth: made }, json.id)).toEqual(json)
      expect(() => checkTime(input, TIMES.created * 1000, { maxAgeMs: 0, maxAheadMs: 0 })).not.toThrow()
    })
  })

  test('covers everything but the JSON-RPC framing', () => {
    expect(authenticate(request, alice.document)).toMatchObject({ sender: alice.did, nonce: 'n-1' })
    for (const [path, altered] of alterations(request)) {
      const run = () => authenticate(altered, alice.document)
      if (path === 'id' || path === '+') expect(run).not.toThrow()
      else expect(refusalOf(run).retryable, path).toBe(false)
    }
  })

  test('does not hold for another body with its own digest', async () => {
    const other = { ...envelope, body: { text: 'bye' } }
    const { contentDigest } = (await signOrigin(other, mallory.signer, TIMES)).origin_proof
    const json = frame(
      { ...other, auth: { ...auth, origin_proof: { ...auth.origin_proof, contentDigest } } },
      'r',
    )

    expect(refusalOf(() => authenticate(json, alice.document)).message).toContain('signature does not match')
  })

  test.each([
    ['another label', /^sig1/, 'sig2'],
    ['no padding', '==:', ':'],
    ['a space inside', '=:', '=: '],
    ['another end', /:$/, ';'],
    ['spare bits set', /[AQgw](?===:$)/, (last: string) => String.fromCharCode(last.charCodeAt(0) + 1)],
  ])('is refused when its signature is spelled with %s', (_, from, to) => {
    const signature = auth.origin_proof.signature.replace(from, to as string)
    const json = withParams({ auth: { ...auth, origin_proof: { ...auth.origin_proof, signature } } })

    expect(refusalOf(() => authenticate(json, alice.document)).message).toContain('signature does not match')
  })

  test("is refused when made with another DID's key", async () => {
    const json = frame({ ...envelope, auth: await signOrigin(envelope, mallory.signer, TIMES) }, 'r')

    expect(refusalOf(() => authenticate(json, mallory.document)).message).toContain('meta.sender_did')
  })

  test('may name the algorithm of its key, and no other', async () => {
    // The key's id is the last parameter, so this adds one.
    const naming = async (alg: string) => {
      const signer = {
        keyId: `${alice.signer.keyId}";alg="${alg}`,
        sign: (bytes: Uint8Array) => alice.signer.sign(bytes),
      }
      return frame({ ...envelope, auth: await signOrigin(envelope, signer, TIMES) }, 'r-1')
    }
    const [fitting, other] = [await naming('ed25519'), await naming('hmac-sha256')]
    authenticate(fitting, alice.document)
    expect(() => authenticate(other, alice.document)).toThrow('its alg is hmac-sha256')
  })

  test('needs a key under authentication', async () => {
    const { did, json, signer } = await party('alice', 'web', { unsigned: true })
    const own = { ...envelope, meta: { ...meta, sender_did: did } }
    const signed = frame({ ...own, auth: await signOrigin(own, signer, TIMES) }, 'r')
    const document = new DidDocument(did, { ...json, authentication: [] })

    expect(refusalOf(() => authenticate(signed, document)).message).toContain('under authentication')
  })

  test.each([
    [';nonce="n-1"', '', 'no nonce'],
    ['"n-1"', '""', 'no nonce'],
    ['#', 'x#', 'meta.sender_did'],
    [' "content-digest"', '', 'exactly'],
    ['"content-digest"', '"content-digest" "date"', 'exactly'],
  ])('is refused before any look-up with %s replaced by %j', (from, to, reason) => {
    const signatureInput = auth.origin_proof.signatureInput.replace(from, to)
    const altered = { ...envelope, auth: { ...auth, origin_proof: { ...auth.origin_proof, signatureInput } } }

    expect(refusalOf(() => readOriginClaim(altered)).message).toContain(reason)
  })

  test('is asked for where there is none', () => {
    expect(refusalOf(() => readOriginClaim(envelope)).code).toBe('unauthorized')
  })
})

test('a retry means the same whatever its wait_ms and credentials, and only then', () => {
  const digest = meaningDigest({ input: { a: 1 } })

  expect(meaningDigest({ wait_ms: '5', credentials: ['c'], input: { a: 1 } })).toBe(digest)
  expect(meaningDigest({ input: { a: 1, wait_ms: '5' } })).not.toBe(digest)
  expect(meaningDigest(parseJson('{"input":{"a":1},"__proto__":1}') as JsonObject)).not.toBe(digest)
})
