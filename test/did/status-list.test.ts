import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import {
  encodeList,
  expandList,
  isSet,
  LIST_ENTRIES,
  readCredential,
  readStatusList,
  type StatusEntry,
  signStatusList,
  verifyCredentialSignature,
} from '../../did/credential/index.ts'
import { addProof } from '../../did/proof.ts'
import { HOUR_MS, REVOCATIONS } from '../interop/fixtures.ts'
import { outsideIssuer } from '../support/outside-credentials.ts'
import { vector, vectorTest } from '../support/shared.ts'
import { NOW_MS, party, refusalOf, sha256, withoutProof } from './fixtures.ts'

const BYTES = LIST_ENTRIES / 8
const MIB = 2 ** 20
const auditor = await party('auditor')

const entry = (index: number, size = 1): StatusEntry => ({
  kind: 'BitstringStatusListEntry',
  purpose: 'revocation',
  url: REVOCATIONS,
  index,
  size,
})
const startingWith = (byte: number, length = BYTES) => new Uint8Array(length).fill(byte, 0, 1)
const setAmong = (bits: Uint8Array, count: number, size = 1) =>
  [...Array(count).keys()].filter((index) => isSet(bits, entry(index, size)))

describe('bits', () => {
  test('with a first byte of 0xC0, entries 0 and 1 are set, and 6 and 7 are not', () => {
    expect(setAmong(startingWith(0xc0), 16)).toEqual([0, 1])
  })

  test('any bit of a wider status counts, across bytes too', () => {
    expect(setAmong(startingWith(0b0100_1000, BYTES * 2), 8, 2)).toEqual([0, 2])
    expect(setAmong(new Uint8Array(BYTES * 3).fill(0x80, 1, 2), 8, 3)).toEqual([2])
  })

  test('a list of fewer than 131,072 statuses gives no answer', () => {
    expect(refusalOf(() => isSet(new Uint8Array(BYTES - 1), entry(0))).code).toBe('status_unknown')
    expect(refusalOf(() => isSet(new Uint8Array(BYTES), entry(0, 2))).code).toBe('status_unknown')
  })

  test('an index past the end is invalid, and does not wrap around', () => {
    const bits = new Uint8Array(BYTES).fill(1, -1)
    expect(isSet(bits, entry(LIST_ENTRIES - 1))).toBe(true)
    for (const index of [LIST_ENTRIES, 2 ** 32]) {
      expect(refusalOf(() => isSet(bits, entry(index))).code).toBe('credential_invalid')
    }
  })
})

describe('expanding', () => {
  const bits = Buffer.concat([...Array(BYTES / 32).keys()].map((at) => sha256(String(at))))

  test('takes the multibase form, and that of StatusList2021 in either alphabet', async () => {
    expect(encodeList(bits)).toMatch(/^uH4sI[\w-]+$/)
    for (const encoded of [
      encodeList(bits),
      gzipSync(bits).toString('base64url'),
      gzipSync(bits).toString('base64'),
    ]) {
      expect(bits.equals(await expandList(encoded, BYTES))).toBe(true)
    }
  })

  test.each([
    ['nothing', ''],
    ['what is not base64', encodeList(bits).replace('H4sI', 'H4*sI')],
    ['what is not gzip', `u${bits.toString('base64url')}`],
    ['a list that is cut short', encodeList(bits).slice(0, -20)],
  ])('refuses %s', async (_, encoded) => {
    await expect(expandList(encoded, MIB)).rejects.toMatchObject({ code: 'status_unknown' })
  })

  test('stops one byte past the limit', async () => {
    await expect(expandList(encodeList(bits), BYTES - 1)).rejects.toThrow('limits.statusList')
  })

  test('refuses a megabyte that expands to a gigabyte, in bounded memory', async () => {
    // Gzip members may follow one another, so the gigabyte never has to exist here either.
    const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(MIB))))
    const peakKiB = process.resourceUsage().maxRSS
    const outcome = await expandList(`u${bomb.toString('base64url')}`, 16 * MIB).then(
      () => 'expanded',
      (error) => error,
    )
    expect(outcome).toMatchObject({
      code: 'status_unknown',
      message: expect.stringContaining('limits.statusList'),
    })
    expect(process.resourceUsage().maxRSS - peakKiB).toBeLessThan(128 * 1024)
  })
})

describe('a signed list', async () => {
  const encoded = encodeList(startingWith(0xc0))
  const draft = {
    url: REVOCATIONS,
    issuer: auditor.did,
    purpose: 'revocation',
    encoded,
    validUntilMs: NOW_MS + HOUR_MS,
    ttlMs: 60_000,
  } as const
  const signed = (await signStatusList(
    { ...draft, validFromMs: NOW_MS + 123 },
    auditor.signer,
    NOW_MS + 123,
  )) as any
  const body = (changes: object, subject: object = {}) =>
    JSON.stringify({ ...signed, credentialSubject: { ...signed.credentialSubject, ...subject }, ...changes })

  test('is read back, dated to the millisecond, and verifies', async () => {
    const list = readStatusList(body({}), REVOCATIONS)
    expect(list).toMatchObject({
      kind: 'BitstringStatusListEntry',
      purposes: ['revocation'],
      encoded,
      ttlMs: 60_000,
      datedMs: NOW_MS + 123,
    })
    expect(list.credential.validUntilMs).toBe(NOW_MS + HOUR_MS)
    await verifyCredentialSignature(list.credential, auditor.document)
  })

  test('does not verify with its bits cleared', async () => {
    const list = readStatusList(body({}, { encodedList: encodeList(startingWith(0)) }), REVOCATIONS)
    await expect(verifyCredentialSignature(list.credential, auditor.document)).rejects.toMatchObject({
      code: 'bad_signature',
    })
  })

  test('is dated by its signature where that is later, and by zero where nothing dates it', () => {
    const datedMs = (changes: object) => readStatusList(body(changes), REVOCATIONS).datedMs
    expect(datedMs({ validFrom: '2020-01-01T00:00:00Z' })).toBe(NOW_MS)
    expect(datedMs({ validFrom: undefined, proof: { ...signed.proof, created: undefined } })).toBe(0)
  })

  test('may have several purposes', () => {
    const statusPurpose = ['revocation', 'suspension']
    expect(readStatusList(body({}, { statusPurpose }), REVOCATIONS).purposes).toEqual(statusPurpose)
  })

  test('may be served as a bare JWT or as a JSON string', async () => {
    const jwt = await (await outsideIssuer()).statusList({ url: REVOCATIONS, nowMs: NOW_MS })
    for (const served of [`${jwt}\n`, JSON.stringify(jwt)]) {
      expect(readStatusList(served, REVOCATIONS).credential.secured).toBe(jwt)
    }
  })

  test.each([
    ['is unsigned', JSON.stringify(withoutProof(signed)), 'is not signed'],
    ['is an error page', '<h1>502 SECRET</h1>', 'well-formed'],
    ['is broken JSON', '{"a": SECRET}', 'well-formed'],
    ['repeats a key', '{"SECRET":1,"SECRET":2}', 'well-formed'],
    ['has an issuer that is no DID', body({ issuer: 'SECRET' }), 'well-formed'],
    ['is another list', body({ id: 'https://auditor.example/SECRET' }), 'not that URL'],
    ['has no id', body({ id: undefined }), 'not that URL'],
    ['is another credential', body({ type: ['VerifiableCredential', 'SECRET'] }), 'neither'],
    ['mixes the two standards', body({}, { type: 'StatusList2021' }), 'neither'],
    ['has no purpose', body({}, { statusPurpose: [] }), 'statusPurpose'],
    ['has no bits', body({}, { encodedList: 7 }), 'encodedList'],
    ['has a ttl that is text', body({}, { ttl: 'SECRET' }), 'ttl'],
    ['has a negative ttl', body({}, { ttl: -1 }), 'ttl'],
  ])('gives no answer, and is not quoted, if it %s', (_, served, word) => {
    const { code, message, cause } = refusalOf(() => readStatusList(served, REVOCATIONS))
    expect({ code, cause }).toEqual({ code: 'status_unknown' })
    expect(message).toContain(word)
    expect(message).not.toContain('SECRET')
  })
})

vectorTest("W3C's example list is refused as it is, and read once it is signed", async () => {
  const { credential, statusListCredential } = vector('standards/bitstring-status-list.json')
  const [status] = readCredential(await addProof(credential, auditor.signer, NOW_MS)).status as [StatusEntry]
  expect(status).toEqual({ ...entry(94_567), url: statusListCredential.id })
  expect(refusalOf(() => readStatusList(JSON.stringify(statusListCredential), status.url)).code).toBe(
    'status_unknown',
  )

  const list = readStatusList(
    JSON.stringify(await addProof(statusListCredential, auditor.signer, NOW_MS)),
    status.url,
  )
  const bits = await expandList(list.encoded, BYTES)
  expect(Buffer.alloc(BYTES).equals(bits)).toBe(true)
  expect(isSet(bits, status)).toBe(false)
  expect(isSet(bits.fill(0x01, 11_820, 11_821), status)).toBe(true)
})
