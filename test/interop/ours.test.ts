import { statusTypeMatches } from '@digitalbazaar/vc-bitstring-status-list'
import { verifyJWS } from 'did-jwt'
import { verifyCredential, verifyPresentation } from 'did-jwt-vc'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import {
  CREDENTIAL_FORMATS,
  type CredentialFormat,
  encodeList,
  LIST_ENTRIES,
  signCredential,
  signPresentation,
  signStatusList,
} from '../../did/credential/index.ts'
import type { JsonObject } from '../../did/json.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { NOW_MS, type Party, party } from '../did/fixtures.ts'
import {
  bazaarCheckStatus,
  bazaarVerify,
  bazaarVerifyPresentation,
  outsideResolver,
} from '../support/outside-credentials.ts'
import { BINDING, draftBy, HOUR_MS, REVOCATIONS, SUBJECT, SUSPENSIONS, serving } from './fixtures.ts'

// Their code reads the time from Date.
beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'], now: NOW_MS }))
afterEach(() => void vi.useRealTimers())

const issue = (issuer: Party, format: CredentialFormat) =>
  signCredential(draftBy(issuer), format, issuer.signer, NOW_MS)

async function present(issuer: Party, holder: Party, format: CredentialFormat) {
  const draft = {
    ...BINDING,
    holder: holder.did,
    credentials: [await issue(issuer, format)],
    validUntilMs: NOW_MS + 60_000,
  }
  return signPresentation(draft, format, holder.signer, NOW_MS)
}

describe.each(['wba', 'web', 'key'] as const)('from a did:%s', async (method) => {
  const issuer = await party('auditor', method)
  const holder = await party('supplier', method)
  const fetchJson = serving([issuer, holder])

  test.each([{ tier: 2 }, {}])(
    'stock did-jwt-vc verifies our VC 1.1 JWT with the claims %j',
    async (claims) => {
      const jwt = await signCredential(
        draftBy(issuer, { claims: claims as JsonObject }),
        'jwt',
        issuer.signer,
        NOW_MS,
      )
      const result = await verifyCredential(jwt as string, outsideResolver(fetchJson), {
        proofPurpose: 'assertionMethod',
      })
      expect(result.signer.id).toBe(issuer.signer.keyId)
      expect(result.verifiableCredential).toMatchObject({
        id: draftBy(issuer).id,
        issuer: { id: issuer.did },
        type: ['VerifiableCredential', 'AuditedSupplier'],
        credentialSubject: { id: SUBJECT, ...claims },
        issuanceDate: new Date(NOW_MS).toISOString(),
        expirationDate: new Date(NOW_MS + HOUR_MS).toISOString(),
      })
      expect(statusTypeMatches({ credential: result.verifiableCredential })).toBe(true)
    },
  )

  test('stock did-jwt-vc verifies our presentation, for its nonce only', async () => {
    const jwt = (await present(issuer, holder, 'jwt')) as string
    const verify = (challenge: string) =>
      verifyPresentation(jwt, outsideResolver(fetchJson), {
        domain: BINDING.audience,
        challenge,
        proofPurpose: 'authentication',
      })
    expect((await verify(BINDING.nonce)).verifiablePresentation).toMatchObject({
      holder: holder.did,
      verifiableCredential: [{ issuer: { id: issuer.did } }],
    })
    await expect(verify('another')).rejects.toThrow(/challenge/)
  })

  test('did-jwt verifies the signatures of our vc+jwt and vp+jwt', async () => {
    for (const [jwt, { json, signer }] of [
      [await issue(issuer, 'vc+jwt'), issuer],
      [await present(issuer, holder, 'vc+jwt'), holder],
    ] as const) {
      expect(verifyJWS(jwt as string, json.verificationMethod as any).id).toBe(signer.keyId)
    }
  })

  test('Digital Bazaar verifies our eddsa-jcs-2022 credential, unless it is altered', async () => {
    const secured = (await issue(issuer, 'eddsa-jcs-2022')) as JsonObject
    const { verified, error } = await bazaarVerify(secured, fetchJson, NOW_MS)
    expect({ verified, error }).toEqual({ verified: true })
    expect((await bazaarVerify({ ...secured, id: 'urn:x:2' }, fetchJson, NOW_MS)).verified).toBe(false)
  })

  test('Digital Bazaar verifies our receipt, unless the stub in its proof is altered', async () => {
    const subject = {
      id: holder.did,
      taskId: 't',
      state: 'failed',
      finishedAt: new Date(NOW_MS).toISOString(),
    }
    const receipt: any = await signReceipt(issuer.did, subject as any, issuer.signer, NOW_MS)
    const { verified, error } = await bazaarVerify(receipt, fetchJson, NOW_MS)
    expect({ verified, error }).toEqual({ verified: true })
    receipt.proof.taskReceipt.state = 'completed'
    expect((await bazaarVerify(receipt, fetchJson, NOW_MS)).verified).toBe(false)
  })

  test('Digital Bazaar verifies our presentation, for its nonce and audience only', async () => {
    const secured = await present(issuer, holder, 'eddsa-jcs-2022')
    const verify = (changes: object) =>
      bazaarVerifyPresentation(secured, fetchJson, { ...BINDING, ...changes })
    const { verified, error } = await verify({})
    expect({ verified, error }).toEqual({ verified: true })
    expect((await verify({ nonce: 'another' })).verified).toBe(false)
    expect((await verify({ audience: 'did:web:another.example' })).verified).toBe(false)
  })

  test.each(CREDENTIAL_FORMATS)(
    "Digital Bazaar's checkStatus reads both entries of our %s, in our lists",
    async (format) => {
      const secured = await issue(issuer, format)
      const list = (
        url: string,
        purpose: 'revocation' | 'suspension',
        byte: number,
        mask: number,
        by = issuer,
      ) => {
        const encoded = encodeList(new Uint8Array(LIST_ENTRIES / 8).fill(mask, byte, byte + 1))
        const times = { validFromMs: NOW_MS - 1, validUntilMs: NOW_MS + HOUR_MS, ttlMs: 60_000 }
        return signStatusList({ url, issuer: issuer.did, purpose, encoded, ...times }, by.signer, NOW_MS)
      }
      const check = async (revocationMask: number, suspensionMask: number, by = issuer) =>
        bazaarCheckStatus(
          secured,
          serving([issuer, holder], {
            [REVOCATIONS]: await list(REVOCATIONS, 'revocation', 11_820, revocationMask, by),
            [SUSPENSIONS]: await list(SUSPENSIONS, 'suspension', 0, suspensionMask, by),
          }),
        )
      expect(await check(0x01, 0xfe)).toEqual({ revocation: true, suspension: false })
      expect(await check(0xfe, 0x01)).toEqual({ revocation: false, suspension: true })
      await expect(check(0, 0, holder)).rejects.toThrow(/not verified/)
    },
  )
})
