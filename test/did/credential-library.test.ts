import { expect, test, vi } from 'vitest'
import {
  type CredentialFormat,
  readCredential,
  signCredential,
  verifyCredentialSignature,
} from '../../did/credential/index.ts'
import { draftBy } from '../interop/fixtures.ts'
import { NOW_MS, party } from './fixtures.ts'

const library = vi.hoisted(() => ({ loaded: false, verify: vi.fn() }))
vi.mock('did-jwt-vc', async (original) => {
  const real = await original<typeof import('did-jwt-vc')>()
  library.loaded = true
  return { ...real, verifyCredential: library.verify.mockImplementation(real.verifyCredential) }
})

const auditor = await party('auditor')

async function roundTrip(format: CredentialFormat, signer = auditor.signer) {
  const secured = await signCredential(draftBy(auditor), format, signer, NOW_MS)
  await verifyCredentialSignature(readCredential(secured), auditor.document)
}

test('did-jwt-vc is not loaded until a VC 1.1 JWT needs it', async () => {
  await roundTrip('vc+jwt')
  await roundTrip('eddsa-jcs-2022')
  expect(library.loaded).toBe(false)
  await roundTrip('jwt')
  expect(library.loaded).toBe(true)
})

test('it gets new options each time, and only the key that we vetted', async () => {
  library.verify.mockClear()
  await roundTrip('jwt')
  await roundTrip('jwt')
  const [[, resolver, first], [, , second]] = library.verify.mock.calls as any
  expect(first).not.toBe(second)
  expect((await resolver.resolve(auditor.did)).didDocument.verificationMethod).toMatchObject([
    { publicKeyJwk: auditor.document.key(auditor.signer.keyId, 'assertionMethod').jwk },
  ])
  expect((await resolver.resolve('did:web:other.example')).didDocument).toBeNull()
})

test('it never sees what our own check refuses, and what it refuses is refused', async () => {
  library.verify.mockClear()
  await expect(roundTrip('jwt', { ...auditor.root, keyId: auditor.signer.keyId })).rejects.toThrow(
    /does not match/,
  )
  expect(library.verify).not.toHaveBeenCalled()
  library.verify.mockRejectedValueOnce(new Error('invalid_jwt'))
  await expect(roundTrip('jwt')).rejects.toMatchObject({ code: 'bad_signature' })
})
