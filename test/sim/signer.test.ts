import { beforeEach, expect, test, vi } from 'vitest'
import { readCredential } from '../../did/credential/index.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { Refusal } from '../../did/refusal.ts'
import { seedSigner } from '../../did/signer.ts'
import type { ExternalKey } from '../../node/identity/signers/index.ts'
import { sha256 } from '../did/fixtures.ts'
import { createTestNetwork, refuseConnection, type TestNetwork } from '../support/network.ts'
import { expectEvidence, page, STATUS_AGE_MS, vouched } from './keys-support.ts'
import { both, GET, MINUTE, pair, takes, UPDATE } from './support.ts'

const device = { isUp: true }
const IN_DEVICE = { keys: { signer: 'pkcs11:object=first' } }

function keyAt(uri: string): ExternalKey {
  const signer = seedSigner(sha256(uri), '')
  return {
    publicKey: ed25519.keyPair(sha256(uri)).publicKey,
    sign: async (message) => (device.isUp ? signer.sign(message) : Promise.reject(outage())),
    close: async () => {},
  }
}

const outage = () => new Refusal('unavailable', 'the node cannot sign just now', { retryAfterMs: 1000 })

vi.mock('../../node/identity/signers/index.ts', () => ({
  SIGNER_SECRETS: [],
  openExternalKey: (uri: string) => keyAt(uri),
  findExternalKey: async (uri: string) => (device.isUp ? keyAt(uri) : Promise.reject(outage())),
}))

beforeEach(() => void (device.isUp = true))

/** A task whose handler has returned while the worker's signer is down. */
async function unsignedTask(net: TestNetwork, handler = takes(net, 2000)) {
  const parties = await pair(net, { worker: IN_DEVICE, handler })
  const id = await parties.delegate('hi', { deadline: '10s' })
  await net.clock.advance(1000)
  device.isUp = false
  await net.clock.advance(2000)
  const expectEnd = async (state: string) => {
    await net.settle()
    expect(await parties.states(id)).toEqual(both(state))
    expect(parties.handler).toHaveBeenCalledOnce()
    expect(parties.worker.keys(`task-part/${id}/output`)).toEqual([])
    await expectEvidence(id, [parties.requester, parties.worker])
  }
  return { ...parties, id, expectEnd }
}

test('an outcome waits for the signer across a crash, past the deadline and against cancels', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { requester, worker, id, states, expectEnd } = await unsignedTask(net)
  await worker.restart()
  await requester.api.tasks.cancel({ id })
  await worker.api.tasks.cancel({ id })
  await net.clock.advance(30_000)
  expect(await states(id)).toEqual(both('working'))
  device.isUp = true
  await expectEnd('completed')

  const { output, receipt } = (await requester.task(id)) as any
  const { startedAt, finishedAt } = receipt.credentialSubject
  expect(output).toBe('hi')
  expect(Date.parse(finishedAt) - Date.parse(startedAt)).toBeLessThan(3000)
})

test('files and a large output wait for the signer across a crash', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const large = 'x'.repeat(2 ** 20)
  const { requester, worker, id, expectEnd } = await unsignedTask(net, async (_input, task) => {
    await task.attach('a.txt', 'one')
    return takes(net, 2000)(large, task)
  })
  await worker.restart()
  device.isUp = true
  await expectEnd('completed')

  const { output, outputFiles } = await requester.task(id)
  expect([output === large, outputFiles]).toMatchObject([true, [{ name: 'a.txt', size: 3 }]])
})

test('a cancel that is first to find the signer back does not replace the outcome', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { worker, id, expectEnd } = await unsignedTask(net)
  device.isUp = true
  await worker.api.tasks.cancel({ id })

  await expectEnd('completed')
})

test('a failure waits as a result does', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { expectEnd } = await unsignedTask(net, takes(net, MINUTE))
  await net.clock.advance(10_000)
  device.isUp = true

  await expectEnd('expired: expired')
})

test('a rotation to a local key releases what waited for a signer that is lost', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { worker, expectEnd } = await unsignedTask(net)
  await expect(worker.api.keys.rotate({})).rejects.toMatchObject({ code: 'unavailable' })
  await worker.api.keys.rotate({ signer: 'local' })
  await worker.restart()

  await expectEnd('completed')
})

test('a receipt that must be signed again waits for the signer', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { worker, delegate, states } = await pair(net, { worker: IN_DEVICE, handler: takes(net, 2000) })
  const mends = [UPDATE, GET].map((method) => net.intercept({ method }, refuseConnection))
  const id = await delegate()
  await net.clock.advance(3000)
  await expect(worker.api.keys.rotate({})).rejects.toThrow('has had')
  await worker.api.keys.rotate({ compromised: true, signer: 'pkcs11:object=second' })
  device.isUp = false
  for (const mend of mends) mend()
  await net.clock.advance(20_000)
  expect(await states(id)).toEqual(['working', 'completed'])
  device.isUp = true
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
})

test('a task that is canceled in the queue does not start while its receipt waits', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const options = { worker: IN_DEVICE, handler: takes(net, 3000), offer: { concurrency: 1 } }
  const { worker, delegate, states, handler } = await pair(net, options)
  await delegate()
  await net.clock.advance(100)
  const id = await delegate()
  await net.clock.advance(1500)
  device.isUp = false
  await worker.api.tasks.cancel({ id })
  await net.clock.advance(5000)
  device.isUp = true
  await net.settle()

  expect(await states(id)).toEqual(both('canceled: canceled'))
  expect(handler).toHaveBeenCalledOnce()
})

test("a pull offer's complete is taken once, and its task is not offered again", async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { requester, worker, states } = await pair(net, { worker: IN_DEVICE })
  await worker.api.offers.add({ name: 'pull', handler: { type: 'pull' }, allow: ['anyone'], attempts: 2 })
  const { id } = await requester.delegate(worker.did, 'pull', 'hi')
  const lease = (await worker.api.work.claim({ wait: '5s' })).items[0]?.lease as string
  device.isUp = false
  for (const output of ['first', 'second']) await worker.api.work.complete({ lease, output })
  expect((await worker.api.work.claim({ wait: '61s' })).items).toEqual([])
  device.isUp = true
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect((await requester.task(id)).output).toBe('first')
})

test.each([
  ['worker', false],
  ['requester', false],
  ['requester', true],
] as const)('a new task waits for the signer of the %s (terms at hand: %s)', async (who, hasTerms) => {
  await using net = createTestNetwork({ seed: 29 })
  const parties = await pair(net, { [who]: IN_DEVICE })
  const { requester, delegate, states, handler } = parties
  if (hasTerms) await delegate()
  await net.settle()
  handler.mockClear()
  device.isUp = false
  const [id, hasty] = [await delegate(), await delegate('hi', { deadline: '2s' })]
  await parties[who].restart()
  await net.clock.advance(5000)
  expect((await requester.task(id)).state).toBe('queued')
  device.isUp = true
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect((await requester.task(hasty)).error?.message).toContain('cannot sign')
  expect(handler).toHaveBeenCalledOnce()
})

test('an issuer stores a revocation, and never serves the list from before it', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const { issuer, requester, attempt, issued } = await vouched(net, IN_DEVICE)
  const url = readCredential(issued.credential).status[0]?.url as string
  device.isUp = false
  expect(await attempt()).toBe('completed')
  const issuing = issuer.api.credentials.issue({ subject: requester.did, type: 'Other' })
  await expect(issuing).rejects.toMatchObject({ code: 'unavailable' })
  await issuer.api.credentials.revoke({ id: issued.id })
  expect((await page(net, issuer, url)).status).toBe(503)
  await issuer.restart()
  await net.clock.advance(STATUS_AGE_MS)
  expect(await attempt({ deadline: '2s' })).toBe('status_unknown')
  device.isUp = true
  await net.clock.advance(2000)

  expect(await attempt()).toBe('credential_revoked')
})

test('the description and the seals of the audit log recover', async () => {
  await using net = createTestNetwork({ seed: 29 })
  const node = await net.join('node', IN_DEVICE)
  device.isUp = false
  await node.restart()
  expect((await page(net, node, `${node.url}/ad.json`)).status).toBe(503)
  expect((await node.api.audit.verify({})).unsealed).toBeGreaterThan(0)
  device.isUp = true
  await net.clock.advance(2000)

  expect(node.keys('audit-seal/')).toHaveLength(1)
  expect((await page(net, node, `${node.url}/ad.json`)).json).toHaveProperty('proof')
  expect(await node.api.audit.verify({})).toMatchObject({ valid: true, unsealed: 0 })
})
