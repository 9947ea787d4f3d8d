import { expect, test } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import type { JsonObject } from '../../did/json.ts'
import { MANIFEST_TYPE } from '../../protocol/attachment.ts'
import { DIRECT_PROFILE, DIRECT_SEND } from '../../protocol/direct.ts'
import {
  createTestNetwork,
  dropAnswer,
  dropRequest,
  refuseConnection,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { callerOf, documentOf, HOUR, keyCaller, MINUTE, rewrite } from './support.ts'
import { agentOf, audited, grant, ruleFor } from './trust-support.ts'

/** Bob has saved Alice. */
async function friends(net: TestNetwork, settings: { alice?: SettingsInput; bob?: SettingsInput } = {}) {
  const alice = await net.join('alice', settings.alice)
  const bob = await net.join('bob', settings.bob)
  await bob.api.peers.add({ name: 'alice', peer: alice.did })
  const send = (text: string, more = {}) =>
    alice.api.messages.send({ peer: bob.did, text, wait: '30s', ...more })
  return { alice, bob, send }
}

const inbox = async (node: TestNode) =>
  (await node.api.messages.list({ after: '0' })).items.map(({ text }) => text)

/** A did:key that writes its envelopes by hand. */
function writer(net: TestNetwork, to: TestNode) {
  const { did, call } = keyCaller(net)
  let count = 0
  const send = (body: JsonObject, meta: object = {}) =>
    call(to, DIRECT_SEND, body, {
      profile: DIRECT_PROFILE,
      message_id: `m${++count}`,
      content_type: 'text/plain',
      ...meta,
    })
  return { did, send }
}

test('text and JSON arrive, a reply stays in its conversation, and no log holds what was said', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { alice, bob, send } = await friends(net)
  await alice.api.peers.add({ name: 'bob', peer: bob.url })
  const sent = await send('lunch?', { conversation: 'food' })
  expect(sent).toMatchObject({ state: 'delivered', direction: 'out', peer: bob.did })

  const [got] = (await bob.api.messages.list()).items
  expect(got).toMatchObject({ text: 'lunch?', peerName: 'alice', messageId: sent.id, state: 'received' })
  const { params } = JSON.parse(net.trips({ method: DIRECT_SEND })[0]?.body as string)
  expect((await bob.api.messages.get({ id: got?.id as string })).notification).toEqual({
    jsonrpc: '2.0',
    method: 'direct.incoming',
    params,
  })

  const json = JSON.parse('{"__proto__":{"at":"noon"}}')
  await bob.api.messages.send({ peer: 'alice', json, replyTo: got?.id, wait: '30s' })
  const [reply] = (await alice.api.messages.list()).items
  expect(reply).toMatchObject({ contentType: 'application/json', replyTo: sent.id, conversation: 'food' })
  expect(JSON.stringify(reply?.json)).toBe(JSON.stringify(json))

  expect(audited(bob, 'message.').map(({ type }) => type)).toEqual(['message.received', 'message.sent'])
  for (const node of [alice, bob]) {
    const logs = [...node.keys('log/').map((key) => node.disk.get(key)), JSON.stringify(node.logs)]
    expect(logs.join()).not.toMatch(/lunch|noon/)
  }
  expect(documentOf(bob).service[1].profiles).toContain(DIRECT_PROFILE)
  expect((await keyCaller(net).call(bob, 'anp.get_capabilities', {})).result).toMatchObject({
    supported_profiles: expect.arrayContaining([DIRECT_PROFILE]),
    supported_content_types: ['text/plain', 'application/json', MANIFEST_TYPE],
  })
})

test('only saved peers and those whom a rule allows get in, and a block wins on either side', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { alice, bob, send } = await friends(net)
  await bob.api.peers.remove({ name: 'alice' })
  await bob.api.allow.add({ what: 'grants', who: alice.did })
  expect(await send('1')).toMatchObject({ state: 'failed', error: { code: 'forbidden' } })
  expect((await writer(net, bob).send({ text: 'x' })).error.data.anp_code).toBe('direct.policy_violation')
  await bob.api.allow.add({ what: 'messages', who: 'domain:alice.test' })
  expect((await send('2')).state).toBe('delivered')
  await bob.api.blocks.add({ who: alice.did })
  expect((await send('3')).error?.code).toBe('forbidden')
  await bob.api.blocks.remove({ who: alice.did })

  const lift = net.intercept({ method: DIRECT_SEND }, refuseConnection)
  const queued = await send('4')
  expect(queued).toMatchObject({ state: 'queued', trouble: { code: 'unreachable' } })
  await alice.api.blocks.add({ who: bob.did })
  lift()
  await expect(send('5')).rejects.toMatchObject({ code: 'forbidden' })
  await net.settle()
  expect((await alice.api.messages.get({ id: queued.id })).state).toBe('failed')
  expect(await inbox(bob)).toEqual(['2'])
})

test('a credential admits its holder once, though an answer is lost, until it is revoked', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { alice, bob, send } = await friends(net)
  const issuer = await net.join('issuer')
  await bob.api.peers.remove({ name: 'alice' })
  await bob.api.allow.add({ what: 'messages', who: ruleFor(issuer) })
  expect((await send('none')).error?.code).toBe('credential_required')
  const { id } = await grant(issuer, alice)
  let lost = 0
  net.intercept({ method: DIRECT_SEND }, (pass, trip, clock) =>
    trip.body?.includes('"credentials"') && lost++ === 0 ? dropAnswer(pass, trip, clock) : pass(),
  )
  const shown = await send('shown')
  await net.settle()
  expect(lost).toBe(1)
  expect((await alice.api.messages.get({ id: shown.id })).state).toBe('delivered')
  await issuer.api.credentials.revoke({ id })
  await net.clock.advance(2 * MINUTE)
  expect((await send('revoked')).error?.code).toBe('credential_revoked')
  expect(await inbox(bob)).toEqual(['shown'])
})

test.each([4, 5])('messages arrive once and in order through losses and crashes (seed %i)', async (seed) => {
  await using net = createTestNetwork({ seed })
  const { alice, bob, send } = await friends(net)
  const draw = (): number => (net.random(1)[0] as number) % 4
  net.intercept({ method: DIRECT_SEND }, (pass, ...rest) =>
    ([dropRequest, dropAnswer][draw()] ?? (() => pass()))(pass, ...rest),
  )
  const texts = Array.from({ length: 12 }, (_, at) => `n${at}`)
  for (const text of texts) {
    await send(text, { wait: undefined })
    await net.clock.advance(draw() * 3)
    await [alice, bob][draw()]?.restart()
  }
  await net.settle()
  expect(net.trips({ method: DIRECT_SEND }).length).toBeGreaterThan(texts.length)
  expect(await inbox(bob)).toEqual(texts)
  const { items } = await alice.api.messages.list({ direction: 'out' })
  expect(items.map(({ state }) => state)).toEqual(texts.map(() => 'delivered'))
})

test.each(['alice', 'bob'] as const)('a retry is known after %s has taken a new DID', async (who) => {
  await using net = createTestNetwork({ seed: 6 })
  const nodes = await friends(net)
  const lift = net.intercept({ method: DIRECT_SEND }, dropAnswer)
  const { id } = await nodes.send('once')
  await nodes[who].api.keys.rotate({ root: true })
  lift()
  await net.settle()
  expect((await nodes.alice.api.messages.get({ id })).state).toBe('delivered')
  expect(await inbox(nodes.bob)).toEqual(['once'])
})

test('a request that something on the way repeats is still delivered, once', async () => {
  await using net = createTestNetwork({ seed: 16 })
  const { alice, bob, send } = await friends(net)
  net.intercept({ method: DIRECT_SEND }, (pass) => pass().then(() => pass()), 1)
  const { id } = await send('once')
  await net.settle()
  expect((await alice.api.messages.get({ id })).state).toBe('delivered')
  expect(await inbox(bob)).toEqual(['once'])
})

test('a key returns the same message, and refuses another', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { alice, bob, send } = await friends(net)
  const request = { peer: bob.did, text: 'pay', key: 'k' }
  const api = alice.process?.api as TestNode['api']
  const [one, two] = await net.clock.run(
    Promise.all([api.messages.send(request), api.messages.send(request)]),
  )
  expect(two.id).toBe(one.id)
  expect(await send('pay', { key: 'k', peer: bob.url })).toMatchObject({ id: one.id, state: 'delivered' })
  await expect(send('pay twice', { key: 'k' })).rejects.toMatchObject({ code: 'idempotency_conflict' })
  await expect(send('pay', { key: 'k', peer: alice.did })).rejects.toMatchObject({
    code: 'idempotency_conflict',
  })
  expect(await inbox(bob)).toEqual(['pay'])
})

test("another implementation gets ANP's answers and errors", async () => {
  await using net = createTestNetwork({ seed: 8 })
  const bob = await net.join('bob')
  await bob.api.allow.add({ what: 'messages', who: 'anyone' })
  const { send } = writer(net, bob)
  const ids = { message_id: 'm', operation_id: 'o' }
  const { result } = await send({ text: 'hi' }, { ...ids, content_type: 'text/plain; charset=utf-8' })
  expect(result).toEqual({ accepted: true, ...ids, target_did: bob.did, accepted_at: expect.any(String) })
  await bob.api.messages.remove({ id: (await bob.api.messages.list()).items[0]?.id as string })
  expect((await send({ text: 'hi' }, { message_id: 'm' })).result.accepted_at).toBe(result.accepted_at)

  const cases: [JsonObject, object, number][] = [
    [{ text: 'other' }, { message_id: 'm' }, 1008],
    [{ text: 'hi' }, { operation_id: 'o' }, 1008],
    [{ text: 'hi' }, { message_id: undefined }, 1003],
    [{ payload_b64u: 'AA' }, { content_type: 'image/png' }, 1009],
    [{}, {}, 2002],
    [{ text: 'hi', payload: {} }, {}, 2002],
    [{ text: 'hi', payload_b64u: 'AA' }, {}, 2002],
    [{ payload: [1] }, { content_type: 'application/json' }, 2002],
    [{ payload: { attachments: [] } }, { content_type: MANIFEST_TYPE }, 2002],
  ]
  for (const [body, meta, code] of cases)
    expect((await send(body, meta)).error?.code, JSON.stringify([body, meta])).toBe(code)
  expect(await inbox(bob)).toEqual([])

  // Ids are their sender's own.
  await writer(net, bob).send({ text: 'mine' }, ids)
  expect(await inbox(bob)).toEqual(['mine'])
})

test('what cannot be sent is refused before it is stored, and a false acknowledgement is not believed', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { alice, send } = await friends(net, { alice: { limits: { envelope: '64KiB' } } })
  await expect(send('x'.repeat(65_000))).rejects.toMatchObject({ code: 'too_large' })
  await expect(send('both', { json: {} })).rejects.toMatchObject({ code: 'invalid_input' })
  expect(alice.keys('message')).toEqual([])
  net.intercept(
    { method: DIRECT_SEND },
    rewrite((json) => (json.result.message_id = 'another')),
  )
  const sent = await send('hi')
  expect(sent.error?.code).toBe('invalid_output')
  await expect(send('re', { peer: alice.did, replyTo: sent.id })).rejects.toThrow(/was exchanged with/)
})

test('strangers share one quota, a full inbox holds a message back, and removing makes room', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const limits = { strangerStored: '4KiB', peerStored: '4KiB' }
  const { alice, bob, send } = await friends(net, {
    bob: { messages: limits },
    alice: { messages: { pending: 2 } },
  })
  await bob.api.allow.add({ what: 'messages', who: 'anyone' })
  const text = 'x'.repeat(2000)
  expect((await writer(net, bob).send({ text })).code).toBeUndefined()
  expect((await writer(net, bob).send({ text })).error.message).toContain('messages.strangerStored')

  expect((await send(text)).state).toBe('delivered')
  expect((await send('held')).trouble?.message).toContain('messages.peerStored')
  const withdrawn = await send('withdrawn', { wait: undefined })
  await expect(send('too many')).rejects.toThrow('messages.pending')
  await alice.api.messages.remove({ id: withdrawn.id })
  await bob.api.messages.remove({
    id: (await bob.api.messages.list({ peer: 'alice' })).items[0]?.id as string,
  })
  await net.settle()
  expect(await inbox(bob)).toEqual([text, 'held'])
})

test('retention leaves nothing of a message, delivered or not', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const settings = { limits: { retention: '1h' } }
  const { alice, bob, send } = await friends(net, { alice: settings, bob: settings })
  await send('old', { key: 'k' })
  net.intercept({ method: DIRECT_SEND }, refuseConnection)
  const { id } = await send('lost')
  await net.clock.advance(56 * MINUTE)
  expect(await inbox(bob)).toEqual(['old'])
  await net.clock.advance(HOUR / 10)
  for (const node of [alice, bob]) expect([...node.keys('message'), ...node.keys('log/messages')]).toEqual([])
  expect(alice.keys('outbox/')).toEqual([])
  const events = (await agentOf(net, alice, 'agent', ['anyone'])).events()
  expect(events.filter(({ type }) => type === 'message.failed')).toMatchObject([
    { message: id, code: 'gone' },
  ])
})

test('pages go back from the newest, and a position misses nothing', async () => {
  await using net = createTestNetwork({ seed: 12 })
  const { alice, bob, send } = await friends(net)
  for (const text of 'abc') await send(text)
  const texts = ({ items }: { items: { text?: string | undefined }[] }) =>
    items.map(({ text }) => text).join('')
  const first = await bob.api.messages.list({ limit: 2 })
  const second = await bob.api.messages.list({ limit: 2, cursor: first.next })
  expect([texts(first), texts(second), second.next]).toEqual(['cb', 'a', undefined])
  const oldest = await bob.api.messages.list({ limit: 2, after: '0' })
  expect(texts(await bob.api.messages.list({ after: oldest.position }))).toBe('c')

  const waiting = bob.process?.api.messages.list({ after: first.position, wait: '1h' })
  await bob.api.messages.send({ peer: alice.did, text: 'not for the inbox' })
  await net.clock.advance(MINUTE)
  await send('d')
  const news = await net.clock.run(waiting as NonNullable<typeof waiting>)
  expect(texts(news)).toBe('d')
  expect(net.clock.monotonic()).toBeLessThan(2 * MINUTE)
  expect(await bob.api.messages.list({ wait: '5s' })).toEqual({ items: [], position: news.position })
  await expect(bob.api.messages.list({ after: '99' })).rejects.toMatchObject({ code: 'invalid_input' })
})

test('an agent token writes to, reads and hears of only its own peers', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { alice, bob, send } = await friends(net)
  const carol = writer(net, bob)
  await bob.api.peers.add({ name: 'carol', peer: carol.did })
  await send('from alice')
  await carol.send({ text: 'from carol' })
  const [hidden] = (await bob.api.messages.list()).items
  const agent = await agentOf(net, bob, 'agent', [alice.did])
  expect((await agent.call('messages.list')).items).toMatchObject([{ text: 'from alice' }])
  expect(agent.events()).toMatchObject([{ type: 'message.received', peer: alice.did }])
  for (const [name, input, code] of [
    ['messages.get', { id: hidden?.id }, 'not_found'],
    ['messages.send', { peer: 'alice', text: 'hi', replyTo: hidden?.id }, 'not_found'],
    ['messages.send', { peer: 'carol', text: 'hi' }, 'forbidden'],
    ['messages.list', { peer: 'carol' }, 'forbidden'],
    ['messages.remove', { id: hidden?.id }, 'forbidden'],
  ] as const)
    await expect(agent.call(name, input), name).rejects.toMatchObject({ code })
  expect((await agent.call('messages.send', { peer: 'alice', text: 'hi' })).state).toBe('queued')
})

/** Alice's message with one file, caught on its way, so that a test can send it as another implementation would. */
async function caught(net: TestNetwork) {
  const { alice, bob, send } = await friends(net)
  const upload = alice.process?.files.upload([{ name: 'a.txt', bytes: Buffer.from('abc') }])
  const files = await net.clock.run(Promise.resolve(upload))
  net.intercept({ method: DIRECT_SEND }, refuseConnection)
  const { id } = await send('see', { files })
  const { body } = JSON.parse(net.trips({ method: DIRECT_SEND })[0]?.body as string).params
  const deliver = async () => {
    const meta = { profile: DIRECT_PROFILE, message_id: id, content_type: MANIFEST_TYPE }
    await (await callerOf(net, alice)).call(bob, DIRECT_SEND, body, meta)
    return (await bob.api.messages.list()).items[0]?.id as string
  }
  return { bob, manifest: body.payload.attachments[0], deliver }
}

test('files that their sender does not push are fetched, also after a crash, under a safe name', async () => {
  await using net = createTestNetwork({ seed: 14 })
  const { bob, manifest, deliver } = await caught(net)
  manifest.filename = '../../.bashrc'
  const lift = net.intercept({ from: bob, method: 'attachment.get_download_ticket' }, refuseConnection)
  const id = await deliver()
  expect(await bob.api.messages.get({ id, wait: '1s' })).toMatchObject({
    state: 'receiving',
    trouble: { code: 'unreachable' },
  })
  await bob.restart()
  lift()
  const { state, files } = await bob.api.messages.get({ id, wait: '1h' })
  expect({ state, files }).toMatchObject({ state: 'received', files: [{ name: '_.bashrc', bytes: 3 }] })
  expect([...bob.keys('message-moving/'), ...bob.keys('message-pending/')]).toEqual([])
})

test('a file that does not match its digest fails its message', async () => {
  await using net = createTestNetwork({ seed: 15 })
  const { bob, manifest, deliver } = await caught(net)
  manifest.digest.value_b64u = 'A'.repeat(43)
  const message = await bob.api.messages.get({ id: await deliver(), wait: '1h' })
  expect(message).toMatchObject({ state: 'failed', error: { code: 'digest_mismatch' } })
})
