import { expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { createTestNetwork, dropRequest } from '../support/network.ts'
import { both, HOUR, keyCaller, NEGOTIATE, pair, rewrite, SUBMIT, signerOf, submission } from './support.ts'

const WANT_ECHO = { intent: {}, requiredCapabilities: ['echo'] }

test('a need finds the matching offers that admit the caller', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, handler } = await pair(net)
  await worker.offer('translate', handler, { allow: [requester.did] })
  await worker.offer('translate-law', handler)
  const match = async (need: string) => (await requester.api.peers.match({ peer: worker.url, need })).items

  expect(await match('a translation')).toMatchObject([{ id: 'translate' }])
  expect(await match('weather')).toEqual([])
})

test('terms name both parties, price and deadline, and are reused while they last', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, delegate } = await pair(net, { offer: { price: '2 USD', deadline: '1m' } })
  await delegate('a', { maxPrice: '2 USD' })
  const id = await delegate('b', { maxPrice: '3 USD' })
  await net.settle()

  expect(await requester.task(id)).toMatchObject({
    terms: { worker: worker.did, requester: requester.did, price: '2 USD', deadline: 'PT60S' },
    receipt: { credentialSubject: { price: '2 USD' } },
  })
  expect(net.trips({ method: NEGOTIATE })).toHaveLength(1)
  await expect(delegate()).rejects.toMatchObject({ code: 'price_exceeded' })
})

test.each<[JsonObject, number]>([
  [{ requiredCapabilities: ['echo', 'other'] }, 1601],
  [{ mode: 'natural_language' }, 1602],
  [{ callerCapabilities: { supportedProfiles: ['other'] } }, 1603],
  [{ constraints: { requiredSecurityProfile: 'direct-e2ee' } }, 1604],
])("negotiating %j gets ANP's error %i", async (body, number) => {
  await using net = createTestNetwork({ seed: 2 })
  const worker = await net.join('worker')

  expect((await keyCaller(net).call(worker, NEGOTIATE, { intent: {}, ...body })).error.code).toBe(number)
})

test("a priced offer is refused without terms, with another's, and with lapsed ones", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const offer = { price: '1 USD', allow: ['anyone'] }
  const { worker, handler } = await pair(net, { offer, worker: { tasks: { termsLifetime: '10s' } } })
  const [owner, other] = [keyCaller(net), keyCaller(net)]
  const cited = { terms_digest: (await owner.call(worker, NEGOTIATE, WANT_ECHO)).result.negotiationDigest }

  expect((await owner.call(worker, SUBMIT, submission())).code).toBe('terms_required')
  expect((await other.call(worker, SUBMIT, submission('t1', cited))).code).toBe('terms_required')
  expect((await owner.call(worker, SUBMIT, submission('t1', cited))).code).toBeUndefined()
  await net.clock.advance(11_000)
  expect((await owner.call(worker, SUBMIT, submission('t2', cited))).code).toBe('terms_required')
  expect(handler).toHaveBeenCalledOnce()
})

test('terms that lapse on the way are agreed again', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { delegate, states, handler } = await pair(net, { worker: { tasks: { termsLifetime: '10s' } } })
  const mend = net.intercept({ method: SUBMIT }, dropRequest)
  const id = await delegate()
  await net.clock.advance(20_000)
  mend()
  await net.settle(HOUR)

  expect(await states(id)).toEqual(both('completed'))
  expect(net.trips({ method: NEGOTIATE })).toHaveLength(2)
  expect(handler).toHaveBeenCalledOnce()
})

test.each([
  ['2 USD', { state: 'completed', price: '2 USD' }, 2],
  ['3 USD', { state: 'rejected', error: { code: 'price_exceeded' } }, 1],
])('withdrawn terms are agreed again, never above maxPrice: %s', async (price, outcome, runs) => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, delegate, offer, handler } = await pair(net, { offer: { price: '1 USD' } })
  await delegate('a', { maxPrice: '2 USD' })
  await net.settle()
  await offer({ price })
  const id = await delegate('b', { maxPrice: '2 USD' })
  await net.settle()

  expect(await requester.task(id)).toMatchObject(outcome)
  expect(handler).toHaveBeenCalledTimes(runs)
})

test('terms that the worker did not sign are refused', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { delegate } = await pair(net, { offer: { price: '9 USD' } })
  const cheapen = rewrite(({ result }) => (result.x_terms.price = result.x_candidates[0].price = '1 USD'))
  net.intercept({ method: NEGOTIATE }, cheapen)

  await expect(delegate('a', { maxPrice: '1 USD' })).rejects.toMatchObject({ code: 'bad_signature' })
})

const doubling = Object.fromEntries(
  Array.from({ length: 60 }, (_, at) => {
    const next = { $ref: `#/$defs/d${at + 1}` }
    return [`d${at}`, at === 59 ? { type: 'number' } : { anyOf: [next, next] }]
  }),
)

test.each<[string, JsonObject]>([
  ['a pattern that backtracks', { pattern: '^(a+)+$' }],
  ['references that double', { $defs: doubling, $ref: '#/$defs/d0' }],
  ['a remote reference', { $ref: 'https://schemas.test/a.json' }],
])("a peer's schema with %s is answered, and nothing is sent or fetched", async (_name, schema) => {
  await using net = createTestNetwork({ seed: 2 })
  const { worker, delegate } = await pair(net)
  const signer = await signerOf(worker)
  const plant = rewrite(async ({ result }) => {
    const { proof: _proof, ...terms } = result.x_terms
    result.x_candidates[0].inputSchema = schema
    result.x_terms = await addProof(
      { ...terms, inputSchemaDigest: digestOf(schema) },
      signer,
      net.clock.now(),
    )
  })
  net.intercept({ method: NEGOTIATE }, plant)

  await expect(delegate(`${'a'.repeat(200)}!`)).rejects.toMatchObject({
    code: expect.stringMatching(/^(invalid_input|invalid_schema|too_large)$/),
  })
  expect([...net.trips({ method: SUBMIT }), ...net.trips({ to: undefined })]).toEqual([])
})

test('a URL that leads to another node at each asking is not chased for ever', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const requester = await net.join('requester')
  const url = 'https://pool.test'
  const pool = [await net.join('a', { url }), await net.join('b', { url })]
  let shown = 0
  net.intercept({ from: requester }, (pass, trip) => {
    if (trip.url === url) shown = 1 - shown
    return pass(pool[trip.method === 'GET' ? shown : 1 - shown])
  })

  await expect(requester.delegate(url, 'echo', 'hi')).rejects.toMatchObject({ code: 'wrong_recipient' })
  expect(net.trips({ method: NEGOTIATE })).toHaveLength(2)
})
