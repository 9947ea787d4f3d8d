import { expect, test } from 'vitest'
import { digestOf, hashText } from '../../did/digest.ts'
import { addProof } from '../../did/proof.ts'
import { RATE, RATINGS } from '../../protocol/rating.ts'
import { withoutProof } from '../did/fixtures.ts'
import { createTestNetwork, delay, refuseConnection } from '../support/network.ts'
import { directoryAt, memberOf, ring } from './directory-support.ts'
import { move } from './keys-support.ts'
import { consortium, hire, hireAndRate, market, ratingsAt } from './ratings-support.ts'
import { DAY, documentOf, HOUR, MINUTE, rewrite, SUBMIT, signerOf } from './support.ts'
import { agentOf, grant, MAX_AGE, ruleFor, TYPE } from './trust-support.ts'

test('a rating goes round a ring once, and is replaced by the next', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const all = [await directoryAt(net, 'a'), await directoryAt(net, 'b'), await directoryAt(net, 'c')] as const
  await ring(...all)
  const worker = await memberOf(net, 'worker', [all[0]])
  const rater = await memberOf(net, 'rater', [all[0]], {})
  const asker = await memberOf(net, 'asker', [all[1], all[2]], {})
  const id = await hire(net, rater, worker)
  const first = await rater.api.tasks.rate({ id, score: 5 })
  const second = await rater.api.tasks.rate({ id, score: 2 })
  await net.clock.advance(MINUTE)
  const heads = () => all.map(({ disk }) => disk.get('log-head/directory'))
  const before = heads()
  await net.clock.advance(2 * MINUTE)

  expect(first).toMatchObject({ published: true, directories: [{ did: all[0].did, state: 'delivered' }] })
  expect(second.replaced).toBe(5)
  expect(all.map(ratingsAt)).toEqual(all.map(() => [second.rating]))
  expect(heads()).toEqual(before)

  const show = () => asker.api.reputation.show({ peer: worker.did })
  expect(await show()).toMatchObject({ value: 0.5, raters: [], ignored: { untrusted: 1 } })
  await asker.api.reputation.trust({ who: 'domain:rater.test' })
  expect(await show()).toMatchObject({
    value: 0.417,
    raters: [{ did: rater.did, why: 'rule', rule: 'domain:rater.test', scores: [2] }],
    reasons: ['1 trusted rater gave it 2 out of 5: 1 by a rule.'],
  })
  await asker.api.blocks.add({ who: rater.did })
  expect((await show()).raters).toEqual([])
})

test('a rating holds nothing against which a guess at the task could be tried', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { worker, rater } = await market(net)
  await worker.offer('diagnose', () => 'yes', { allow: ['anyone'], unlisted: true, price: '0.37 USD' })
  const ids = []
  for (let count = 0; count < 2; count++)
    ids.push((await rater.delegate(worker.did, 'diagnose', 'no', { maxPrice: '1 USD' })).id)
  await net.settle()
  const [id = '', twin = ''] = ids
  const { rating } = (await rater.api.tasks.rate({ id, score: 5 })) as { rating: any }
  const { documents, ...rest } = rating
  const receipt: any = withoutProof((await rater.task(id)).receipt as any)
  const [signature, time, key] = [/^z\w{80,}$/, /:\d\dZ$/, /^did:\S+#/].map((one) =>
    expect.stringMatching(one),
  )
  const suite = { type: 'DataIntegrityProof', cryptosuite: 'eddsa-jcs-2022', proofPurpose: 'assertionMethod' }
  const signed = { ...suite, created: time, verificationMethod: key, proofValue: signature }
  const task = `sha-256:${hashText(`${rater.did} ${id}`)}`

  expect(documents).toEqual({ issuer: documentOf(rater), worker: documentOf(worker) })
  expect(rest).toEqual({
    type: 'Rating',
    version: '1',
    issuer: rater.did,
    worker: worker.did,
    score: '5',
    seq: expect.stringMatching(/^\d+$/),
    validUntil: expect.stringMatching(/T00:00:00Z$/),
    receipt: {
      digest: digestOf(receipt),
      proof: {
        ...signed,
        '@context': receipt['@context'],
        taskReceipt: { requester: rater.did, state: 'completed', task },
      },
    },
    proof: signed,
  })
  // Both digests cover the task's random id, so even one who knows all else about it cannot confirm a guess.
  const guess = { ...receipt, credentialSubject: { ...receipt.credentialSubject, taskId: twin } }
  expect(digestOf(guess)).not.toBe(rating.receipt.digest)
  expect(id.slice(-12)).not.toBe(twin.slice(-12))
})

test("a credential that a listing shows makes its holder's ratings count in an open directory", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { directory, worker, asker, show } = await market(net)
  const [issuer, audited] = [await net.join('issuer'), await net.join('audited')]
  for (const type of [TYPE, 'Private']) await grant(issuer, audited, { type })
  await audited.api.directory.join({ peer: directory.did, show: [TYPE] })
  const { rating } = await hireAndRate(net, audited, worker, 4)
  await asker.api.reputation.trust({ who: ruleFor(issuer) })

  expect(rating?.credentials).toHaveLength(1)
  expect((await show()).raters).toMatchObject([{ did: audited.did, rule: ruleFor(issuer), scores: [4] }])
})

test("one rater's many ratings are one voice, and own experience outweighs it", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { directory, worker, rater, asker, show } = await market(net)
  await hireAndRate(net, rater, worker, 5)
  const { value } = await show()
  for (let count = 0; count < 6; count++) await hireAndRate(net, rater, worker, 5)

  expect(value).toBe(0.667)
  expect(await show()).toMatchObject({
    value,
    raters: [{ name: 'friend', why: 'saved', scores: [5, 5, 5, 5, 5] }],
  })
  expect(ratingsAt(directory)).toHaveLength(5)
  await hireAndRate(net, asker, worker, 1)
  expect(await show()).toMatchObject({
    value: 0.429,
    parts: [
      { of: 'prior', worth: 0.5, weight: 2 },
      { of: 'tasks', worth: 1, weight: 1 },
      { of: 'scores', worth: 0, weight: 3 },
      { of: 'raters', worth: 1, weight: 1 },
    ],
    own: { completed: 1, scores: [1] },
    ignored: { untrusted: 0 },
  })
})

test('a rating survives a crash and a directory that is down, and that stalls no score', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { directory, worker, rater, asker, show } = await market(net)
  const slow = await directoryAt(net, 'slow')
  await asker.api.directory.join({ peer: slow.did })
  const lift = net.intercept({ method: RATE }, refuseConnection)
  const { directories } = await hireAndRate(net, rater, worker, 4)
  await rater.restart()
  lift()
  await net.settle()
  net.intercept({ to: slow, method: RATINGS }, delay(HOUR))
  const beganMs = net.clock.now()
  const { raters, reasons } = await show()

  expect(directories).toMatchObject([
    { did: directory.did, state: 'waiting', error: { code: 'unreachable' } },
  ])
  expect(raters).toMatchObject([{ scores: [4] }])
  expect(reasons).toContain('1 directory gave no answer.')
  expect(net.clock.now() - beganMs).toBeLessThan(6000)
})

test('what cannot be published counts here only, and says why', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { directory, worker, rater } = await market(net)
  const signer = await signerOf(worker)
  const withoutStub = rewrite(async ({ result }) => {
    result.receipt = await addProof(withoutProof(result.receipt), signer, net.clock.now())
  })
  net.intercept({ method: SUBMIT }, withoutStub, 1)
  const older = await hireAndRate(net, rater, worker, 1)
  const id = await hire(net, rater, worker)
  const kept = await rater.api.tasks.rate({ id, score: 3, private: true })
  await net.settle()

  expect(older).toMatchObject({ published: false, reason: expect.stringContaining('older nodes') })
  expect(kept).toMatchObject({ published: false, directories: [] })
  expect(ratingsAt(directory)).toEqual([])
  expect((await rater.api.reputation.show({ peer: worker.did })).own).toMatchObject({
    completed: 2,
    scores: [3, 1],
  })
  await rater.api.tasks.rate({ id, score: 4 })
  await expect(rater.api.tasks.rate({ id, score: 1, private: true })).rejects.toMatchObject({
    code: 'conflict',
  })
})

test('only the operator rates, and only finished work that another did', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { worker, rater, asker } = await market(net, { asker: { reputation: { agentsRate: true } } })
  const id = await hire(net, rater, worker)
  const codeOf = (call: Promise<unknown>) => call.then(() => 'rated').catch(({ code }) => code as string)
  const byAgent = async (agent: Awaited<ReturnType<typeof agentOf>>) => {
    const { id } = await agent.call('tasks.create', {
      peer: worker.did,
      capability: 'echo',
      input: 1,
      wait: '5s',
    })
    return codeOf(agent.call('tasks.rate', { id, score: 5 }))
  }
  const allowed = await agentOf(net, asker, 'bot', [worker.did])
  await rater.api.tasks.rate({ id, score: 5 })

  expect(await codeOf(worker.api.tasks.rate({ id, score: 5 }))).toBe('invalid_input')
  expect(await codeOf(rater.api.tasks.rate({ id, score: 4.5 }))).toBe('invalid_input')
  expect(await byAgent(await agentOf(net, rater, 'bot', [worker.did]))).toBe('forbidden')
  expect(await byAgent(allowed)).toBe('rated')
  const operators = await hire(net, asker, worker)
  expect(await codeOf(allowed.call('tasks.rate', { id: operators, score: 1 }))).toBe('forbidden')
  expect(await codeOf(allowed.call('reputation.trust', { who: worker.did }))).toBe('forbidden')
  expect(await codeOf(allowed.call('reputation.show', { peer: rater.did }))).toBe('forbidden')
  expect(JSON.stringify(await allowed.call('reputation.show', { peer: worker.did }))).not.toMatch(
    /friend|rater\.test/,
  )
  expect(await codeOf(asker.api.reputation.trust({ who: 'anyone' }))).toBe('invalid_input')

  worker.crash()
  const { id: unsent } = await rater.delegate(worker.did, 'other', 'hi')
  expect(await codeOf(rater.api.tasks.rate({ id: unsent, score: 1 }))).toBe('conflict')
  await rater.api.tasks.cancel({ id: unsent })
  expect(await codeOf(rater.api.tasks.rate({ id: unsent, score: 1 }))).toBe('conflict')
})

test.each(['wba', 'web'] as const)(
  'a did:%s sheds no rating by new keys or a move, nor does its rater',
  async (didMethod) => {
    await using net = createTestNetwork({ seed: 2 })
    const { directory, worker, rater, asker, show } = await market(net, {
      worker: { didMethod },
      rater: { didMethod },
    })
    await hireAndRate(net, rater, worker, 1)
    const later = await hire(net, rater, worker)
    for (const node of [worker, rater]) await node.api.keys.rotate({ compromised: true })
    await net.clock.advance(6 * MINUTE)
    expect((await show()).raters).toEqual([expect.objectContaining({ scores: [1], unanchored: undefined })])

    await rater.api.keys.rotate({ root: true, compromised: true })
    await net.clock.advance(MINUTE)
    expect(await rater.api.tasks.rate({ id: later, score: 2 })).toMatchObject({
      directories: [{ state: 'delivered' }],
    })
    await worker.api.keys.rotate({ root: true, compromised: true })
    await move(worker, 'elsewhere')
    await net.clock.advance(6 * MINUTE)
    // Nobody has told the asker of the rater's new DID. It looks once an hour, and after a start.
    await asker.restart()
    await show()
    const newcomer = await memberOf(net, 'newcomer', [directory], {})
    await newcomer.api.reputation.trust({ who: rater.did })

    for (const { raters } of [await show(), await newcomer.api.reputation.show({ peer: worker.did })]) {
      expect(raters).toMatchObject([{ did: rater.did, scores: [2, 1] }])
      expect(raters[0]?.unanchored).toBe(didMethod === 'web' || undefined)
    }
  },
)

test('fellow members count, for as long as their issuer says so, and through its change of key', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { issuer, directory, member } = await consortium(net)
  const [worker, asker] = [await member('worker'), await member('asker')]
  const [one, two, shy] = [
    await member('one'),
    await member('two', { didMethod: 'key' }),
    await member('shy'),
  ]
  await grant(issuer, one, { type: 'Private' })
  const rated = await hireAndRate(net, one, worker, 5)
  await hireAndRate(net, two, worker, 4)
  await shy.api.tasks.rate({ id: await hire(net, shy, worker), score: 1, credential: false })
  const show = () => asker.api.reputation.show({ peer: worker.did })

  expect(rated.credentials).toEqual([{ type: TYPE, issuer: issuer.did }])
  expect(rated.rating?.credentials).toHaveLength(1)
  expect((await show()).reasons).toEqual([
    '2 trusted raters gave it 4.5 out of 5: 2 fellow members.',
    'Ignored: 1 rating by raters whom this node has no reason to trust.',
  ])
  expect((await directory.api.reputation.show({ peer: worker.did })).raters).toHaveLength(2)

  await issuer.api.credentials.revoke({ id: two.credentialId })
  await net.clock.advance(MAX_AGE)
  const counted = {
    raters: [{ did: one.did, why: 'member', rule: ruleFor(issuer) }],
    ignored: { invalid: 1 },
  }
  expect(await show()).toMatchObject(counted)

  await issuer.api.keys.rotate({ compromised: true })
  await net.clock.advance(7 * MINUTE)
  expect((await show()).raters).toMatchObject(counted.raters)
  expect(ratingsAt(directory).find(({ issuer }) => issuer === shy.did).credentials).toBeUndefined()
  await asker.restart({ reputation: { trustMembers: false } })
  expect((await show()).raters).toEqual([])
})

test('a rating expires, and leaves nothing behind', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { directory, worker, rater, asker } = await market(net)
  const { task } = await hireAndRate(net, rater, worker, 5)
  await rater.api.tasks.rate({ id: task, score: 4 })
  for (const node of [worker, asker]) node.crash()
  for (const node of [directory, rater]) node.skewMs = 366 * DAY
  await net.clock.advance(HOUR + 3 * MINUTE)

  expect([...directory.keys('rating'), ...rater.keys('rating')]).toEqual([])
})
