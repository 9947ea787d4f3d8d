import { describe, expect, test, vi } from 'vitest'
import { documentUrl, fingerprintOf, hostedDid, isDid, parseHostedDid } from '../../did/did.ts'
import { toMultibase } from '../../did/encoding.ts'
import type { Json } from '../../did/json.ts'
import { toMultikey } from '../../did/public-key.ts'
import { Refusal } from '../../did/refusal.ts'
import { type FetchJson, resolveDid } from '../../did/resolve.ts'
import { IDENTITY_POINT, keyNamed, party } from './fixtures.ts'

const serving = (json: Json) => vi.fn<FetchJson>(async () => json)

test('did:web:localhost%3A8443:a:b is /a/b/did.json on port 8443', async () => {
  const did = 'did:web:localhost%3A8443:a:b'
  const fetchJson = serving({ id: did })

  expect(parseHostedDid(did)).toEqual({ method: 'web', host: 'localhost:8443', segments: ['a', 'b'] })
  expect((await resolveDid(did, fetchJson)).did).toBe(did)
  expect(fetchJson.mock.calls).toEqual([['https://localhost:8443/a/b/did.json']])
})

test('behind a TLS proxy, the DID and its document follow the public URL', () => {
  const url = 'https://agents.example:8443/team/a'

  expect(documentUrl(hostedDid('web', url, 'fp'))).toBe(`${url}/did.json`)
  expect(documentUrl(hostedDid('wba', url, 'fp'))).toBe(`${url}/e1_fp/did.json`)
  expect(hostedDid('web', 'https://Agents.example:443/', 'fp')).toBe('did:web:agents.example')
  expect(hostedDid('wba', 'http://localhost:7400', 'fp')).toBe('did:wba:localhost%3A7400:agent:e1_fp')
})

test.each([
  undefined,
  7,
  '',
  'did:web',
  'did:web:',
  'did:WEB:a',
  'did:web:a#k',
  'did:web:a\n',
  `did:a:${'a'.repeat(507)}`,
])('isDid refuses %j', (text) => {
  expect(isDid(text)).toBe(false)
})

test('only the last segment of a did:wba is a fingerprint', () => {
  expect(fingerprintOf('did:wba:a.example:u:e1_abc')).toEqual({ kind: 'e1', value: 'abc' })
  expect(fingerprintOf('did:wba:a.example:u:k1_abc')).toEqual({ kind: 'k1', value: 'abc' })
  expect(fingerprintOf('did:wba:a.example:e1_abc:u')).toBeUndefined()
  expect(fingerprintOf('did:web:a.example:u:e1_abc')).toBeUndefined()
})

describe('resolveDid', () => {
  test.each([
    ['did:wba:a.example', 'https://a.example/.well-known/did.json'],
    ['did:web:a.example', 'https://a.example/.well-known/did.json'],
    ['did:wba:A.Example%3a3000:user:Alice', 'https://a.example:3000/user/Alice/did.json'],
    ['did:web:A.Example%3a3000:user:Alice', 'https://a.example:3000/user/Alice/did.json'],
    ['did:web:a.example:u:e1_meaningless', 'https://a.example/u/e1_meaningless/did.json'],
    ['did:web:a.example:bob%40home', 'https://a.example/bob%40home/did.json'],
  ])('fetches %s from %s', async (did, url) => {
    const fetchJson = serving({ id: did })

    expect(await resolveDid(did, fetchJson)).toMatchObject({ did, selfCertified: false })
    expect(documentUrl(did)).toBe(url)
    expect(fetchJson.mock.calls).toEqual([[url]])
  })

  test.each([
    ...['127.0.0.1', '2130706433', '0x7f.1', '127.1%3A8443', '%5B%3A%3A1%5D', 'a.example.', '-a.example'],
    ...[
      'a.example%3A0',
      'a.example%3A65536',
      'a.example%3A080',
      'u%40a.example',
      'a.example%2Fb',
      'ä.example',
    ],
    ...['', '.', '..', '%2e%2e', 'a%2Fb', 'a%5Cb', 'a%3Fb', 'a%23b', '%252e', '%00', '%0A', '%FF', '%'].map(
      (segment) => `a.example:${segment}:b`,
    ),
  ])('refuses %s without a fetch', async (rest) => {
    const fetchJson = serving({})
    for (const method of ['wba', 'web']) {
      await expect(resolveDid(`did:${method}:${rest}`, fetchJson)).rejects.toMatchObject({
        code: 'invalid_input',
      })
    }
    expect(fetchJson).not.toHaveBeenCalled()
  })

  test('refuses a method that it does not know', async () => {
    await expect(resolveDid('did:example:a', serving({}))).rejects.toMatchObject({ code: 'invalid_input' })
  })

  test.each([
    ['no key', 'nonsense'],
    ['a fragment', `${keyNamed('a').multikey}#a`],
    ['an X25519 key', toMultibase(Buffer.from([0xec, 0x01, ...keyNamed('a').publicKey]))],
    ['the identity point', toMultikey(IDENTITY_POINT)],
  ])('refuses a did:key that holds %s, and not as worth a retry', async (_, rest) => {
    await expect(resolveDid(`did:key:${rest}`, serving({}))).rejects.toMatchObject({ code: 'invalid_input' })
  })

  describe.each(['wba', 'web'] as const)('did:%s', (method) => {
    test('gives the document as it was served', async () => {
      const { did, json, document } = await party('alice', method)

      expect(await resolveDid(did, serving(json))).toMatchObject({ json, signedBy: document.signedBy })
    })

    test.each<[Json]>([[{ id: 'did:web:other.example' }], [{}], [null], [[]], ['text']])(
      'refuses %j',
      async (json) => {
        const resolving = resolveDid(`did:${method}:a.example`, serving(json))

        await expect(resolving).rejects.toMatchObject({ code: 'did_unresolvable' })
      },
    )

    test('refuses a deactivated document', async () => {
      const did = `did:${method}:a.example`

      await expect(resolveDid(did, serving({ id: did, deactivated: true }))).rejects.toMatchObject({
        code: 'gone',
      })
    })

    test('passes on the very refusal of the fetch', async () => {
      const refusal = new Refusal('too_large', 'the document is too large')

      await expect(resolveDid(`did:${method}:a.example`, () => Promise.reject(refusal))).rejects.toBe(refusal)
    })
  })
})
