import { expect, test } from 'vitest'
import { signCredential } from '../../did/credential/index.ts'
import { hashText } from '../../did/digest.ts'
import { MAX_RATERS } from '../../protocol/rating.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, federate, memberOf } from './directory-support.ts'
import { bring, type Caller, consortium, hireAndRate, rateAs, ratingsAt } from './ratings-support.ts'
import { DAY, documentOf, keyCaller, MINUTE, rewrite, signerOf } from './support.ts'
import { issue, ruleFor, TYPE } from './trust-support.ts'

const FLOOD = 1000
const UNLIMITED = { limits: { strangerRate: 10_000 } }

const signingAs = async (node: TestNode) => ({ did: node.did, signer: await signerOf(node) })

test('1,000 fresh DIDs rating each other do not lift their worker above one with five trusted ratings', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, member } = await consortium(net)
  const open = await directoryAt(net, 'open', UNLIMITED)
  const honest = await memberOf(net, 'honest', [open])
  const theirs = keyCaller(net)
  const members = []
  for (let count = 0; count < 5; count++) members.push(await member(`member${count}`))
  for (const one of members) await one.api.directory.join({ peer: open.did })

  // Each praises their worker, runs the honest one down, and vouches for the next. All of it is validly signed.
  const fresh = Array.from({ length: FLOOD }, () => keyCaller(net))
  const [victim, documents] = [await signingAs(honest), { worker: documentOf(honest) }]
  const refusals = new Set()
  for (const [at, one] of fresh.entries()) {
    const targets = [
      [theirs, {}],
      [fresh.at(at - 1), {}],
      [victim, { score: '1', documents }],
    ] as const
    for (const [worker, more] of targets)
      refusals.add((await bring(one, open, await rateAs(net, one, worker, more))).code)
  }
  for (const one of members) await hireAndRate(net, one, honest, 4)
  expect([...refusals]).toEqual([undefined])
  expect(open.keys('rating/')).toHaveLength(3 * FLOOD + 5)

  // These two ask only the flooded directory. One trusts the members by their credential, and one by name.
  const [byCredential, byName] = [await memberOf(net, 'a', [open], {}), await memberOf(net, 'b', [open], {})]
  await byCredential.api.reputation.trust({ who: ruleFor(issuer) })
  for (const [at, { did }] of members.entries()) await byName.api.peers.add({ name: `m${at}`, peer: did })
  const five = expect.arrayContaining(members.map(({ did }) => expect.objectContaining({ did, scores: [4] })))
  const ignored = { untrusted: FLOOD, invalid: 0, unchecked: 0 }
  for (const { api } of [byCredential, byName]) {
    expect(await api.reputation.show({ peer: theirs.did })).toMatchObject({ value: 0.5, raters: [], ignored })
    expect(await api.reputation.show({ peer: honest.did })).toMatchObject({
      value: 0.679,
      raters: five,
      ignored,
    })
  }
})

test("a followed directory's false members do not crowd out the true ones", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, directory, member } = await consortium(net)
  const [worker, rater] = [await member('worker'), await member('rater')]
  const [middle, last] = [await directoryAt(net, 'middle'), await directoryAt(net, 'last')]
  await directory.api.directory.admit({ who: middle.did })
  await hireAndRate(net, rater, worker, 5)

  const { credential: borrowed } = await issue(issuer, rater)
  const { keyId } = await signerOf(issuer)
  const forgedBy = ({ did, signer }: Caller) => {
    const nowMs = net.clock.now()
    const draft = { id: 'urn:x', type: TYPE, issuer: issuer.did, subject: did, claims: {}, status: [] }
    const dates = { validFromMs: nowMs, validUntilMs: nowMs + DAY }
    return signCredential({ ...draft, ...dates }, 'eddsa-jcs-2022', { ...signer, keyId }, nowMs)
  }
  const [victim, documents] = [await signingAs(worker), { worker: documentOf(worker) }]
  const entries: object[] = []
  // The index is in the order of hashes, so those that come before the true member's are the ones that matter.
  const early = () => {
    for (;;) {
      const one = keyCaller(net)
      if (hashText(one.did) < hashText(rater.did)) return one
    }
  }
  for (let id = 0; id < 2 * MAX_RATERS; id++) {
    const one = early()
    const credentials = [id % 2 === 0 ? borrowed : await forgedBy(one)]
    const statement = await rateAs(net, one, victim, { score: '1', documents, credentials })
    entries.push({ kind: 'rating', id: String(id), statement })
  }
  const lie = rewrite(({ result }) => result.entries.push(...entries))
  net.intercept({ from: last, method: 'anpnode.directory.changes' }, lie, 2)
  await federate(middle, directory)
  await federate(last, middle)
  await net.clock.advance(MINUTE)
  const asker = await memberOf(net, 'asker', [last], {})
  await asker.api.reputation.trust({ who: ruleFor(issuer) })

  expect(ratingsAt(last)).toHaveLength(2 * MAX_RATERS + 1)
  expect((await asker.api.reputation.show({ peer: worker.did })).raters).toMatchObject([
    { did: rater.did, scores: [5] },
  ])
})
