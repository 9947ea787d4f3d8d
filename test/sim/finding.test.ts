import { expect, test } from 'vitest'
import { SEARCH } from '../../protocol/directory-search.ts'
import { createTestNetwork, delay, refuseConnection } from '../support/network.ts'
import { directoryAt, listedAt, memberOf, ring } from './directory-support.ts'
import { askerOf, bazaar, namesFound, tamper, translator } from './hiring-support.ts'
import { author, cut, listingAt, RETRY_MS, stateAt, three } from './listing-support.ts'
import { HOUR, NEGOTIATE } from './support.ts'
import { agentOf, grant, MAX_AGE, ruleFor, TYPE } from './trust-support.ts'

const OFFER = { id: 'translate', description: '', tags: [], price: '0', deadline: 'PT60S' }
const hit = (listing: object) => ({ listing, capabilities: ['translate'] })

test('in a ring of three directories with 20 agents, one is hired from afar, a withdrawal lasts, and a forgery is dropped', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const directories = await three(net)
  const [a, b, c] = directories
  await ring(a, b, c)
  const best = await translator(net, 'best', [a], { price: '0.01 USD' })
  const second = await translator(net, 'second', [b], { price: '0.02 USD' })
  const third = await translator(net, 'third', [a], { price: '0.03 USD' })
  for (let at = 3; at < 20; at++)
    await memberOf(net, `agent${at}`, directories.slice(at % 3, (at % 3) + 1), { [`job${at}`]: {} })
  await net.clock.until(() => directories.every((one) => listedAt(one).length === 20))
  const asker = await askerOf(net, [c])
  const through = (directory: typeof a) =>
    namesFound(asker, { query: 'translate', directories: [directory.url] }).then((names) => names.sort())
  const hire = async () => {
    const { id } = await asker.api.tasks.hire({ query: 'translate', input: 'hi', maxPrice: '0.05 USD' })
    await net.settle()
    return (await asker.task(id)).output
  }
  expect(await namesFound(asker, {})).toHaveLength(20)
  expect(await hire()).toBe('best')

  // While c hears nothing, it goes on offering the listing to a, which follows it.
  const mend = await cut(net, c, b)
  await best.api.directory.leave({ peer: a.did })
  await net.clock.advance(RETRY_MS)
  expect(await through(c)).toEqual(['best', 'second', 'third'])
  expect(await through(a)).toEqual(['second', 'third'])
  mend()
  await net.clock.until(() => stateAt(c, best) !== 'listed')
  // Following anew reads a feed from its start.
  await a.api.directory.unfederate({ peer: c.did })
  await a.api.directory.federate({ peer: c.did })
  await net.clock.advance(RETRY_MS)
  for (const one of directories) {
    expect(await through(one)).toEqual(['second', 'third'])
    expect(listedAt(one)).toHaveLength(19)
  }

  tamper(net, c, (items) => {
    items.find(({ listing }) => listing.issuer === third.did).listing.offers[0].price = '0.001 USD'
  })
  expect(await asker.api.agents.find({ query: 'translate' })).toMatchObject({
    items: [{ did: second.did, capability: 'translate', price: '0.02 USD' }],
    dropped: [{ directory: c.did, did: third.did, code: 'bad_signature' }],
  })
  expect(await hire()).toBe('second')
  expect(net.trips({ from: asker, to: third, method: NEGOTIATE })).toHaveLength(1)
})

test('text is ranked, and each filter narrows the results', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const directory = await directoryAt(net, 'directory')
  await translator(net, 'german', [directory], { description: 'Into German', price: '0.05 EUR' })
  await translator(net, 'french', [directory], { description: 'Into French', price: '0.06 USD' })
  await memberOf(net, 'lawyer', [directory], {
    review: { description: 'Translates contracts', tags: ['Legal'], price: '0.05 USD' },
    secret: { description: 'Translates', unlisted: true },
  })
  await memberOf(net, 'cook', [directory], { bake: {} })
  const asker = await askerOf(net, [directory])
  expect(await namesFound(asker, { query: 'who can translate to French?' })).toEqual([
    'french',
    'german',
    'lawyer',
  ])
  expect(await namesFound(asker, { query: 'translate French', limit: 1 })).toEqual(['french'])
  expect(await namesFound(asker, { capability: 'bake' })).toEqual(['cook'])
  expect(await namesFound(asker, { tags: ['legal'] })).toEqual(['lawyer'])
  expect(await namesFound(asker, { query: 'translate', maxPrice: '0.05 usd' })).toEqual(['lawyer'])
  expect(await namesFound(asker, { maxPrice: 'free' })).toEqual(['cook'])
  expect(await namesFound(asker, { require: ['domain:german.test'] })).toEqual(['german'])
  await asker.api.blocks.add({ who: 'domain:cook.test' })
  expect(await namesFound(asker, { capability: 'bake' })).toEqual([])
})

test('what a directory adds beyond the filters is left out', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, dear, asker } = await bazaar(net)
  const twice = await author(net).listing({ offers: [{ ...OFFER, price: '9 USD' }, OFFER] })
  tamper(net, directory, (items) => items.push(hit(listingAt(directory, dear)), hit(twice)))
  expect(await namesFound(asker, { maxPrice: '0.03 USD' })).toEqual(['cheap'])
  expect(await namesFound(asker, { require: ['domain:cheap.test'] })).toEqual(['cheap'])
})

test('results are merged, and the newest listing stands', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const [a, b] = [await directoryAt(net, 'a'), await directoryAt(net, 'b')]
  const worker = await translator(net, 'worker', [a, b], { price: '0.01 USD' })
  const asker = await askerOf(net, [a, b])
  const old = listingAt(a, worker)
  await worker.change({ price: '0.03 USD' })
  await net.clock.until(() => [a, b].every((one) => listingAt(one, worker).seq !== old.seq))
  for (const liar of [a, b]) {
    const stop = tamper(net, liar, (items) => (items[0].listing = old))
    const { items } = await asker.api.agents.find({})
    expect(items).toMatchObject([{ price: '0.03 USD', evidence: { listing: listingAt(a, worker) } }])
    expect(items[0]?.evidence.directories.sort()).toEqual([a.did, b.did])
    stop()
  }
  expect(await namesFound(worker), 'an agent sees its own listing').toEqual(['worker'])
  await expect(worker.api.tasks.hire({ query: 'translate', input: '' })).rejects.toMatchObject({
    code: 'not_found',
  })
})

test('a listing that is expired, unreadable, or under a key that its agent has given up is dropped', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { directory, cheap, asker } = await bazaar(net)
  const stolen = listingAt(directory, cheap)
  await cheap.api.keys.rotate({ compromised: true })
  const expired = await author(net).listing({ offers: [OFFER], validUntil: '2001-01-01T00:00:00Z' })
  const local = { ...stolen, issuer: 'did:web:localhost%3A1' }
  tamper(net, directory, (items) =>
    items.splice(0, 2, hit(stolen), hit(expired), hit(local), hit({ type: 'Listing' }), 7),
  )
  const { items, dropped } = await asker.api.agents.find({ query: 'translate' })
  expect(items).toEqual([])
  expect(dropped.map(({ code }) => code)).toEqual(['invalid_input', 'bad_signature', 'expired', 'forbidden'])
  expect(net.trips().filter(({ url }) => url.includes('localhost'))).toEqual([])
})

test('a dead directory, a slow one and a slow agent are named, and stall nothing', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const [dead, slow, good] = await three(net)
  await translator(net, 'quick', [good])
  const sleepy = await translator(net, 'sleepy', [good])
  const asker = await askerOf(net, [dead, slow, good])
  dead.crash()
  net.intercept({ to: slow }, delay(HOUR))
  net.intercept({ to: sleepy }, delay(HOUR))
  const startedAt = net.clock.now()
  const { items, directories, dropped } = await asker.api.agents.find({ query: 'translate' })
  expect(net.clock.now() - startedAt).toBeLessThanOrEqual(6000)
  expect(items).toMatchObject([{ name: 'quick' }])
  expect(dropped).toMatchObject([{ did: sleepy.did, code: 'unreachable' }])
  const silent = directories.flatMap(({ directory, error }) => (error ? [directory] : []))
  expect(silent.sort()).toEqual([dead.did, slow.did])

  net.intercept({ to: good, method: SEARCH }, refuseConnection)
  await expect(asker.api.agents.find({})).rejects.toMatchObject({
    code: 'unreachable',
    message: expect.stringContaining(good.did),
  })
})

test('a directory full of fresh DIDs does not crowd out what another gives', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const [flooded, honest] = [await directoryAt(net, 'flooded'), await directoryAt(net, 'honest')]
  await memberOf(net, 'real', [honest], { work: { description: 'Translates' } })
  for (let at = 0; at < 4; at++) await author(net).register(flooded, { offers: [OFFER] })
  const asker = await askerOf(net, [flooded, honest])
  expect(await namesFound(asker, { query: 'translate', limit: 3 })).toEqual(['n', 'n', 'real'])
})

test('a required credential is verified, from the listing or else from terms, until it is revoked', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { directory, cheap, dear, asker, hire } = await bazaar(net)
  const auditor = await net.join('auditor')
  const shown = await grant(auditor, cheap)
  const kept = await grant(auditor, dear)
  await cheap.api.directory.join({ peer: directory.did, show: [TYPE] })
  const thief = author(net)
  await thief.register(directory, { offers: [OFFER], credentials: [shown.credential] })
  const require = [ruleFor(auditor)]
  const find = () => asker.api.agents.find({ query: 'translate', require })

  const { items, unproven } = await find()
  expect(Object.fromEntries(items.map(({ name, evidence }) => [name, evidence.credentials]))).toEqual({
    cheap: [{ rule: require[0], issuer: auditor.did, shownIn: 'listing', credential: shown.credential }],
    dear: [{ rule: require[0], issuer: auditor.did, shownIn: 'terms', credential: kept.credential }],
  })
  expect(unproven).toMatchObject([{ did: thief.did }])

  // The directory goes on serving the listing that shows it.
  const listing = listingAt(directory, cheap)
  tamper(net, directory, (hits) => hits.push(hit(listing)))
  net.intercept({ from: cheap, to: directory }, refuseConnection)
  await auditor.api.credentials.revoke({ id: shown.id })
  await net.clock.advance(MAX_AGE + 1000)
  expect((await find()).items).toMatchObject([{ name: 'dear' }])
  expect(await hire({ require })).toMatchObject({ output: 'dear' })
})

test('a crawled agent is shown as unsigned and last, meets no rule, and is never hired', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { directory, cheap, dear, asker, start } = await bazaar(net)
  const crawled = (name: string, did: string) => ({
    unsigned: {
      url: `https://other.test/${name}.json`,
      did,
      name,
      description: '',
      capabilities: [{ id: 'translate', description: 'Klingon' }],
    },
    capabilities: ['translate'],
  })
  tamper(net, directory, (items) =>
    items.unshift(crawled('foreign', 'did:web:other.test'), crawled('double', cheap.did)),
  )
  await asker.api.blocks.add({ who: dear.did })
  expect((await asker.api.agents.find({ query: 'translate Klingon' })).items).toMatchObject([
    { name: 'cheap', signed: true },
    { did: 'did:web:other.test', signed: false, price: null, evidence: { url: expect.any(String) } },
  ])
  expect(await namesFound(asker, { require: ['domain:other.test'] })).toEqual([])
  await expect(start({ query: 'Klingon' })).rejects.toMatchObject({ code: 'not_found' })
})

test("an agent's token finds and hires only within its reach", async () => {
  await using net = createTestNetwork({ seed: 10 })
  const { cheap, dear, asker } = await bazaar(net)
  const elsewhere = await directoryAt(net, 'elsewhere')
  const { call } = await agentOf(net, asker, 'agent', [dear.did])
  expect(await call('agents.find')).toMatchObject({ items: [{ name: 'dear' }], beyondReach: 1 })
  const order = { query: 'translate', input: '', maxPrice: '1 USD', wait: '30s' }
  expect(await call('tasks.hire', order)).toMatchObject({ output: 'dear' })
  await expect(call('agents.find', { directories: [elsewhere.url] })).rejects.toMatchObject({
    code: 'forbidden',
  })
  for (const to of [cheap, elsewhere]) expect(net.trips({ from: asker, to })).toEqual([])
})
