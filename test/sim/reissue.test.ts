import { describe, expect, test } from 'vitest'
import { readCredential, signCredential } from '../../did/credential/index.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { auditTypes, move, STATUS_AGE_MS, vouched } from './keys-support.ts'
import { callerOf, HOUR, SUBMIT, signerOf, submission } from './support.ts'

const heldBy = async (node: TestNode, id: string) =>
  readCredential((await node.api.credentials.show({ id })).credential)

describe.each<[string, (node: TestNode) => Promise<unknown>]>([
  ['rotates, and its grace ends', (node) => node.api.keys.rotate({ grace: '5s' })],
  ['drops a compromised key', (node) => node.api.keys.rotate({ compromised: true })],
  ['takes a new root', (node) => node.api.keys.rotate({ root: true })],
  ['moves', (node) => move(node, 'new')],
  ['moves, and its old host goes', (node) => move(node, 'new', { stays: false })],
])('the issuer %s', (_name, change) => {
  test('holders renew by themselves, a set follows, and revocation still holds', async () => {
    await using net = createTestNetwork({ seed: 17 })
    const { issuer, requester, worker, rule, grant, attempt, offer, issued } = await vouched(net)
    await worker.api.trust.add({ name: 'members', issuers: [issuer.did] })
    await offer({ allow: ['credential:Member@members'] })
    const workers = await grant(worker)
    expect(await attempt({ require: [rule] })).toBe('completed')
    await change(issuer)
    await net.clock.advance(11_000)
    expect(await attempt({ require: [rule] })).toBe('completed')
    for (const node of [issuer, worker, requester]) await node.restart()
    expect(await attempt({ require: [rule] })).toBe('completed')

    const { keyId } = await signerOf(issuer)
    expect((await heldBy(requester, issued.id)).keyId).toBe(keyId)
    expect((await heldBy(worker, workers.id)).keyId).toBe(keyId)
    expect((await worker.api.trust.list({})).items).toEqual([{ name: 'members', issuers: [issuer.did] }])
    await issuer.api.credentials.revoke({ id: issued.id })
    await net.clock.advance(STATUS_AGE_MS)
    expect(await attempt()).toBe('credential_revoked')
  })

  test('a verifier that holds nothing of it admits the holder', async () => {
    await using net = createTestNetwork({ seed: 17 })
    const { issuer, requester, attempt } = await vouched(net)
    expect(await attempt()).toBe('completed')
    await change(issuer)
    await net.clock.advance(STATUS_AGE_MS + 1000)
    await requester.restart()

    expect(await attempt()).toBe('completed')
  })

  test('a revoked credential is never signed again', async () => {
    await using net = createTestNetwork({ seed: 17 })
    const { issuer, attempt, issued } = await vouched(net)
    await issuer.api.credentials.revoke({ id: issued.id })
    await change(issuer)
    await net.clock.advance(6000)

    expect(await attempt({ deadline: '5s' })).toMatch(/^(credential_invalid|status_unknown)$/)
    expect((await issuer.api.credentials.show({ id: issued.id })).credential).toBe(issued.credential)
    expect(await auditTypes(issuer, /reissued/)).toEqual([])
  })
})

test.each([{ compromised: true }, { root: true }])(
  'after a rotation with %j, what a thief signs with the old key is refused within trust.statusMaxAge',
  async (rotation) => {
    await using net = createTestNetwork({ seed: 17 })
    const { issuer, worker, issued } = await vouched(net)
    const thief = await callerOf(net, await net.join('thief'))
    const { status } = readCredential(issued.credential)
    const nowMs = net.clock.now()
    const draft = {
      id: issued.id,
      type: 'Member',
      issuer: issuer.did,
      subject: thief.did,
      claims: {},
      status,
    }
    const dates = { validFromMs: nowMs, validUntilMs: nowMs + HOUR }
    const credentials = [await signCredential({ ...draft, ...dates }, 'jwt', await signerOf(issuer), nowMs)]
    const submit = async (id: string) =>
      (await thief.call(worker, SUBMIT, submission(id, { credentials }))).code
    expect(await submit('t1')).toBeUndefined()
    await issuer.api.keys.rotate(rotation)
    await net.clock.advance(STATUS_AGE_MS)

    expect(await submit('t2')).toMatch(/^(credential_invalid|status_unknown)$/)
  },
)

test('a holder keeps its credential through a new root and a move', async () => {
  await using net = createTestNetwork({ seed: 17 })
  const { issuer, requester, attempt, issued } = await vouched(net)
  await requester.api.keys.rotate({ root: true })
  await move(requester, 'new', { stays: false })
  expect(await attempt()).toBe('completed')
  await issuer.api.keys.rotate({ compromised: true })
  await net.clock.advance(STATUS_AGE_MS)

  expect(await attempt()).toBe('completed')
  expect((await heldBy(requester, issued.id)).subject).toBe(requester.did)
})

test('cached terms do not hold a renewed credential back', async () => {
  await using net = createTestNetwork({ seed: 17 })
  const { issuer, attempt } = await vouched(net)
  await attempt()
  await move(issuer, 'new', { stays: false })
  await net.clock.advance(STATUS_AGE_MS + 1000)
  expect(await attempt({ deadline: '30s' })).toBe('completed')
})

test.each<[string, (node: TestNode) => Promise<unknown>, string]>([
  ['takes a new root', (node) => node.api.keys.rotate({ root: true }), 'completed'],
  ['moves', (node) => move(node, 'new'), 'completed'],
  ['is deactivated', (node) => node.api.keys.deactivate({ did: node.did }), 'credential_invalid'],
])(
  'a verifier that holds the document of an issuer that %s does not wait for that to lapse',
  async (_name, change, outcome) => {
    await using net = createTestNetwork({ seed: 17 })
    const { issuer, attempt } = await vouched(net)
    await attempt()
    await change(issuer)
    await net.clock.advance(STATUS_AGE_MS + 1000)
    expect(await attempt({ deadline: '20s' })).toContain(outcome)
  },
)
