import { expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { addProof } from '../../did/proof.ts'
import { verifyLedgerFile } from '../../protocol/ledger-file.ts'
import { createTestNetwork, refuseConnection } from '../support/network.ts'
import {
  account,
  COLLECT,
  DELIVER,
  eventsOf,
  fileOf,
  forger,
  forgerOf,
  line,
  listing,
  RECEIPT,
  rest,
  seed,
  sorted,
  sums,
  upTo,
} from './ledger-support.ts'
import { keyCaller, MINUTE, signerOf } from './support.ts'

test('a stranger and a blocked peer store nothing, and learn nothing', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { payer, payee, hire } = await account(net, {
    requester: { didMethod: 'key' },
    offer: { allow: ['anyone'] },
  })
  const { id: entry } = await payee.api.ledger.entry({ id: (await hire())[0] as string })
  await payee.api.ledger.statement({ peer: payer.did })
  const keys = payee.keys('ledger-')
  const stranger = forger(net, keyCaller(net), payee)
  expect((await stranger.statement([line(1)])).code).toBe('forbidden')
  expect((await stranger.call(COLLECT, {})).result).toEqual({})
  expect((await stranger.call(RECEIPT, { entry })).result).toEqual({ state: 'none' })
  await payee.api.blocks.add({ who: payer.did })
  await payer.api.ledger.sync({ peer: payee.did })
  expect((await payer.api.ledger.papers()).items).toEqual([])
  const refused = await payer.api.ledger.statement({ peer: payee.did, wait: '1m' })
  expect(refused).toMatchObject({ state: 'failed', error: { code: 'forbidden' } })
  expect(payee.keys('ledger-')).toEqual(keys)
})

test('a paper must be what its sender signed for this node, and add up', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { payer, payee } = await account(net)
  await seed(net, payer, payee, 'payable', [1])
  const keys = payer.keys('ledger-')
  const liar = await forgerOf(net, payee, payer)
  const content = {
    type: 'LedgerStatement',
    asOf: '2030-01-01T00:00:00Z',
    running: [],
    ...listing([line(1)]),
  }
  const altered = { ...(await liar.sign(content)), asOf: '2030-01-02T00:00:00Z' }
  const refusals = [
    await liar.call(DELIVER, { head: altered, page: '0', lines: [line(1)] }),
    await liar.send(content, [line(2)]),
    await liar.statement([line(1)], { issuer: payer.did }),
    await liar.statement([line(1)], { audience: payee.did }),
    await liar.statement([line(1), line(1)]),
    await liar.statement([line(1)], { totals: listing([line(1, { price: '9 USD' })]).totals }),
    await liar.statement([line(1)], { pages: [digestOf([line(1)]), digestOf(0)] }),
    await liar.statement([line(1)], { padding: 'x' }),
    await liar.payment([line(1)]),
  ]
  expect(refusals.map(({ error }) => error?.message)).toEqual(
    [
      'signature does not match',
      'not the one that the paper names',
      'not issued by',
      'the paper is for',
      'repeated',
      'not the sums',
      'does not fit its pages',
      'padding',
      'only what its issuer owed',
    ].map((text) => expect.stringContaining(text)),
  )
  expect(payer.keys('ledger-')).toEqual(keys)
})

test("a worker can invent no debt, nor touch another's account", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { payer, payee } = await account(net)
  const third = await net.join('third')
  await seed(net, payer, payee, 'payable', [1, 2])
  await seed(net, payer, third, 'payable', [3, 4])
  await seed(net, payer, payee, 'receivable', [5])
  net.intercept({ from: payer, method: DELIVER }, refuseConnection)
  const liar = await forgerOf(net, payee, payer)
  const { id } = (
    await liar.statement(sorted([line(1), line(2, { price: '5 USD' }), line(3), line(5), line(9)]))
  ).result
  await net.clock.advance(1000)
  const owed = [{ amount: '0.10', currency: 'USD', tasks: 1 }]
  expect(await payer.api.ledger.paper({ id })).toMatchObject({ state: 'differs', differing: 4 })
  for (const name of [id, `due-${id}`])
    expect((await payer.api.ledger.payable({ id: name })).amounts).toEqual(owed)

  const other = await payer.api.ledger.settle({ id: 't3', reference: 'r' })
  const own = await payer.api.ledger.settle({ id, reference: 'r' })
  const answer = (about: string, outcome: string) => liar.send({ type: 'LedgerConfirmation', about, outcome })
  expect((await answer(other.id, 'rejected')).code).toBe('not_found')
  expect((await liar.send({ type: 'LedgerVerdict', about: own.id, count: '0', pages: [] })).code).toBe(
    'not_found',
  )
  expect((await answer(own.id, 'confirmed')).code).toBeUndefined()
  expect((await answer(own.id, 'rejected')).code).toBe('conflict')
  for (const n of [1, 2, 2, 4, 5]) await liar.send({ type: 'LedgerWaiver', entry: digestOf(n) })
  await net.clock.advance(1000)
  const { items } = await payer.api.ledger.entries({ order: 'oldest' })
  expect(Object.fromEntries(items.map(({ task, state }) => [task, state]))).toEqual({
    t1: 'settled',
    t2: 'waived',
    t3: 'claimed',
    t4: 'owed',
    t5: 'owed',
  })
  expect((await payer.api.ledger.papers({ kind: 'waiver' })).items).toHaveLength(1)
})

test('a payer that lists a task twice or too cheaply settles nothing by it', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { payer, payee } = await account(net)
  await seed(net, payee, payer, 'receivable', [1, 2, 3])
  const liar = await forgerOf(net, payer, payee)
  const paid = (n: number, price = '0.10 USD') => line(n, { payer: 'issuer', price })
  const first = (await liar.payment([paid(1)])).result
  const { id } = (await liar.payment(sorted([paid(1), paid(2, '0.01 USD'), paid(3)]))).result
  // Nor can it confirm its own payment.
  expect((await liar.send({ type: 'LedgerConfirmation', about: first.id, outcome: 'confirmed' })).code).toBe(
    'not_found',
  )
  await expect(payee.api.ledger.confirm({ id })).rejects.toThrow('lists 2 of 3 tasks')
  await payee.api.ledger.confirm({ id, anyway: true })
  expect(await sums(payee)).toBe('0.10 USD owed, 0.10 USD claimed, 0.10 USD settled')
})

test('what a peer can store is bounded, and old statements make way', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { payer, payee } = await account(net, {
    worker: { ledger: { statements: 2 } },
    offer: { allow: ['anyone'] },
  })
  await seed(net, payee, payer, 'receivable', [1])
  const liar = await forgerOf(net, payer, payee)
  expect((await liar.statement(sorted(upTo(102).map((n) => line(n))))).code).toBe('too_large')
  const paid = [line(1, { payer: 'issuer' })]
  const { id } = (await liar.payment(paid)).result
  expect((await liar.payment(paid)).code).toBe('rate_limited')
  await payee.api.ledger.reject({ id, reason: 'no' })
  expect((await liar.payment(paid)).code).toBeUndefined()

  const sizes: number[] = []
  for (const _hour of upTo(2)) {
    const codes = []
    for (const n of upTo(3)) codes.push((await liar.statement([line(n + 10)])).code)
    expect(codes).toEqual([undefined, undefined, 'rate_limited'])
    await rest(net, payee)
    sizes.push(payee.keys('ledger-').length)
    await net.clock.advance(60 * MINUTE)
  }
  expect(sizes[1]).toBe(sizes[0])
  expect(eventsOf(payee, 'ledger.differs')).toHaveLength(4)
})

test.for([
  ['a stranger', 100, false],
  ['a saved peer', 10_000, true],
] as const)('the statement of %s may list %i tasks more than its account has', async ([, spare, isSaved]) => {
  await using net = createTestNetwork({ seed: 5 })
  const { payer, payee } = await account(net, { offer: { allow: ['anyone'] } })
  if (isSaved) await payee.api.peers.add({ name: 'payer', peer: payer.did })
  await seed(net, payee, payer, 'receivable', [1])
  const liar = await forgerOf(net, payer, payee)
  // It is judged by its head, which comes with the first page.
  const first = sorted(upTo(500).map((n) => line(n)))
  const state = async (count: number) => {
    const lines = first.slice(0, count)
    const pages = Array(Math.ceil(count / 500)).fill(listing(lines).pages[0])
    const { totals } = listing(Array(count).fill(first[0]))
    return (await liar.statement(lines, { count: String(count), pages, totals })).code
  }
  expect([await state(spare + 2), await state(spare + 1)]).toEqual(['too_large', undefined])
})

test('a file verifies only as its parties signed it', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { payer, payee, hire, statement } = await account(net)
  const third = await net.join('third')
  await hire(2)
  const [file, other] = [
    await fileOf(payer, (await statement()).id),
    await fileOf(payee, (await statement()).id),
  ]
  const codeOf = async (change: (copy: any) => unknown, pins: string[] = []) => {
    const copy = structuredClone(file)
    await change(copy)
    return (await verifyLedgerFile(copy, { pins })).error?.code
  }
  expect(await verifyLedgerFile(file, { pins: [payee.did] })).toMatchObject({
    valid: true,
    paper: { issuer: payee.did, outcome: 'agreed', totals: [{ amount: '0.20', payer: 'audience' }] },
  })
  expect(await codeOf((copy) => (copy.paper.lines[0].price = '1 USD'))).toBe('bad_signature')
  expect(await codeOf((copy) => copy.paper.lines.push(line(1)))).toBe('bad_signature')
  expect(await codeOf((copy) => (copy.answer.head.issuedAt = '2031-01-01T00:00:00Z'))).toBe('bad_signature')
  expect(await codeOf((copy) => (copy.answer = other.answer))).toBe('bad_signature')
  expect(await codeOf(() => {}, [third.did])).toBe('forbidden')
  for (const member of ['paper', 'answer']) {
    const usurp = async (copy: any) => {
      const { proof: _proof, ...head } = copy[member].head
      copy[member].head = await addProof({ ...head, issuer: third.did }, await signerOf(third), 0)
      copy[member].document = JSON.parse(third.disk.get('identity/current') as string).document
    }
    expect(await codeOf(usurp)).toBe('wrong_recipient')
  }
})
