import { describe, expect, test } from 'vitest'
import {
  checkValidity,
  expandList,
  isPresentation,
  isSet,
  readCredential,
  readPresentation,
  readStatusList,
  verifyCredentialSignature,
  verifyPresentationSignature,
} from '../../did/credential/index.ts'
import { DidDocument } from '../../did/document.ts'
import { NOW_MS } from '../did/fixtures.ts'
import { OUTSIDE_KINDS, outsideIssuer } from '../support/outside-credentials.ts'
import { BINDING, documentOf, HOUR_MS, REVOCATIONS, SUBJECT } from './fixtures.ts'

const ISSUERS = OUTSIDE_KINDS.flatMap((kind) => [
  { ...kind, method: 'key', did: undefined },
  { ...kind, method: 'web', did: 'did:web:auditor.example%3A8443:issuers:1' },
])
const CONTENT = { subject: SUBJECT, type: 'AuditedSupplier', nowMs: NOW_MS, validUntilMs: NOW_MS + HOUR_MS }

describe.each(ISSUERS)('outside $format by a did:$method on $curve', (options) => {
  test('we read and verify its credential, and refuse it under another key', async () => {
    const issuer = await outsideIssuer(options)
    const entry = { purpose: 'revocation', url: REVOCATIONS, index: 94_567 } as const
    const credential = readCredential(
      await issuer.issue({ ...CONTENT, id: 'urn:x:1', claims: { tier: 2 }, status: [entry] }),
    )
    expect(credential).toMatchObject({
      format: options.format,
      id: 'urn:x:1',
      types: ['VerifiableCredential', 'AuditedSupplier'],
      issuer: issuer.did,
      subject: SUBJECT,
      validFromMs: NOW_MS,
      validUntilMs: NOW_MS + HOUR_MS,
      status: [{ ...entry, kind: 'BitstringStatusListEntry', size: 1 }],
    })
    expect(credential.claims).toEqual({ tier: 2 })
    await verifyCredentialSignature(credential, documentOf(issuer))
    checkValidity(credential, NOW_MS, 0)

    const other = await outsideIssuer({ ...options, name: 'other', did: options.did })
    await expect(verifyCredentialSignature(credential, documentOf(other))).rejects.toMatchObject({
      code: 'bad_signature',
    })
  })

  test('we read and verify its presentation', async () => {
    const holder = await outsideIssuer(options)
    const held = await holder.issue(CONTENT)
    const secured = await holder.present([held], BINDING)
    expect([isPresentation(secured), isPresentation(held)]).toEqual([true, false])
    const presentation = readPresentation(secured)
    expect(presentation).toMatchObject({
      format: options.format,
      holder: holder.did,
      audiences: [BINDING.audience],
      nonce: BINDING.nonce,
    })
    await verifyPresentationSignature(presentation, documentOf(holder))
    expect(presentation.credentials.map((one) => readCredential(one).secured)).toEqual([held])
  })
})

test.each([
  ['BitstringStatusListEntry', 'jwt', 'secp256k1'],
  ['BitstringStatusListEntry', 'vc+jwt', 'P-256'],
  ['BitstringStatusListEntry', 'eddsa-jcs-2022', 'Ed25519'],
  ['StatusList2021Entry', 'jwt', 'P-256'],
  ['StatusList2021Entry', 'eddsa-jcs-2022', 'Ed25519'],
] as const)("we read Digital Bazaar's list for a %s, signed as %s", async (kind, format, curve) => {
  const issuer = await outsideIssuer({ format, curve })
  const set = [0, 9, 94_567, 131_071]
  const body = await issuer.statusList({ url: REVOCATIONS, purpose: 'suspension', kind, set, nowMs: NOW_MS })
  const list = readStatusList(body, REVOCATIONS)
  expect(list).toMatchObject({ kind, purposes: ['suspension'], datedMs: NOW_MS, ttlMs: undefined })
  await verifyCredentialSignature(list.credential, new DidDocument(issuer.did, issuer.document))

  const bits = await expandList(list.encoded, 16_384)
  const entry = { kind, purpose: 'suspension', url: REVOCATIONS, size: 1 } as const
  const all = Array.from({ length: 131_072 }, (_, index) => index)
  expect(all.filter((index) => isSet(bits, { ...entry, index }))).toEqual(set)
})
