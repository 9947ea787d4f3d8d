import { generateKeyPairSync, sign } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { fromBase64url, fromMultibase, toBase64url, toMultibase } from '../../did/encoding.ts'
import { type JsonObject, parseJson } from '../../did/json.ts'
import { addProof, signingInput } from '../../did/proof.ts'
import { ed25519Fingerprint, readPublicKey, toMultikey } from '../../did/public-key.ts'
import { type Signer, seedSigner } from '../../did/signer.ts'
import { alterations, IDENTITY_POINT, keyNamed, NOW_MS, party, refusalOf, withoutProof } from './fixtures.ts'

const alice = await party('alice')
const mallory = await party('mallory')
const WEB = 'did:web:a.example'
const key = keyNamed('one key')

function documentWith(method: JsonObject) {
  return new DidDocument(WEB, {
    id: WEB,
    verificationMethod: [{ id: '#k', ...method }],
    assertionMethod: ['#k'],
  })
}

/** A correctly signed proof whose options are chosen freely. */
async function proofWith(unsigned: JsonObject, signer: Signer, changes: JsonObject = {}) {
  const { proofValue: _, ...usual } = (await addProof(unsigned, signer, NOW_MS, 'base64url')).proof
  const options = { ...usual, ...changes }
  const proofValue = toMultibase(await signer.sign(signingInput(options, unsigned)))
  return { ...unsigned, proof: { ...options, proofValue } }
}

describe('a signed object with an unknown field, false, [] and é, its keys reordered', async () => {
  const unsigned = { type: 'Note', x_unknown: { n: null, off: false }, none: [], text: 'é' }
  const signed = await addProof(unsigned, alice.signer, NOW_MS)

  test('verifies', () => {
    const reversed = JSON.stringify(signed, (_, value) =>
      value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value,
    )

    expect(reversed).not.toBe(JSON.stringify(signed))
    expect(() =>
      alice.document.verify(parseJson(reversed.replace('é', '\\u00e9')) as JsonObject, 'it'),
    ).not.toThrow()
  })

  test('with any field changed, fails', () => {
    const smuggled = parseJson(JSON.stringify(signed).replace('{', '{"__proto__":{},'))
    const others: [string, unknown][] = [
      ['decomposed', { ...signed, text: 'e\u0301' }],
      ['__proto__', smuggled],
    ]
    for (const [path, altered] of [...alterations(signed), ...others]) {
      expect(refusalOf(() => alice.document.verify(altered, 'it')).code, path).toBe('bad_signature')
    }
  })
})

describe('one Ed25519 key as Multikey, JWK, and the 2018 and 2020 types', async () => {
  const signed = await addProof({ text: 'hello' }, seedSigner(key.seed, `${WEB}#k`), NOW_MS)
  const publicKeyJwk = { kty: 'OKP', crv: 'Ed25519', x: toBase64url(key.publicKey) }
  const bare = toMultibase(key.publicKey)

  test.each<JsonObject>([
    { type: 'Multikey', publicKeyMultibase: key.multikey },
    { type: 'JsonWebKey', publicKeyJwk },
    { type: 'JsonWebKey2020', publicKeyJwk },
    { type: 'Ed25519VerificationKey2018', publicKeyBase58: bare.slice(1) },
    { type: 'Ed25519VerificationKey2018', publicKeyJwk },
    { type: 'Ed25519VerificationKey2020', publicKeyMultibase: key.multikey },
    { type: 'Ed25519VerificationKey2020', publicKeyMultibase: bare },
  ])('verifies as $type (%#)', (method) => {
    expect(() => documentWith(method).verify(signed, 'it')).not.toThrow()
    expect(readPublicKey(method).fingerprint).toBe(key.fingerprint)
  })

  test.each(['FutureKey2030', 'X25519KeyAgreementKey2019'])(
    'the unknown type %s is named in the error',
    (type) => {
      const document = documentWith({ type, publicKeyMultibase: key.multikey })

      expect(refusalOf(() => document.verify(signed, 'it')).message).toContain(type)
    },
  )

  test.each<[string, JsonObject]>([
    ['a Multikey without its prefix', { publicKeyMultibase: bare }],
    ['an X25519 Multikey', { publicKeyMultibase: toMultibase(Buffer.from([0xec, 1, ...key.publicKey])) }],
    ['an X25519 JWK', { publicKeyJwk: { ...publicKeyJwk, crv: 'X25519' } }],
    ['a padded JWK', { publicKeyJwk: { ...publicKeyJwk, x: `${publicKeyJwk.x}=` } }],
    [
      'a point off its curve',
      { publicKeyJwk: { kty: 'EC', crv: 'P-256', x: publicKeyJwk.x, y: publicKeyJwk.x } },
    ],
    ['a megabyte of base58', { publicKeyMultibase: 'z'.repeat(2 ** 20) }],
    ['a method without a key', {}],
  ])('%s is refused', (_, method) => {
    expect(refusalOf(() => readPublicKey({ type: 'Multikey', ...method })).code).toBe('bad_signature')
  })
})

test("a document whose key is the curve's identity point is refused", async () => {
  const did = `did:wba:a.example:u:e1_${ed25519Fingerprint(IDENTITY_POINT)}`
  const method = { type: 'Multikey', publicKeyMultibase: toMultikey(IDENTITY_POINT) }
  // R = identity and S = 0 satisfy the equation for every message under this key.
  const anyone = { keyId: `${did}#k`, sign: async () => Buffer.concat([IDENTITY_POINT, Buffer.alloc(32)]) }
  const json = await addProof({ id: did, assertionMethod: [{ id: '#k', ...method }] }, anyone, NOW_MS)

  expect(refusalOf(() => new DidDocument(did, json)).message).toContain('weak Ed25519 point')
  expect(refusalOf(() => documentWith(method).key(`${WEB}#k`, 'assertionMethod')).message).toContain('weak')
})

describe('proof forms', async () => {
  const unsigned = withoutProof(alice.json)
  const formB = await addProof(unsigned, alice.root, NOW_MS)
  const { '@context': copied, ...implied } = formB.proof

  test('form A is written as base64url, and form B as multibase with the context copied', () => {
    expect(alice.json.proof).toMatchObject({ proofValue: expect.stringMatching(/^[\w-]{86}$/) })
    expect(alice.json.proof).not.toHaveProperty('@context')
    expect(fromMultibase(formB.proof.proofValue)).toHaveLength(64)
    expect(copied).toEqual(unsigned['@context'])
  })

  test.each([
    ['A', alice.json],
    ['B', formB],
    ['B with its context implied', { ...formB, proof: implied }],
    ['C', await proofWith(unsigned, alice.root)],
  ])('a document in form %s verifies, and fails with any member changed', (_, json) => {
    expect(new DidDocument(alice.did, json)).toMatchObject({ selfCertified: true, signedAtMs: NOW_MS })
    for (const [path, altered] of alterations(json)) {
      // Without its copy of the context, a form B proof is the other spelling of the same proof.
      if (path === 'proof.@context-') continue
      expect(refusalOf(() => new DidDocument(alice.did, altered)).code, path).toBe('did_unresolvable')
    }
  })

  test('a form A value that happens to start with z verifies', async () => {
    let json: any
    for (let second = 0; !json?.proof.proofValue.startsWith('z'); second++) {
      json = await addProof(unsigned, alice.root, NOW_MS + second * 1000, 'base64url')
    }
    expect(new DidDocument(alice.did, json).selfCertified).toBe(true)
  })

  test('form A is not accepted on an object', async () => {
    const signed = await addProof({ a: 1 }, alice.signer, NOW_MS, 'base64url')

    expect(refusalOf(() => alice.document.verify(signed, 'it')).code).toBe('bad_signature')
  })

  test.each<JsonObject>([
    { type: 'Ed25519Signature2020' },
    { proofPurpose: 'authentication' },
    { cryptosuite: 'didwba-jcs-ecdsa-secp256k1-2025' },
    { created: 'yesterday' },
    { verificationMethod: '#key-1' },
  ])('a correctly signed object proof with %j is refused', async (changes) => {
    const signed = await proofWith({ a: 1 }, alice.signer, changes)

    expect(refusalOf(() => alice.document.verify(signed, 'it')).code).toBe('bad_signature')
  })

  test('base64url has one spelling', () => {
    expect(fromBase64url('_w')).toEqual(Buffer.from([255]))
    for (const text of ['_x', '/w', '_w==', '_ w', 7]) expect(fromBase64url(text)).toBeUndefined()
  })
})

describe('a document', () => {
  test('of an e1 DID is refused unless the fingerprinted key signed it', async () => {
    const unsigned = withoutProof(alice.json)
    const forged = JSON.parse(JSON.stringify(withoutProof(mallory.json)).replaceAll(mallory.did, alice.did))
    for (const json of [
      unsigned,
      await addProof(unsigned, alice.signer, NOW_MS),
      await addProof(forged, { ...mallory.root, keyId: alice.root.keyId }, NOW_MS),
      await addProof({ ...unsigned, assertionMethod: [alice.signer.keyId] }, alice.root, NOW_MS),
    ]) {
      expect(refusalOf(() => new DidDocument(alice.did, json)).code).toBe('did_unresolvable')
    }
  })

  test('of a k1 DID needs the fingerprint to be of a secp256k1 key', () => {
    const did = `did:wba:a.example:u:k1_${key.fingerprint}`
    const json = {
      id: did,
      authentication: [{ id: '#k', type: 'Multikey', publicKeyMultibase: key.multikey }],
    }

    expect(refusalOf(() => new DidDocument(did, json)).code).toBe('did_unresolvable')
  })

  test('of a k1 DID needs that key among its first 32', () => {
    const { publicKey } = generateKeyPairSync('ec', { namedCurve: 'secp256k1' })
    const method = {
      id: '#k',
      type: 'JsonWebKey2020',
      publicKeyJwk: publicKey.export({ format: 'jwk' }) as JsonObject,
    }
    const did = `did:wba:a.example:u:k1_${readPublicKey(method).fingerprint}`
    const listedAt = (place: number) =>
      new DidDocument(did, { id: did, authentication: [...Array(place - 1).fill('#other'), method] })

    expect(listedAt(32).did).toBe(did)
    expect(refusalOf(() => listedAt(33)).code).toBe('did_unresolvable')
  })

  test('of a did:web is never self-certified, and has a signer only while its proof holds', async () => {
    const { did, json, document } = await party('alice', 'web')

    expect(document).toMatchObject({ selfCertified: false, signedBy: keyNamed('alice root').fingerprint })
    expect(new DidDocument(did, { ...json, service: [] }).signedBy).toBeUndefined()
  })

  test('of a did:key is self-certified only as the DID spells it', () => {
    const swapped = JSON.parse(JSON.stringify(keyDocument(key.did)))
    swapped.verificationMethod[0].publicKeyMultibase = keyNamed('other').multikey

    expect(new DidDocument(key.did, keyDocument(key.did)).selfCertified).toBe(true)
    expect(new DidDocument(key.did, swapped).selfCertified).toBe(false)
  })

  test('gives a key only for its purpose and under its own DID, and skips what it cannot read', () => {
    const method = { type: 'Multikey', publicKeyMultibase: key.multikey }
    const document = new DidDocument(WEB, {
      id: WEB,
      verificationMethod: [null, { id: '#odd', type: 'Odd' }, { id: '#unlisted', ...method }],
      authentication: [7, '#odd', '#missing', { id: '#own', ...method }, { id: alice.root.keyId, ...method }],
      service: [
        null,
        { type: 'A', serviceEndpoint: {} },
        { type: 'A', serviceEndpoint: 'https://a.example/a' },
      ],
    })

    expect(document.key(`${WEB}#own`, 'authentication').fingerprint).toBe(key.fingerprint)
    expect(refusalOf(() => document.key(`${WEB}#own`, 'assertionMethod')).code).toBe('bad_signature')
    for (const keyId of [`${WEB}#unlisted`, `${WEB}#missing`, `${WEB}#odd`, alice.root.keyId]) {
      expect(refusalOf(() => document.key(keyId, 'authentication')).code, keyId).toBe('bad_signature')
    }
    expect([document.service('A'), document.service('B')]).toEqual(['https://a.example/a', undefined])
  })
})

test.each(['P-256', 'secp256k1'])('a %s key verifies r‖s and not DER', (namedCurve) => {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve })
  const read = readPublicKey({
    type: 'JsonWebKey2020',
    publicKeyJwk: publicKey.export({ format: 'jwk' }) as JsonObject,
  })
  const message = Buffer.from('hello')
  const signature = sign('sha256', message, { key: privateKey, dsaEncoding: 'ieee-p1363' })

  expect(read.verify(signature, message)).toBe(true)
  expect(read.verify(signature, Buffer.from('other'))).toBe(false)
  expect(read.verify(sign('sha256', message, privateKey), message)).toBe(false)
})
