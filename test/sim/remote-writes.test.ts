import { expect, test } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import { sleep } from '../../node/core/world.ts'
import type { AnpNode } from '../../node/create-node.ts'
import { toRpcError } from '../../protocol/errors.ts'
import {
  createTestNetwork,
  delay,
  dropAnswer,
  dropRequest,
  type Fault,
  refuseConnection,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { agent, byHand, expectSound, GATE, lineageOf, refusalOf, using } from './grants-support.ts'
import { lenders, SPACE, traces, wire, write } from './sharing-support.ts'
import { codeOf, INJECTION, keysOf } from './spaces-support.ts'
import { documentOf, keyCaller, MINUTE, rewrite, signerOf } from './support.ts'
import { audited, grant, MAX_AGE, ruleFor } from './trust-support.ts'

const PROPOSE = { method: wire('propose') }
const NOTE = 'memory/note'

async function writers(net: TestNetwork, settings?: { owner?: SettingsInput; holder?: SettingsInput }) {
  const { owner, holder, share } = await lenders(net, settings)
  const { id } = await share({ actions: ['read', 'write', 'forget'] })
  const commitsOf = async (key: string) => (await lineageOf(owner)).filter((one) => one === key).length
  const outcome = async (number = 1) => {
    await net.settle()
    return holder.api.state.outcome({ number })
  }
  return { owner, holder, share, id, commitsOf, outcome, ...using(holder, owner) }
}

test("a write commits as a peer's, with the kernel's receipt, and its id keeps its outcome", async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { owner, holder, id, put, commitsOf } = await writers(net)
  const first = await put(NOTE, { id: 'n1' })

  expect(first).toMatchObject({ disposition: 'commit', id: 'n1', records: [{ key: NOTE, revision: 1 }] })
  expect(first.receipt).toMatchObject({ issuer: owner.did, proposer: holder.did, head: first.head })
  expect(() =>
    new DidDocument(owner.did, documentOf(owner)).verify(first.receipt as JsonObject, 'it'),
  ).not.toThrow()
  const { items } = await owner.api.memory.history({ space: SPACE, key: NOTE })
  expect(items).toMatchObject([{ trust: 'peer', writer: holder.did, authority: id }])
  expect(audited(owner, 'memory.written')).toMatchObject([{ grant: id, records: first.records }])
  expect(traces(holder, 'About memory/note')).toEqual([])
  expect(await codeOf(put(NOTE))).toBe('stale')
  expect((await holder.api.state.remove({ to: owner.did, key: GATE })).disposition).toBe('commit')
  await owner.api.grants.revoke({ id })
  expect(await put(NOTE, { id: 'n1' })).toEqual(first)
  expect(await codeOf(put(NOTE, { id: 'n1', title: 'other' }))).toBe('idempotency_conflict')
  expect(await commitsOf(NOTE)).toBe(1)
  await expectSound(owner)
})

test('the owner keeps an outcome under its id, and refuses that id for anything else', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { owner, holder, id } = await writers(net)
  const hand = await byHand(net, holder, owner)
  const first = await hand.put(id, NOTE, { id: 'n1' })

  expect([first.verdict, await hand.put(id, NOTE, { id: 'n1' })]).toEqual(['commit', first])
  expect((await hand.put(id, 'memory/other', { id: 'n1' })).verdict).toBe('idempotency_conflict')
})

type Parties = { owner: TestNode; holder: TestNode }
const crashing =
  (side: keyof Parties, afterMs: number) =>
  (parties: Parties): Fault =>
  async (pass, trip, clock) => {
    void pass().catch(() => {})
    await sleep(clock, afterMs)
    parties[side].crash()
    return dropRequest(pass, trip, clock)
  }

test.each<[string, (parties: Parties) => Fault]>([
  ['the peer is down', () => refuseConnection],
  ['the answer is lost', () => dropAnswer],
  ['the answer has no receipt', () => rewrite(({ result }) => delete result.receipt)],
  ['the owner crashes before its commit', crashing('owner', 0)],
  ['the owner crashes after its commit', crashing('owner', 20)],
  ['the holder crashes', crashing('holder', 20)],
])('a write commits once when %s', async (_name, fault) => {
  await using net = createTestNetwork({ seed: 2 })
  const parties = await writers(net)
  const { owner, holder, put, outcome, commitsOf } = parties
  net.intercept(PROPOSE, fault(parties), 1)
  expect((await put(NOTE, { wait: '0s' })).disposition).toBe('queued')
  await net.clock.advance(50)
  for (const node of [owner, holder]) if (node.process === undefined) await node.start()

  expect(await outcome()).toMatchObject({ disposition: 'commit', receipt: { issuer: owner.did } })
  expect([await commitsOf(NOTE), net.trips(PROPOSE).length]).toEqual([1, 2])
})

test.each<[string, (parties: Parties & { id: string }, net: TestNetwork) => Promise<unknown>]>([
  ['the grant is revoked', ({ owner, id }) => owner.api.grants.revoke({ id })],
  ["the owner's key is replaced", ({ owner }) => owner.api.keys.rotate({ compromised: true })],
  ["the owner's root is rotated", ({ owner }) => owner.api.keys.rotate({ root: true })],
  ["the holder's root is rotated", ({ holder }) => holder.api.keys.rotate({ root: true })],
  [
    'a retry is refused for its signature',
    async (_parties, net) => {
      const error = toRpcError(new Refusal('bad_signature', 'that key is not listed'))
      net.intercept(
        PROPOSE,
        rewrite((json) => Object.assign(json, { result: undefined, error })),
        1,
      )
    },
  ],
  [
    "the holder's clock is wrong for a while",
    async ({ holder }, net) => {
      holder.skewMs = -10 * MINUTE
      net.clock.after(MINUTE, () => (holder.skewMs = 0))
    },
  ],
])('a commit whose answer was lost is still reported after %s', async (_name, change) => {
  await using net = createTestNetwork({ seed: 3 })
  const parties = await writers(net)
  const { owner, put, outcome, commitsOf } = parties
  net.intercept(PROPOSE, dropAnswer, 1)
  const lift = net.intercept(PROPOSE, refuseConnection)
  expect(await put(NOTE)).toMatchObject({ disposition: 'queued', code: 'unreachable' })
  await change(parties, net)
  lift()

  expect([(await outcome()).disposition, await commitsOf(NOTE)]).toEqual(['commit', 1])
  await expectSound(owner)
})

test('writes that wait leave in order, also after a rotation, and no more than limits.queuedWrites wait', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { owner, holder, put, outcome } = await writers(net, { holder: { limits: { queuedWrites: 3 } } })
  const lift = net.intercept(PROPOSE, refuseConnection)
  for (const ifRevision of [0, 1, 2]) await put(NOTE, { ifRevision, body: ifRevision, wait: '0s' })
  expect(await refusalOf(put('memory/more'))).toMatch(/^rate_limited.*limits.queuedWrites/)
  await holder.api.keys.rotate({ root: true })
  await holder.restart()
  lift()

  expect((await outcome(3)).records).toEqual([{ key: NOTE, revision: 3 }])
  expect((await put('memory/more')).disposition).toBe('commit')
  await expectSound(owner)
})

test.each<[string, object, object, boolean?]>([
  ['another key', {}, {}, true],
  ['another proposal', { proposalDigest: `sha-256:${'A'.repeat(43)}` }, {}],
  ['another outcome', {}, { disposition: 'reject' }],
])('a receipt with %s is not believed', async (_name, claims, answer, isForged) => {
  await using net = createTestNetwork({ seed: 5 })
  const { owner, put, outcome } = await writers(net)
  const real = await signerOf(owner)
  const signer = isForged ? { ...keyCaller(net).signer, keyId: real.keyId } : real
  const lie = rewrite(async ({ result }) => {
    const { proof: _, ...receipt } = result.receipt
    Object.assign(result, answer, {
      receipt: await addProof({ ...receipt, ...claims }, signer, net.clock.now()),
    })
  })
  net.intercept(PROPOSE, lie, 1)

  expect(await put(NOTE)).toMatchObject({ disposition: 'queued', code: 'bad_signature' })
  expect((await outcome()).disposition).toBe('commit')
})

test.each([1, 2, 3])(
  'a write that races a revocation commits before it or is refused (seed %i)',
  async (seed) => {
    await using net = createTestNetwork({ seed })
    const { owner, holder, share } = await lenders(net)
    const { api } = holder.process as AnpNode
    const endings = new Set<string>()
    for (let round = 0; round < 12; round++) {
      const { id } = await share({ actions: ['write'] })
      const key = `memory/${round}`
      const writing = api.state.put({ to: owner.did, space: SPACE, key, body: round })
      await net.clock.advance(round % 8)
      await owner.api.grants.revoke({ id })
      const ending = await codeOf(net.clock.run(writing))
      endings.add(ending)
      const lineage = await lineageOf(owner)
      expect(lineage.slice(lineage.lastIndexOf('grant') + 1)).toEqual(
        ending === 'commit' ? [key, 'revoke'] : ['revoke'],
      )
    }

    expect(endings).toEqual(new Set(['commit', 'grant_revoked']))
    await expectSound(owner)
  },
)

test('a write that outlives its short grant goes under the next', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { owner, holder, share } = await lenders(net)
  await share({ actions: ['write'], for: '1m' })
  const lift = net.intercept(PROPOSE, refuseConnection)
  await using(holder, owner).put(NOTE)
  await net.clock.advance(MINUTE)
  const { id } = await share({ actions: ['write'] })
  lift()
  await net.settle()

  expect((await owner.api.memory.history({ space: SPACE, key: NOTE })).items).toMatchObject([
    { authority: id },
  ])
})

test('an unreadable status list defers a write, which is then sent anew', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { owner, holder, share } = await lenders(net)
  const issuer = await net.join('issuer')
  await grant(issuer, holder)
  await share({ actions: ['read', 'write'], require: [ruleFor(issuer)] })
  const { put, read } = using(holder, owner)
  expect(await read()).toBe('ok')
  issuer.crash()
  await net.clock.advance(MAX_AGE)
  const deferred = await put(NOTE)
  expect(deferred).toMatchObject({
    disposition: 'defer',
    code: 'status_unknown',
    receipt: { stage: 'evidence' },
  })
  expect(await read()).toBe('status_unknown')
  expect(await lineageOf(owner)).not.toContain(NOTE)
  await issuer.start()
  await net.clock.advance(MAX_AGE)
  const number = deferred.sent as number

  expect(await codeOf((await agent(net, holder, {}))('state.resend', { number }))).toBe('not_found')
  expect((await holder.api.state.resend({ number })).disposition).toBe('commit')
  expect((await owner.api.state.log({ space: SPACE })).items[0]?.commit.proposal).toMatchObject({
    follows: deferred.id,
  })
  expect(await codeOf(holder.api.state.resend({ number }))).toBe('conflict')
})

test.each([
  ['text like instructions', NOTE, INJECTION],
  ['a role', 'role/clerk', 'File the deliveries.'],
  ['a skill', 'skill/filing', 'File the deliveries.'],
])("%s from a peer waits for review, and is still a peer's once approved", async (_name, key, body) => {
  await using net = createTestNetwork({ seed: 8 })
  const { owner, holder, from, put } = await writers(net)
  expect((await put(key, { body })).disposition).toBe('quarantine')
  for (const page of [await owner.api.memory.list({ space: SPACE }), await holder.api.memory.list(from)])
    expect(keysOf(page)).not.toContain(key)
  const { items } = await owner.api.reviews.list({ space: SPACE })
  await owner.api.reviews.approve({ id: items[0]?.id as string })

  expect(await owner.api.state.get({ space: SPACE, key })).toMatchObject({
    trust: 'peer',
    writer: holder.did,
  })
  await expectSound(owner)
})

test("a peer's forget erases a record, and one that comes before its write stands", async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { owner, holder, put, outcome } = await writers(net)
  const forget = (key: string) => holder.api.memory.forget({ to: owner.did, keys: [key] })
  for (const key of [GATE, GATE, NOTE])
    expect((await forget(key)).receipt).toMatchObject({ disposition: 'commit' })
  expect(traces(owner, 'gate four')).toEqual([])
  expect(await codeOf(put(NOTE))).toBe('forgotten')
  expect(await codeOf(forget('role/main'))).toBe('forbidden')
  expect(await codeOf(put('memory/again', { body: 'Deliveries go to gate four' }))).toBe('forgotten')

  const lift = net.intercept(PROPOSE, refuseConnection)
  const { sent } = await put('memory/late')
  await owner.api.memory.forget({ space: SPACE, keys: ['memory/late'], yes: true })
  lift()
  expect((await outcome(sent)).code).toBe('forgotten')
  expect([owner, holder].flatMap((node) => traces(node, 'About memory/'))).toEqual([])
  await expectSound(owner)
})

test('a peer can neither change nor remove a withheld record, nor have another erased by its retention', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const { owner, holder, put } = await writers(net)
  await write(owner, NOTE, 'Private', { consent: 'withdrawn' })

  expect(await codeOf(put(NOTE, { ifRevision: 1 }))).toBe('forbidden')
  expect(await codeOf(holder.api.state.remove({ to: owner.did, key: NOTE, ifRevision: 1 }))).toBe('forbidden')
  expect(await codeOf(put(GATE, { ifRevision: 1, retainUntil: '2030-01-02T00:00:00Z' }))).toBe('forbidden')
})

test('a secret or a withheld record does not leave the node', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const { put } = await writers(net)

  expect(await codeOf(put(NOTE, { body: `ghp_${'a1B2c3D4e5F6'.repeat(3)}` }))).toBe('secret_detected')
  expect(await codeOf(put(NOTE, { consent: 'withdrawn' }))).toBe('forbidden')
  expect(net.trips(PROPOSE)).toEqual([])
})

test('a grant and its links share limits.grantStored, and what is refused for that takes no room', async () => {
  await using net = createTestNetwork({ seed: 12 })
  const { owner, holder, share } = await lenders(net, { owner: { limits: { grantStored: '20KiB' } } })
  const { id } = await share({ actions: ['write', 'delegate'] })
  const hand = await byHand(net, holder, owner)
  const link = await hand.link(id, holder.did)
  const { put } = using(holder, owner)
  expect((await put(NOTE, { body: 'word '.repeat(4000) })).disposition).toBe('commit')
  const kept = () => owner.keys('').filter((key) => !/^(nonce|expiry|log)/.test(key))
  const before = kept()

  expect(await hand.put(link.id, 'memory/x')).toMatchObject({
    verdict: 'too_large',
    message: expect.stringContaining('limits.grantStored'),
  })
  expect(kept()).toEqual(before)
})

test('a write that waits is not sent to a peer that has been blocked meanwhile', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { owner, holder, put, outcome, commitsOf } = await writers(net)
  const lift = net.intercept(PROPOSE, refuseConnection)
  await put(NOTE)
  await holder.api.blocks.add({ who: owner.did })
  lift()

  expect([(await outcome()).code, await commitsOf(NOTE)]).toEqual(['forbidden', 0])
})

test('a proposal whose own proof does not hold is refused, though its envelope is sound', async () => {
  await using net = createTestNetwork({ seed: 14 })
  const { owner, holder, put, commitsOf } = await writers(net)
  await put(NOTE)
  const { body } = JSON.parse(net.trips(PROPOSE)[0]?.body as string).params
  const proposal = { ...body.proposal, id: 'other', operations: [{ op: 'remove', key: GATE, ifRevision: 1 }] }
  const { code } = await (await byHand(net, holder, owner)).call('propose', { proposal })

  expect([code, await commitsOf(GATE)]).toEqual(['bad_signature', 1])
})

test('a writer that is blocked while its credential is checked is refused', async () => {
  await using net = createTestNetwork({ seed: 15 })
  const { owner, holder, share } = await lenders(net)
  const issuer = await net.join('issuer')
  await grant(issuer, holder)
  await share({ actions: ['write'], require: [ruleFor(issuer)] })
  net.intercept({ from: owner, to: issuer }, delay(1000))
  await using(holder, owner).put(NOTE, { wait: '500ms' })
  await owner.api.blocks.add({ who: holder.did })
  await net.settle()

  expect((await holder.api.state.outcome({ number: 1 })).code).toBe('forbidden')
})
