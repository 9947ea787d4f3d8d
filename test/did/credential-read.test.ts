import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import {
  checkValidity,
  isPresentation,
  nameOf,
  readCredential,
  readPresentation,
} from '../../did/credential/index.ts'
import { digestOf } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { V1, V2 } from '../support/outside-credentials.ts'
import { NOW_MS, refusalOf } from './fixtures.ts'

// Reading verifies nothing, so nothing here is really signed.

const ISSUER = 'did:web:auditor.example'
const SUBJECT = 'did:web:supplier.example'
const OTHER = 'did:web:other.example'
const NOW = NOW_MS / 1000
const LIST = 'https://auditor.example/status/1'
const ENTRY = {
  type: 'BitstringStatusListEntry',
  statusPurpose: 'revocation',
  statusListIndex: '7',
  statusListCredential: LIST,
}
const BODY = {
  type: ['VerifiableCredential', 'AuditedSupplier'],
  credentialSubject: { id: SUBJECT, tier: 2 },
}

const iso = (offsetMs: number) => new Date(NOW_MS + offsetMs).toISOString()
const part = (value: unknown) =>
  Buffer.from(typeof value === 'string' ? value : JSON.stringify(value)).toString('base64url')
const jws = (header: unknown, payload: unknown) => `${part(header)}.${part(payload)}.AAAA`

const v1 = (vc: object = {}, outer: object = {}, header: object = {}) =>
  jws(
    { alg: 'EdDSA', typ: 'JWT', ...header },
    { iss: ISSUER, vc: { '@context': [V1], ...BODY, ...vc }, ...outer },
  )
const v2 = (body: object = {}, header: object = {}) =>
  jws({ alg: 'EdDSA', typ: 'vc+jwt', ...header }, { '@context': [V2], issuer: ISSUER, ...BODY, ...body })
function withProof(body: object = {}, changes: object = {}) {
  const proof = { cryptosuite: 'eddsa-jcs-2022', verificationMethod: `${ISSUER}#k`, ...changes }
  return JSON.parse(JSON.stringify({ '@context': [V2], issuer: ISSUER, ...BODY, proof, ...body }))
}
const envelope = (id: unknown): any => ({ '@context': V2, type: 'EnvelopedVerifiableCredential', id })

function expectInvalid(secured: any, ...words: string[]) {
  const { code, message } = refusalOf(() => readCredential(secured))
  expect(code).toBe('credential_invalid')
  for (const word of words) expect(message).toContain(word)
}

describe.each([
  ['jwt', v1],
  ['vc+jwt', v2],
  ['eddsa-jcs-2022', withProof],
] as [string, (body?: object) => any][])('in the format %s', (format, make) => {
  const status = (changes: object) => ({ credentialStatus: { ...ENTRY, ...changes } })

  test('the least that a credential may say is read', () => {
    const secured = make()
    const credential = readCredential(secured)
    expect(credential).toMatchObject({
      format,
      secured,
      digest: digestOf(secured),
      issuer: ISSUER,
      subject: SUBJECT,
      status: [],
      validUntilMs: undefined,
    })
    expect(credential.claims).toEqual({ tier: 2 })
  })

  test.each([
    ['another type', { type: ['AuditedSupplier'] }, 'does not include VerifiableCredential'],
    ['a type that is not text', { type: ['VerifiableCredential', 7] }, 'type is not text'],
    ['another first context', { '@context': ['https://example.com/v1', V1, V2] }, '@context'],
    ['an issuer that is a URL', { issuer: 'https://auditor.example' }, '"https://auditor.example"'],
    ['an id that is a number', { id: 7 }, 'id is empty or is not text'],
    ['no subject', { credentialSubject: undefined }, 'no credentialSubject'],
    ['two subjects', { credentialSubject: [{ id: SUBJECT }, { id: OTHER }] }, '2 subjects'],
    ['a date without a zone', { validUntil: '2030-01-01T00:00:00' }, 'validUntil'],
    ['a date that is null', { expirationDate: null }, 'expirationDate'],
    ['a status that is null', { credentialStatus: null }, 'credentialStatus'],
    ['an unknown status type', status({ type: 'RevocationList2020Status' }), 'RevocationList2020Status'],
    ['an unknown purpose', status({ statusPurpose: 'Revocation' }), '"Revocation"'],
    ['a list that is a file', status({ statusListCredential: 'file:///list.json' }), 'not an HTTP URL'],
    ['a list URL with no host', status({ statusListCredential: 'https://:1' }), 'not an HTTP URL'],
    ['a very long list URL', status({ statusListCredential: LIST + 'x'.repeat(2048) }), 'not an HTTP URL'],
    ['nine status entries', { credentialStatus: Array(9).fill(ENTRY) }, 'at most 8'],
  ])('%s is refused', (_, body, word) => expectInvalid(make(body), word))

  test('an index or size that is not a plain whole number is refused', () => {
    for (const statusListIndex of [
      'abc',
      '7abc',
      '',
      '-1',
      '1e3',
      '0x10',
      '1.5',
      ' 7',
      '9'.repeat(16),
      1.5,
      ['7'],
      null,
      undefined,
    ]) {
      expectInvalid(make(status({ statusListIndex })), 'statusListIndex')
    }
    for (const statusSize of [0, 1.5, '1', 33]) expectInvalid(make(status({ statusSize })), 'statusSize')
  })

  test('only entries that can invalidate it are kept', () => {
    const credentialStatus = [
      { ...ENTRY, statusPurpose: 'refresh' },
      { ...ENTRY, statusPurpose: 'message', statusSize: 2 },
      { ...ENTRY, statusSize: 2 },
      { ...ENTRY, type: 'StatusList2021Entry', statusPurpose: 'suspension', statusListIndex: 0 },
    ]
    expect(readCredential(make({ credentialStatus })).status).toEqual([
      { kind: 'BitstringStatusListEntry', purpose: 'revocation', url: LIST, index: 7, size: 2 },
      { kind: 'StatusList2021Entry', purpose: 'suspension', url: LIST, index: 0, size: 1 },
    ])
  })

  test('no value of any member gets past as anything but a refusal', () => {
    const names = [
      '@context',
      'id',
      'type',
      'issuer',
      'credentialSubject',
      'credentialStatus',
      'validFrom',
      'proof',
      'exp',
      'vp',
    ]
    fc.assert(
      fc.property(fc.constantFrom(...names), fc.jsonValue(), (name, value) => {
        for (const secured of [make({ [name]: value }), value]) {
          isPresentation(secured)
          for (const read of [readCredential, readPresentation]) {
            try {
              read(secured)
            } catch (error) {
              expect(error).toBeInstanceOf(Refusal)
              expect(error).toMatchObject({ code: 'credential_invalid' })
            }
          }
        }
      }),
      { seed: 3, numRuns: 150 },
    )
  })
})

test.each([
  ['alg none', v1({}, {}, { alg: 'none' }).replace(/AAAA$/, ''), '"none"'],
  ['a MAC', v2({}, { alg: 'HS256' }), '"HS256"'],
  ['a recoverable signature', v1({}, {}, { alg: 'ES256K-R' }), '"ES256K-R"'],
  ['crit', v2({}, { crit: ['b64'], b64: false }), 'crit'],
  ['a nested JWT', v1({}, { jwt: v1() }, { cty: 'JWT' }), 'cty'],
  ['the typ of a presentation', v1({}, {}, { typ: 'vp+jwt' }), 'typ "vp+jwt"'],
  ['a kid that is a number', v2({}, { kid: 1 }), 'kid'],
  ['four parts', `${v1()}.AAAA`, 'three base64url parts'],
  ['padding', `${v1()}==`, 'three base64url parts'],
  ['a payload that is a list', jws({ alg: 'EdDSA' }, []), 'not a JSON object'],
  ['a claim given twice', jws({ alg: 'EdDSA' }, `{"iss":"${ISSUER}","iss":"${OTHER}"}`), 'twice'],
  ['no iss in 1.1', v1({ issuer: ISSUER }, { iss: undefined }), 'no iss'],
  ['an iss that is a DID URL', v1({}, { iss: `${ISSUER}#k` }), 'not a DID'],
  ['the 2.0 context in 1.1', v1({ '@context': [V2] }), '@context'],
  ['the 1.1 context in 2.0', v2({ '@context': [V1] }), '@context'],
  ['a vc claim in 2.0', v2({ vc: {} }), 'vc or vp claim'],
  ['both vc and vp', v1({}, { vp: {} }), 'both'],
  ['an audience', v1({}, { aud: OTHER }), 'aud'],
  ['an exp that is text', v1({}, { exp: String(NOW) }), 'exp'],
  ['an exp in milliseconds', v1({}, { exp: NOW_MS }), 'exp'],
  ['two different statuses', v1({ credentialStatus: [] }, { credentialStatus: ENTRY }), 'another outside'],
  ['no proof', withProof({ proof: undefined }), 'not signed'],
  ['another suite', withProof({}, { cryptosuite: 'eddsa-rdfc-2022' }), 'no eddsa-jcs-2022 proof'],
  ['a proof with no key', withProof({}, { verificationMethod: undefined }), 'names no key'],
  ['an envelope around a URL', envelope('https://auditor.example/1'), 'envelope'],
])('a credential with %s is refused', (_, secured, word) => expectInvalid(secured, word))

test.each([
  ['sub and the subject id', v1({}, { sub: OTHER }), SUBJECT],
  ['sub and the subject id, in 2.0', v2({ sub: OTHER }), SUBJECT],
  ['the subject ids inside and outside vc', v1({}, { credentialSubject: { id: OTHER } }), SUBJECT],
  ['iss and issuer.id', v1({ issuer: { id: OTHER } }), ISSUER],
  ['iss and an issuer.id outside vc', v1({}, { issuer: { id: OTHER } }), ISSUER],
  ['iss and issuer, in 2.0', v2({ iss: OTHER }), ISSUER],
  ['jti and id', v1({ id: OTHER }, { jti: 'urn:x:1' }), 'urn:x:1'],
])('when %s differ, the refusal names both', (_, secured, first) => expectInvalid(secured, first, OTHER))

test('a status outside the vc claim counts, as it does for did-jwt-vc', () => {
  expect(readCredential(v1({}, { credentialStatus: ENTRY })).status).toHaveLength(1)
  expect(readCredential(v1({ credentialStatus: ENTRY }, { credentialStatus: ENTRY })).status).toHaveLength(1)
})

test('an envelope makes no difference to the credential in it', () => {
  expect(readCredential(envelope(`data:application/vc+jwt,${v2()}`))).toEqual(readCredential(v2()))
  expect(readCredential(envelope(`data:application/jwt,${v1()}`))).toEqual(readCredential(v1()))
})

test.each([
  [`${ISSUER}#k`, `${ISSUER}#k`],
  ['#k', `${ISSUER}#k`],
  ['k', `${ISSUER}#k`],
  [ISSUER, undefined],
  [undefined, undefined],
])('the kid %s names the key %s', (kid, keyId) => {
  expect(readCredential(v1({}, {}, { kid })).keyId).toBe(keyId)
})

describe('validity', () => {
  const wide = { nbf: NOW - 60, exp: NOW + 60 }
  test.each([
    [
      'nbf and exp',
      v1({ issuanceDate: iso(-9000), expirationDate: iso(9000) }, { nbf: NOW - 1, exp: NOW + 1 }),
    ],
    ['dates inside vc', v1({ issuanceDate: iso(-1000), expirationDate: iso(1000) }, wide)],
    ['dates outside vc', v1({}, { ...wide, issuanceDate: iso(-1000), expirationDate: iso(1000) })],
    ['2.0 dates in 1.1', v1({ validFrom: iso(-1000), validUntil: iso(1000) }, wide)],
    ['exp in 2.0', v2({ validFrom: iso(-1000), validUntil: iso(9000), exp: NOW + 1 })],
    ["a proof's end", withProof({ validFrom: iso(-1000), validUntil: iso(9000) }, { expires: iso(1000) })],
  ])('is the tightest of all bounds: %s', (_, secured) => {
    expect(readCredential(secured)).toMatchObject({ validFromMs: NOW_MS - 1000, validUntilMs: NOW_MS + 1000 })
  })

  test.each([
    ['an exp of zero', v1({}, { exp: 0 }), '1970-01-01'],
    ['an expirationDate without exp', v1({ expirationDate: iso(-1) }), iso(-1)],
    ['a validUntil in 1.1', v1({ validUntil: iso(-1) }), iso(-1)],
  ])('ends with %s, which did-jwt-vc lets pass', (_, secured, date) => {
    expect(refusalOf(() => checkValidity(readCredential(secured), NOW_MS, 0)).message).toContain(
      `expired at ${date}`,
    )
  })

  test("allows for the issuer's clock at its start, and never at its end", () => {
    const credential = readCredential(v2({ id: 'urn:x:1', validFrom: iso(0), validUntil: iso(1000) }))
    checkValidity(credential, NOW_MS - 5000, 5000)
    checkValidity(credential, NOW_MS + 999, 5000)
    expect(refusalOf(() => checkValidity(credential, NOW_MS - 5001, 5000))).toMatchObject({
      code: 'credential_invalid',
      message: `the AuditedSupplier credential urn:x:1 is not valid until ${iso(0)}`,
    })
    expect(refusalOf(() => checkValidity(credential, NOW_MS + 1000, 5000))).toMatchObject({
      code: 'credential_invalid',
      message: `the AuditedSupplier credential urn:x:1 expired at ${iso(1000)}`,
    })
  })
})

test("a credential's name escapes and bounds what its issuer wrote", () => {
  expect(nameOf(readCredential(v2({ type: 'VerifiableCredential' })))).toBe('the credential')
  const name = nameOf(
    readCredential(v2({ type: ['VerifiableCredential', 'A\nB\u001b'], id: 'x'.repeat(5000) })),
  )
  expect(name).toContain('"A\\nB\\u001b"')
  expect(name.length).toBeLessThan(200)
})
