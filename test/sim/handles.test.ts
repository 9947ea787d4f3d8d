import { expect, test } from 'vitest'
import { readHandle } from '../../protocol/handle.ts'
import { answerWith, createTestNetwork, type Fault, type TestNetwork } from '../support/network.ts'
import { MINUTE, rewrite } from './support.ts'
import { agentOf } from './trust-support.ts'

const HANDLE = 'alice.example.test'
const URL = 'https://example.test/.well-known/handle/alice'

async function withHandle(net: TestNetwork) {
  const alice = await net.join('example', { handle: 'alice' })
  const bob = await net.join('bob')
  const page = async () => alice.process?.fetch(new Request(URL)) as Promise<Response>
  return { alice, bob, page }
}

test('what is a handle, and what is not', () => {
  expect(readHandle('Alice.Example.COM')).toEqual({
    text: 'alice.example.com',
    domain: 'example.com',
    url: 'https://example.com/.well-known/handle/alice',
  })
  expect(readHandle('a.xn--bcher-kva.example')).toBeDefined()
  const others = [
    'example.com',
    'a--b.example.com',
    '-a.example.com',
    'a.example.com:8443',
    'a.example.com/x',
  ]
  for (const text of [
    ...others,
    '10.0.0.1',
    'a.0x7f.1',
    'a..com',
    '\u212a.example.com',
    `${'a'.repeat(64)}.b.c`,
  ])
    expect(readHandle(text), text).toBeUndefined()
})

test('a handle works as a PEER and as a WHO, and outlives a new root', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { alice, bob, page } = await withHandle(net)
  await alice.offer('echo', (input) => input, { allow: [bob.did] })
  const { id } = await bob.delegate(HANDLE, 'echo', 'hi')
  await net.settle()
  expect(await bob.task(id)).toMatchObject({ state: 'completed', peer: alice.did })
  expect((await bob.api.allow.add({ what: 'messages', who: 'WBA://Alice.example.test' })).rule).toBe(
    alice.did,
  )

  const before: any = await (await page()).json()
  await net.clock.advance(MINUTE)
  await alice.api.keys.rotate({ root: true })
  expect((await bob.api.peers.show({ peer: HANDLE })).did).toBe(alice.did)
  const after: any = await (await page()).json()
  expect(after.did).not.toBe(before.did)
  expect(Number(after.binding_generation)).toBeGreaterThan(Number(before.binding_generation))
  await expect(bob.api.peers.show({ peer: 'carol.example.test' })).rejects.toThrow('HTTP 404')

  await bob.api.peers.add({ name: 'saved.example.test', peer: alice.did })
  expect((await bob.api.peers.show({ peer: 'saved.example.test' })).did).toBe(alice.did)
  await alice.api.keys.deactivate({ did: alice.did })
  expect((await page()).status).toBe(410)
})

test('a handle counts only while it is active, on its own domain, and claimed by its DID', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { alice, bob } = await withHandle(net)
  const binding = (more: object): Fault => rewrite((json) => Object.assign(json, more))
  const cases: [Fault, string][] = [
    [binding({ status: 'suspended' }), 'has been suspended'],
    [binding({ status: 'revoked' }), 'has been revoked'],
    [answerWith(410), 'has been revoked'],
    [answerWith(301, { location: bob.url }), 'never followed'],
    [binding({ handle: 'other.example.test' }), 'was answered for'],
    [binding({ did: bob.did }), 'not of its domain'],
    [binding({ did: 'did:web:localhost%3A7400' }), 'not of its domain'],
    [binding({ did: 7 }), 'what https://example.test'],
  ]
  for (const [fault, words] of cases) {
    net.intercept({ url: URL }, fault, 1)
    await expect(bob.api.peers.add({ name: 'a', peer: HANDLE }), words).rejects.toThrow(words)
  }
  const claim = JSON.stringify({ handle: 'ceo.example.test', did: alice.did, status: 'active' })
  net.intercept({ url: URL.replace('alice', 'ceo') }, answerWith(200, {}, claim))
  await expect(bob.api.peers.add({ name: 'a', peer: 'ceo.example.test' })).rejects.toThrow(
    'does not point back',
  )
  await expect(bob.api.peers.add({ name: 'a', peer: 'wba://a.b:1' })).rejects.toThrow('is not a handle')
  expect((await bob.api.peers.list()).items).toEqual([])
})

test('an agent token looks a handle up only on the domain of one of its peers', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { alice, bob } = await withHandle(net)
  const show = async (name: string, who: string, peer: string) =>
    (await agentOf(net, bob, name, [who])).call('peers.show', { peer })
  await expect(show('a', alice.did, 'secret.elsewhere.test')).rejects.toMatchObject({ code: 'forbidden' })
  expect(net.trips()).toEqual([])
  expect((await show('b', alice.did, HANDLE)).did).toBe(alice.did)
  expect((await show('c', 'domain:example.test/agent', HANDLE)).did).toBe(alice.did)
  await expect(show('d', 'domain:example.test/team', HANDLE)).rejects.toMatchObject({ code: 'forbidden' })
})
