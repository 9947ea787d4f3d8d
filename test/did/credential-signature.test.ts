import { ECDH } from 'node:crypto'
import { base58 } from '@scure/base'
import { describe, expect, test } from 'vitest'
import {
  CREDENTIAL_FORMATS,
  type CredentialFormat,
  readCredential,
  signCredential,
  verifyCredentialSignature,
} from '../../did/credential/index.ts'
import { DidDocument, keyDocument, keyOfDid, UnlistedKey } from '../../did/document.ts'
import { toMultibase } from '../../did/encoding.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof, verifyProof } from '../../did/proof.ts'
import { readPublicKey, toMultikey } from '../../did/public-key.ts'
import { Refusal } from '../../did/refusal.ts'
import { documentOf, draftBy, HOUR_MS, SUBJECT } from '../interop/fixtures.ts'
import { outsideIssuer, V1, V2 } from '../support/outside-credentials.ts'
import { vector, vectorTest } from '../support/shared.ts'
import { alterations, IDENTITY_POINT, NOW_MS, party, refusalOf, withoutProof } from './fixtures.ts'

const auditor = await party('auditor', 'web', { unsigned: true })
const forger = await party('forger', 'web')
const BAD = { code: 'bad_signature' }

const issue = (format: CredentialFormat, signer = auditor.signer, changes = {}) =>
  signCredential(draftBy(auditor, changes), format, signer, NOW_MS)
const verify = async (secured: any, document = auditor.document) =>
  verifyCredentialSignature(readCredential(secured), document)
const documentWith = (changes: JsonObject) => new DidDocument(auditor.did, { ...auditor.json, ...changes })

describe.each(CREDENTIAL_FORMATS)('in the format %s', (format) => {
  test('what is signed is read back and verifies', async () => {
    const { id, claims, status } = draftBy(auditor)
    const secured = await issue(format, auditor.signer, { validFromMs: NOW_MS + 999 })
    expect(readCredential(secured)).toEqual({
      format,
      secured,
      digest: expect.any(String),
      id,
      types: ['VerifiableCredential', 'AuditedSupplier'],
      issuer: auditor.did,
      subject: SUBJECT,
      claims,
      validFromMs: NOW_MS,
      validUntilMs: NOW_MS + HOUR_MS,
      issuedAtMs: NOW_MS,
      keyId: auditor.signer.keyId,
      status: status.map((entry) => ({ ...entry, kind: 'BitstringStatusListEntry', size: 1 })),
    })
    await verify(secured)
  })

  test.each([0, Date.UTC(4000, 0)])('the signature holds whatever the time is: %d', async (validFromMs) => {
    await verify(
      await issue(format, auditor.signer, {
        validFromMs,
        validUntilMs: validFromMs + 1000,
        claims: {},
        status: [],
      }),
    )
  })

  test('a claim called __proto__ is only a claim', async () => {
    const claims = JSON.parse('{"__proto__":{"tier":9}}')
    const credential = readCredential(await issue(format, auditor.signer, { claims }))
    expect(JSON.stringify(credential.claims)).toBe('{"__proto__":{"tier":9}}')
    expect(credential.claims.tier).toBeUndefined()
  })

  test("a forgery under the issuer's key id is refused, even just after the forger's own was verified", async () => {
    await verify(await signCredential(draftBy(forger), format, forger.signer, NOW_MS), forger.document)
    const error = await verify(await issue(format, { ...forger.signer, keyId: auditor.signer.keyId })).catch(
      (one) => one,
    )
    expect(error).toMatchObject({
      ...BAD,
      message: expect.stringMatching(/AuditedSupplier.*auditor.*does not match/),
    })
    expect(error).not.toBeInstanceOf(UnlistedKey)
  })

  test("the forger's own key is refused, whichever document is given", async () => {
    const forged = await issue(format, forger.signer)
    await expect(verify(forged)).rejects.toBeInstanceOf(UnlistedKey)
    await expect(verify(forged, forger.document)).rejects.toMatchObject(BAD)
  })

  test('a key that is listed only for authentication is unlisted', async () => {
    const document = documentWith({ assertionMethod: [auditor.root.keyId] })
    await expect(verify(await issue(format), document)).rejects.toBeInstanceOf(UnlistedKey)
  })

  test('the key that is named must be the one that signed', async () => {
    const secured = await issue(format, { ...auditor.root, keyId: auditor.signer.keyId })
    await expect(verify(secured)).rejects.toMatchObject(BAD)
  })

  test('a relative reference in the document is followed', async () => {
    await verify(await issue(format), documentWith({ assertionMethod: ['#key-1'] }))
  })

  test('a key for which anyone can sign is refused', async () => {
    const method = { id: '#key-1', type: 'Multikey', publicKeyMultibase: toMultikey(IDENTITY_POINT) }
    const anyone = { ...auditor.signer, sign: async () => Buffer.concat([IDENTITY_POINT, Buffer.alloc(32)]) }
    await expect(
      verify(await issue(format, anyone), documentWith({ assertionMethod: [method] })),
    ).rejects.toThrow(/weak/)
  })

  test("the signer's refusal comes through as it is", async () => {
    const down = new Refusal('unavailable', 'the HSM is down')
    await expect(issue(format, { ...auditor.signer, sign: () => Promise.reject(down) })).rejects.toBe(down)
  })

  test("a claim cannot replace the subject's id", async () => {
    await expect(issue(format, auditor.signer, { claims: { id: forger.did } })).rejects.toMatchObject({
      code: 'invalid_input',
    })
  })
})

test('a VC 1.1 JWT that would outlast what did-jwt-vc can write is refused', async () => {
  await expect(issue('jwt', auditor.signer, { validUntilMs: Date.UTC(9000, 0) })).rejects.toMatchObject({
    code: 'invalid_input',
  })
})

describe.each(['JWT', 'vc+jwt'])("another's %s", async (typ) => {
  const issuer = await outsideIssuer({ did: 'did:web:outside.example' })
  const body = { type: 'VerifiableCredential', credentialSubject: { id: SUBJECT } }
  const payload =
    typ === 'JWT'
      ? { iss: issuer.did, vc: { '@context': V1, ...body } }
      : { '@context': V2, issuer: issuer.did, ...body }

  test('without a kid is tried with each key under assertionMethod, and no other', async () => {
    const jwt = await issuer.signJwt(payload, { typ })
    const others = [
      { id: '#rsa', type: 'RsaVerificationKey2018' },
      { id: '#old', type: 'Multikey', publicKeyMultibase: forger.rootDid.slice(8) },
    ]
    const listing = (assertionMethod: any[]) =>
      new DidDocument(issuer.did, { ...issuer.document, assertionMethod })
    await verify(jwt, listing([...others, issuer.keyId]))
    await expect(verify(jwt, listing(others))).rejects.toBeInstanceOf(UnlistedKey)
  })

  test('without a kid is tried with the first 32 keys, and with one finds a later key too', async () => {
    const listedAt = (place: number) => {
      const others = Array.from({ length: place - 1 }, (_, at) => ({
        id: `#old-${at}`,
        type: 'Multikey',
        publicKeyMultibase: forger.rootDid.slice(8),
      }))
      return new DidDocument(issuer.did, { ...issuer.document, assertionMethod: [...others, issuer.keyId] })
    }
    const jwt = await issuer.signJwt(payload, { typ })
    await verify(jwt, listedAt(32))
    await expect(verify(jwt, listedAt(33))).rejects.toMatchObject(BAD)
    await verify(await issuer.signJwt(payload, { typ, kid: issuer.keyId }), listedAt(33))
  })

  test('may call its alg Ed25519, and may not claim another curve', async () => {
    await verify(await issuer.signJwt(payload, { typ, alg: 'Ed25519' }), documentOf(issuer))
    const p256 = await outsideIssuer({ did: issuer.did, curve: 'P-256' })
    const jwt = await p256.signJwt(payload, { typ, alg: 'ES256K', kid: p256.keyId })
    await expect(verify(jwt, documentOf(p256))).rejects.toThrow(/alg "ES256K" does not fit its P-256 key/)
  })

  test('is never verified with a key from its header', async () => {
    const thief = await outsideIssuer({ name: 'thief' })
    const jwt = await thief.signJwt(payload, {
      typ,
      jwk: keyOfDid(thief.did).jwk,
      jku: 'https://thief.example/keys',
    })
    await expect(verify(jwt, documentOf(issuer))).rejects.toMatchObject(BAD)
  })
})

describe('a Data Integrity proof', async () => {
  const secured = (await issue('eddsa-jcs-2022')) as any
  const resign = (options: object) =>
    addProof(withoutProof(secured), auditor.signer, NOW_MS, 'multibase', options as JsonObject)

  test('covers every member, but for contexts appended later', async () => {
    const accepted: string[] = []
    for (const [path, altered] of alterations(secured)) {
      await verify(altered).then(
        () => accepted.push(path),
        (error) => expect(error).toBeInstanceOf(Refusal),
      )
    }
    // A proof without a context is hashed with the document's, so nothing that was signed has changed.
    expect(accepted).toEqual(['@context+', 'proof.@context-'])
  })

  test('need not be dated, and may be one of a set', async () => {
    await verify(JSON.parse(JSON.stringify(await resign({ created: undefined }))))
    await verify({ ...secured, proof: [{ ...secured.proof, cryptosuite: 'ecdsa-rdfc-2019' }, secured.proof] })
  })

  test('must be for assertionMethod, in the encoding that W3C gives', async () => {
    await expect(verify(await resign({ proofPurpose: 'authentication' }))).rejects.toMatchObject(BAD)
    await expect(
      verify(await addProof(withoutProof(secured), auditor.signer, NOW_MS, 'base64url')),
    ).rejects.toMatchObject(BAD)
  })

  vectorTest("holds in W3C's vector, whose key is not its issuer's, so the credential is refused", () => {
    const { signed, keyPair } = vector('standards/eddsa-jcs-2022.json')
    const did = `did:key:${keyPair.publicKeyMultibase}`
    const document = new DidDocument(did, keyDocument(did))
    verifyProof(signed, (keyId) => document.key(keyId, 'assertionMethod'))
    expect(refusalOf(() => readCredential(signed))).toMatchObject({
      code: 'credential_invalid',
      message: expect.stringContaining(`"${signed.issuer}" is not a DID`),
    })
  })
})

describe.each([
  ['P-256', 'prime256v1', 'EcdsaSecp256r1VerificationKey2019', 'zDn'],
  ['secp256k1', 'secp256k1', 'EcdsaSecp256k1VerificationKey2019', 'zQ3s'],
] as const)('a %s key', async (curve, openssl, type, start) => {
  const { did } = await outsideIssuer({ curve })
  const prefixed = Buffer.from(base58.decode(did.slice('did:key:z'.length)))
  const point = prefixed.subarray(2)

  test('is the same key in each of its forms', () => {
    const key = keyOfDid(did)
    expect([key.curve, did.startsWith(`did:key:${start}`)]).toEqual([curve, true])
    const forms: JsonObject[] = [
      { publicKeyJwk: key.jwk },
      { publicKeyBase58: base58.encode(point) },
      { publicKeyHex: point.toString('hex') },
      { publicKeyHex: ECDH.convertKey(point, openssl, undefined, 'hex', 'uncompressed') as string },
    ]
    for (const form of forms) expect(readPublicKey({ type, ...form }).fingerprint).toBe(key.fingerprint)
  })

  test('is refused off its curve, or with nothing to say what its curve is', () => {
    const read = (bytes: Uint8Array) =>
      refusalOf(() => readPublicKey({ type: 'Multikey', publicKeyMultibase: toMultibase(bytes) }))
    expect(read(Buffer.from(prefixed).fill(0xff, 3)).message).toBe(`it is not a point on ${curve}`)
    expect(read(point).code).toBe('bad_signature')
  })
})
