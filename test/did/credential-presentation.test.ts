import { describe, expect, test } from 'vitest'
import {
  CREDENTIAL_FORMATS,
  type CredentialFormat,
  checkValidity,
  isPresentation,
  type PresentationDraft,
  readCredential,
  readPresentation,
  signCredential,
  signPresentation,
  verifyCredentialSignature,
  verifyPresentationSignature,
} from '../../did/credential/index.ts'
import { DidDocument, UnlistedKey } from '../../did/document.ts'
import { addProof } from '../../did/proof.ts'
import { BINDING, draftBy } from '../interop/fixtures.ts'
import { outsideIssuer, V1, V2 } from '../support/outside-credentials.ts'
import { NOW_MS, party, refusalOf } from './fixtures.ts'

const auditor = await party('auditor')
const holder = await party('supplier', 'web', { unsigned: true })
const thief = await party('thief', 'web')
const END_MS = NOW_MS + 60_000
const WITH_HINT = { code: 'invalid_input', hint: expect.any(String) }

const issue = (format: CredentialFormat, changes = {}, signer = auditor.signer) =>
  signCredential(draftBy(auditor, changes), format, signer, NOW_MS)
const present = (
  format: CredentialFormat,
  changes: Partial<PresentationDraft> = {},
  signer = holder.signer,
) =>
  signPresentation(
    { ...BINDING, holder: holder.did, credentials: [], validUntilMs: END_MS, ...changes },
    format,
    signer,
    NOW_MS,
  )
const verify = async (secured: any, document = holder.document) =>
  verifyPresentationSignature(readPresentation(secured), document)

describe.each(CREDENTIAL_FORMATS)('in the format %s', (format) => {
  test('what is presented is read back and verifies', async () => {
    const credentials = await Promise.all(
      (format === 'jwt' ? [format] : CREDENTIAL_FORMATS).map((one) => issue(one)),
    )
    const secured = await present(format, { credentials })
    const presentation = readPresentation(secured)
    expect(presentation).toMatchObject({
      format,
      holder: holder.did,
      audiences: [BINDING.audience],
      nonce: BINDING.nonce,
      validUntilMs: END_MS,
    })
    expect(presentation.credentials.map((one) => readCredential(one).secured)).toEqual(credentials)
    expect(presentation.credentials.some((one) => typeof one === 'string')).toBe(format === 'jwt')
    await verify(secured)
  })

  test('a presentation and a credential are never taken for each other', async () => {
    const [presentation, credential] = [await present(format), await issue(format)]
    expect([isPresentation(presentation), isPresentation(credential)]).toEqual([true, false])
    expect(refusalOf(() => readCredential(presentation)).code).toBe('credential_invalid')
    expect(refusalOf(() => readPresentation(credential)).code).toBe('credential_invalid')
  })

  test('a missing audience is read as none, so it matches no verifier', async () => {
    expect(readPresentation(await present(format, { audience: undefined })).audiences).toEqual([])
  })

  test("the key must be the holder's, under authentication", async () => {
    const assertsOnly = new DidDocument(holder.did, { ...holder.json, authentication: [] })
    await expect(verify(await present(format), assertsOnly)).rejects.toBeInstanceOf(UnlistedKey)
    const forged = await present(format, {}, { ...thief.signer, keyId: holder.signer.keyId })
    await expect(verify(forged)).rejects.toMatchObject({ code: 'bad_signature' })
    await expect(verify(await present(format, {}, thief.signer), thief.document)).rejects.toMatchObject({
      code: 'bad_signature',
    })
  })

  test('its signature vouches for none of its credentials, and their own checks name the bad one', async () => {
    const credentials = [
      await issue(format),
      await issue(format, { id: 'urn:x:expired', validUntilMs: NOW_MS - 1000 }),
      await issue(format, { id: 'urn:x:forged' }, { ...thief.signer, keyId: auditor.signer.keyId }),
    ]
    const secured = await present(format, { credentials })
    await verify(secured)
    const verdicts = await Promise.allSettled(
      readPresentation(secured).credentials.map(async (one) => {
        await verifyCredentialSignature(readCredential(one), auditor.document)
        checkValidity(readCredential(one), NOW_MS, 0)
      }),
    )
    expect(verdicts).toMatchObject([
      { status: 'fulfilled' },
      { reason: { message: expect.stringContaining('urn:x:expired expired at') } },
      { reason: { message: expect.stringContaining('urn:x:forged is not signed') } },
    ])
  })

  test('33 credentials are too many to present', async () => {
    await expect(present(format, { credentials: Array(33).fill(await issue(format)) })).rejects.toMatchObject(
      WITH_HINT,
    )
  })
})

test.each(['vc+jwt', 'eddsa-jcs-2022'] as const)('a VC 1.1 presentation cannot hold %s', async (format) => {
  await expect(present('jwt', { credentials: [await issue(format)] })).rejects.toMatchObject(WITH_HINT)
})

test('only a Data Integrity presentation needs a nonce', async () => {
  await expect(present('eddsa-jcs-2022', { nonce: undefined })).rejects.toMatchObject(WITH_HINT)
  for (const format of ['jwt', 'vc+jwt'] as const) {
    expect(readPresentation(await present(format, { nonce: undefined })).nonce).toBeUndefined()
  }
})

test('the challenge, domain and end of a Data Integrity presentation are signed', async () => {
  const secured = (await present('eddsa-jcs-2022')) as any
  for (const change of [{ challenge: 'x' }, { domain: 'x' }, { expires: '2099-01-01T00:00:00Z' }]) {
    await expect(verify({ ...secured, proof: { ...secured.proof, ...change } })).rejects.toMatchObject({
      code: 'bad_signature',
    })
  }
})

test('without a holder it is whoever signed, and a mere assertion is not a presentation', async () => {
  const unsigned = { '@context': [V2], type: 'VerifiablePresentation' }
  await verify(
    await addProof(unsigned, holder.signer, NOW_MS, 'multibase', { proofPurpose: 'authentication' }),
  )
  await expect(verify(await addProof(unsigned, holder.signer, NOW_MS))).rejects.toThrow(/for authentication/)
})

test('an enveloped presentation is read', async () => {
  const jwt = (await present('vc+jwt')) as string
  const enveloped = {
    '@context': V2,
    type: 'EnvelopedVerifiablePresentation',
    id: `data:application/vp+jwt,${jwt}`,
  }
  expect(isPresentation(enveloped)).toBe(true)
  expect(readPresentation(enveloped)).toEqual(readPresentation(jwt))
})

test.each([
  ['33 credentials', { verifiableCredential: Array(33).fill('a.b.c') }, {}, 'at most 32'],
  ['a holder who is not its iss', { holder: thief.did }, {}, thief.did],
  ['such a holder outside vp', {}, { holder: thief.did }, thief.did],
  ['a nonce that is a number', {}, { nonce: 7 }, 'nonce'],
  ['an audience that is an object', {}, { aud: [{}] }, 'aud'],
])('a presentation with %s is refused', async (_, inner, outer, word) => {
  const { did, signJwt } = await outsideIssuer()
  const jwt = await signJwt({
    iss: did,
    vp: { '@context': [V1], type: ['VerifiablePresentation'], ...inner },
    ...outer,
  })
  expect(refusalOf(() => readPresentation(jwt))).toMatchObject({
    code: 'credential_invalid',
    message: expect.stringContaining(word),
  })
})
