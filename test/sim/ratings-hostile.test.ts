import { expect, test } from 'vitest'
import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { MAX_RATERS, RATINGS, SHORT_PREFIX } from '../../protocol/rating.ts'
import { party, withoutProof } from '../did/fixtures.ts'
import { createTestNetwork } from '../support/network.ts'
import { directoryAt, federate } from './directory-support.ts'
import { move } from './keys-support.ts'
import {
  bring,
  consortium,
  handRating,
  hireAndRate,
  market,
  rateAs,
  ratingsAt,
  receiptFor,
  serve,
} from './ratings-support.ts'
import { callerOf, documentOf, keyCaller, MINUTE, pair, rewrite, SUBMIT, signerOf } from './support.ts'
import { issue, ruleFor } from './trust-support.ts'

/** An identity that whoever holds these keys made up for a domain that is not theirs. */
const impostor = (name: string, method: 'wba' | 'web') =>
  party(name, method, { root: 'made up', signing: 'too' })

test('a receipt whose stub tells the public something else is a bad one', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate } = await pair(net)
  const signer = await signerOf(worker)
  for (const change of [{ state: 'failed' }, { requester: worker.did }, { task: 'x' }]) {
    const lie = rewrite(async ({ result }) => {
      const taskReceipt = { ...result.receipt.proof.taskReceipt, ...change }
      result.receipt = await addProof(withoutProof(result.receipt), signer, net.clock.now(), 'multibase', {
        taskReceipt,
      })
    })
    net.intercept({ method: SUBMIT }, lie, 1)
    const id = await delegate()
    await net.settle()
    expect((await requester.task(id)).error?.code).toBe('bad_signature')
  }
})

test('a directory takes a rating only from its issuer, for its own task, with its own credential', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, rater } = await market(net, { worker: { didMethod: 'web' } })
  const [caller, other] = [keyCaller(net), keyCaller(net)]
  const receipt = await receiptFor(caller, worker)
  const documents = { worker: documentOf(worker) }
  const good = await handRating(net, caller, receipt, { documents })
  const carrying = async (credential: any) =>
    (
      await bring(
        caller,
        directory,
        await handRating(net, caller, receipt, { documents, credentials: [credential] }),
      )
    ).code
  const { credential } = await issue(rater, caller, { format: 'eddsa-jcs-2022' })
  const forged = await impostor('worker', 'web')
  const invented = JSON.parse(
    JSON.stringify(withoutProof(forged.json)).replaceAll('worker.example', 'worker.test'),
  )
  const signer = { ...forged.signer, keyId: forged.signer.keyId.replace('.example', '.test') }
  const unearned = await rateAs(net, caller, { did: worker.did, signer }, { documents: { worker: invented } })

  expect((await bring(other, directory, good)).code).toBe('forbidden')
  expect((await bring(other, directory, await handRating(net, other, receipt, { documents }))).code).toBe(
    'bad_signature',
  )
  expect((await bring(caller, directory, await rateAs(net, caller, caller))).code).toBe('invalid_input')
  expect((await bring(caller, directory, unearned)).error.message).toContain(
    "does not vouch for the receipt's key",
  )
  expect(await carrying((await issue(rater, other)).credential)).toBe('credential_invalid')
  expect(await carrying({ ...(credential as JsonObject), id: 'urn:x' })).toBe('credential_invalid')
  expect(ratingsAt(directory)).toEqual([])

  await net.clock.advance(1000)
  const newer = await handRating(net, caller, receipt, { documents, score: '1' })
  for (const rating of [good, newer, good])
    expect((await bring(caller, directory, rating)).code).toBeUndefined()
  expect(ratingsAt(directory)).toEqual([newer])
})

test("a consortium's directory takes no rating from an outsider", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory } = await consortium(net)
  const caller = keyCaller(net)

  expect((await bring(caller, directory, await rateAs(net, caller, keyCaller(net)))).code).toBe(
    'credential_required',
  )
})

test('the asker counts nothing on the word of a directory', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, rater, asker, show } = await market(net)
  const { rating } = await hireAndRate(net, rater, worker, 1)
  const friend = await callerOf(net, rater)
  const real = { did: worker.did, signer: await signerOf(worker) }
  const documents = { worker: documentOf(worker) }
  const [underDomain, asWeb, thief] = [
    await impostor('good', 'wba'),
    await impostor('web', 'web'),
    keyCaller(net),
  ]
  const genuine = await party('web', 'web')
  net.intercept({ to: undefined }, async (_pass, { url }) => ({
    status: url.startsWith('https://web.example/') ? 200 : 404,
    headers: {},
    body: Buffer.from(JSON.stringify(genuine.json)),
  }))
  for (const who of ['domain:good.example', genuine.did, ruleFor(directory), worker.did])
    await asker.api.reputation.trust({ who })
  const { credential } = await issue(directory, rater)
  const own = { documents: { ...documents, issuer: documentOf(rater) } }
  const lies = {
    'another score': { ...rating, score: '5' },
    "another worker's rating": await rateAs(net, friend, keyCaller(net), own),
    "another requester's receipt": await handRating(net, friend, await receiptFor(thief, worker), own),
    'a DID under a trusted domain': await rateAs(net, underDomain, real, {
      documents: { ...documents, issuer: underDomain.json },
    }),
    "a trusted did:web's document": await rateAs(net, asWeb, real, {
      documents: { ...documents, issuer: asWeb.json },
    }),
    "a member's credential": await rateAs(net, thief, real, { documents, credentials: [credential] }),
    'the worker itself': await rateAs(net, real, real, {
      documents: { ...documents, issuer: documents.worker },
    }),
    'a receipt that the worker never signed': await handRating(
      net,
      friend,
      { ...(await receiptFor(friend, worker, 't2')), validFrom: 'another time' },
      own,
    ),
    'no rating': { type: 'Rating' },
  }

  for (const [name, lie] of Object.entries(lies)) {
    const lift = serve(net, directory, [lie])
    expect(await show(), name).toMatchObject({ value: 0.5, raters: [] })
    lift()
  }
  serve(net, directory, [rating, rating])
  expect((await show()).raters).toMatchObject([{ scores: [1] }])
})

test("a worker's earlier self is no rater of it", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, asker, show } = await market(net)
  const [before, issuer] = [{ did: worker.did, signer: await signerOf(worker) }, documentOf(worker)]
  await asker.api.peers.add({ name: 'worker', peer: worker.did })
  await move(worker, 'elsewhere')
  const after = { did: worker.did, signer: await signerOf(worker) }
  serve(net, directory, [
    await rateAs(net, before, after, { documents: { issuer, worker: documentOf(worker) } }),
  ])

  expect((await show()).raters).toEqual([])
})

test("a directory's rubbish spends no other's checks", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { worker, rater, asker, show } = await market(net)
  const liar = await directoryAt(net, 'liar')
  await asker.api.directory.join({ peer: liar.did })
  const { rating } = await hireAndRate(net, rater, worker, 4)
  serve(net, liar, [...Array.from({ length: 100 }, (_, seq) => ({ ...rating, seq: String(seq) })), rating])

  const { raters, ignored } = await show()
  expect(raters).toMatchObject([{ scores: [4] }])
  expect(ignored.invalid).toBe(64)
})

test('a followed directory cannot put a forged rating in the place of a true one', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, rater } = await market(net, { rater: { didMethod: 'web' } })
  const { rating } = (await hireAndRate(net, rater, worker, 1)) as { rating: any }
  const forged = await impostor('rater', 'web')
  const issuer = JSON.parse(
    JSON.stringify(withoutProof(forged.json)).replaceAll('rater.example', 'rater.test'),
  )
  const signer = { ...forged.signer, keyId: forged.signer.keyId.replace('.example', '.test') }
  const changed = {
    ...withoutProof(rating),
    score: '5',
    seq: String(net.clock.now()),
    documents: { ...rating.documents, issuer },
  }
  const statement = await addProof(changed, signer, net.clock.now())
  const liar = await directoryAt(net, 'liar')
  const lie = rewrite(({ result }) => result.entries.push({ kind: 'rating', id: 'x', statement }))
  net.intercept({ to: liar, method: 'anpnode.directory.changes' }, lie, 3)
  await federate(directory, liar)
  const follower = await directoryAt(net, 'follower')
  await federate(follower, directory)
  await net.clock.advance(2 * MINUTE)

  expect([directory, follower].map(ratingsAt)).toEqual([[rating], [rating]])
})

test("DIDs made to share a trusted rater's prefix do not hide it, and nobody is named before that", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, rater, show } = await market(net)
  await hireAndRate(net, rater, worker, 1)
  await show()
  const asked = () =>
    net.trips({ method: RATINGS }).map(({ body }) => JSON.parse(body as string).params.body.raters)
  const prefix = hashText(rater.did).slice(0, SHORT_PREFIX)
  expect(asked()).toEqual([expect.arrayContaining([prefix])])

  // Finding such keys takes seconds, so their rows are written as the directory would have them.
  const [key = ''] = directory.keys('rating-index/').filter((one) => one.includes(`/r${prefix}`))
  for (let count = 0; count < 2 * MAX_RATERS; count++)
    directory.disk.set(
      `${key.slice(0, -20)}${String(count).padStart(20, '-')}`,
      directory.disk.get(key) as string,
    )
  await directory.restart()

  expect((await show()).raters).toMatchObject([{ scores: [1] }])
})

test('strangers who fill their pool keep out no rater whom the directory knows, and displace nobody', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { directory, worker, rater, asker } = await market(net, {
    directory: { reputation: { stored: '12KiB' } },
  })
  await directory.api.reputation.trust({ who: rater.did })
  const early = await hireAndRate(net, asker, worker, 3)
  const codes = []
  for (let count = 0; count < 6; count++) {
    const caller = keyCaller(net)
    codes.push((await bring(caller, directory, await rateAs(net, caller, keyCaller(net)))).code)
  }

  expect(codes.at(-1)).toBe('too_large')
  expect((await hireAndRate(net, rater, worker, 5)).directories).toMatchObject([{ state: 'delivered' }])
  expect((await hireAndRate(net, asker, worker, 5)).directories).toMatchObject([
    { state: 'refused', error: { code: 'too_large' } },
  ])
  expect(ratingsAt(directory)).toContainEqual(early.rating)
})
