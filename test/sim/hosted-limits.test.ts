// How much a directory, a hub or a space's owner keeps of others', where no setting changes that.
import { expect, test } from 'vitest'
import { encodeList, signStatusList } from '../../did/credential/index.ts'
import { documentUrl } from '../../did/did.ts'
import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { SITE_PREFIX, type Site } from '../../node/directory/crawl/rows.ts'
import { draftDocument } from '../../node/identity/own-document.ts'
import { idOf } from '../../node/reputation/host/shelf.ts'
import { APPLY, PUBLISH, tenantUrl } from '../../protocol/hub.ts'
import { CHANGES, DIRECTORY_PROFILE } from '../../protocol/listing.ts'
import { RATE } from '../../protocol/rating.ts'
import { answerWith, createTestNetwork, type TestNetwork } from '../support/network.ts'
import { directoryAt } from './directory-support.ts'
import { byHand } from './grants-support.ts'
import { ask, forger, hubIn, serve } from './hub-support.ts'
import { author } from './listing-support.ts'
import { bring, rateAs, ratingsAt } from './ratings-support.ts'
import { SPACE, write } from './sharing-support.ts'
import { caller, DAY, keyCaller } from './support.ts'

const bytesOf = (json: unknown) => Buffer.byteLength(JSON.stringify(json))

/** A directory that has lately crawled all but one of the domains that it may. */
async function nearlyFull(net: TestNetwork) {
  const directory = await directoryAt(net, 'directory')
  const nowMs = net.clock.now()
  for (let at = 0; at < 999; at++) {
    const url = `https://site${at}.test/.well-known/agent-descriptions`
    const site: Site = {
      url,
      addedAtMs: nowMs,
      triedAtMs: nowMs,
      failures: 0,
      agents: 0,
      skipped: 0,
      reasons: [],
    }
    directory.disk.set(SITE_PREFIX + hashText(url), JSON.stringify(site))
  }
  await directory.restart()
  net.intercept({ to: undefined }, answerWith(200, {}, '{"items":[]}'))
  return directory
}

test('a directory crawls 1,000 domains, and one more only in place of another', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const directory = await nearlyFull(net)
  const crawl = (domain: string) => directory.api.directory.crawl({ domain })

  await crawl('last.test')
  await expect(crawl('more.test')).rejects.toMatchObject({
    code: 'too_large',
    message: expect.stringContaining('1000 domains'),
  })
  await crawl('last.test')
  expect(directory.keys(SITE_PREFIX)).toHaveLength(1000)
  await directory.api.directory.uncrawl({ domain: 'site0.test' })
  await crawl('more.test')
})

test('of domains that are named at once, one gets the last place', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const directory = await nearlyFull(net)
  const crawls = ['a', 'b', 'c', 'd', 'e', 'f'].map((name) =>
    directory.process!.api.directory.crawl({ domain: `${name}.test` }).catch(({ code }) => code),
  )

  const outcomes = await net.clock.run(Promise.all(crawls))
  expect(outcomes.filter((one) => one === 'too_large')).toHaveLength(5)
  expect(directory.keys(SITE_PREFIX)).toHaveLength(1000)
})

test.for([
  ['known rater', true, 16 * 2 ** 20, '16MiB'],
  ['stranger', false, 512 * 1024, '512KiB'],
] as const)("a %s's ratings may just fill its share", async ([, known, most, named]) => {
  await using net = createTestNetwork({ seed: 1 })
  const [rater, other] = [keyCaller(net), keyCaller(net)]
  const allow = known ? [rater.did, other.did] : ['anyone']
  const directory = await directoryAt(net, 'directory', { directory: { allow } })
  const share = `rating-usage/rater/${idOf(rater.did)}`
  const rating = await rateAs(net, rater, keyCaller(net))
  const leave = (room: number) => directory.disk.set(share, String(most - room))
  const needed = bytesOf({ statement: rating, known })

  leave(needed - 1)
  const { code, error } = await bring(rater, directory, rating)
  expect([code, error.message]).toEqual([
    'too_large',
    expect.stringContaining(`${named} of ratings by ${rater.did}`),
  ])
  expect(ratingsAt(directory)).toEqual([])
  leave(needed)
  expect((await bring(rater, directory, rating)).code).toBeUndefined()
  expect(directory.disk.get(share)).toBe(String(most))
  expect((await bring(other, directory, await rateAs(net, other, keyCaller(net)))).code).toBeUndefined()
})

test('ratings that are brought at once do not overfill a share', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [directory, rater] = [await directoryAt(net, 'directory'), keyCaller(net)]
  const requests = []
  // Each takes a little over 30 KiB, so 16 or 17 fit.
  for (let count = 0; count < 20; count++) {
    const rating = await rateAs(net, rater, keyCaller(net), { x_pad: 'a'.repeat(30 * 1024) })
    const body = await rater.sign(directory, RATE, { rating }, { profile: DIRECTORY_PROFILE })
    requests.push(new Request(`${directory.url}/anp`, { method: 'POST', body }))
  }

  const answers = await net.clock.run(
    Promise.all(requests.map(async (one) => (await directory.process!.fetch(one)).json() as Promise<any>)),
  )
  const codes = answers.flatMap(({ error }) => error?.data.details.code ?? [])
  expect(codes).toEqual(Array(4).fill('too_large'))
  expect(ratingsAt(directory)).toHaveLength(16)
})

test('a hub keeps 256 pages for a tenant, its document among them, and takes nothing of a request for more', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const hub = await hubIn(net)
  const { outline, pair } = forger(net, hub.url)
  const url = tenantUrl(hub.url, outline.keys.root)
  const own = forger(net, url, {}, pair)
  const document = await own.document()
  const publish = (...pages: object[]) => ask(own.root, hub, PUBLISH, { url, document, pages })
  const encoded = encodeList(new Uint8Array(16_384))
  const list = async (at: number) => {
    const [path, nowMs] = [`/status/${String(at).padStart(16, '0')}/revocation`, net.clock.now()]
    const times = { validFromMs: nowMs, validUntilMs: nowMs + DAY, ttlMs: 1000 }
    const draft = { url: url + path, issuer: own.did, purpose: 'revocation' as const, encoded, ...times }
    return { path, content: await signStatusList(draft, own.signer, nowMs) }
  }
  await ask(own.root, hub, APPLY, { url, document })

  const { result: full } = await publish(
    ...(await Promise.all(Array.from({ length: 255 }, (_, at) => list(at)))),
  )
  expect(Object.keys(full.pages)).toHaveLength(256)
  await net.clock.advance(2000)
  const { code, error } = await publish(await list(0), await list(255))
  expect([code, error.message]).toEqual(['too_large', expect.stringContaining('256 pages')])
  expect((await publish()).result).toEqual(full)
  // A full place must still take a revocation.
  const newer = await list(0)
  expect((await publish(newer)).result.pages[newer.path]).not.toBe(full.pages[newer.path])
})

/** An agent whose document proves itself and has so many bytes, in fewer characters. */
async function agentWithDocumentOf(net: TestNetwork, size: number) {
  const { did, outline, root, signer } = forger(net, `https://agent${size}.test`)
  const asRoot = { keyId: `${did}#root`, sign: (bytes: Uint8Array) => root.signer.sign(bytes) }
  // A signature in base58 is now and then a character shorter, so the padding is corrected until all fits.
  for (let [padding, round] = [0, 0]; ; round++) {
    const draft = { ...draftDocument(outline), x_pad: 'é'.repeat(100) + `${round}`.padEnd(padding) }
    const document = (await addProof(draft, asRoot, net.clock.now())) as JsonObject
    padding += size - bytesOf(document)
    if (bytesOf(document) !== size) continue
    serve(net, documentUrl(did), document)
    return { ...caller(net, did, signer), document }
  }
}

const DOCUMENTS = [
  [16_384, true],
  [16_385, false],
] as const

test.for(DOCUMENTS)(
  'a listing is taken with a document of %i bytes. It is carried: %s',
  async ([size, isCarried]) => {
    await using net = createTestNetwork({ seed: 1 })
    const directory = await directoryAt(net, 'directory')
    const agent = await agentWithDocumentOf(net, size)

    expect((await author(net, agent).register(directory)).code).toBeUndefined()
    const { entries } = (await author(net).call(directory, CHANGES, {})).result
    expect(entries).toMatchObject([{ statement: { issuer: agent.did } }])
    expect(entries[0].document).toEqual(isCarried ? agent.document : undefined)
  },
)

test.for(DOCUMENTS)(
  'a peer writes with a document of %i bytes. Its proof is kept: %s',
  async ([size, isKept]) => {
    await using net = createTestNetwork({ seed: 1 })
    const owner = await net.join('owner')
    const agent = await agentWithDocumentOf(net, size)
    await write(owner, 'memory/gate', 'Deliveries go to gate four')
    const { id } = await owner.api.memory.share({ space: SPACE, peer: agent.did, actions: ['read', 'write'] })

    expect((await (await byHand(net, agent, owner)).put(id, 'memory/new')).verdict).toBe('commit')
    expect([...owner.disk.values()].some((text) => text.includes('"proposerProof"'))).toBe(isKept)
  },
)
