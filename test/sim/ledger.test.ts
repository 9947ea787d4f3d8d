import { describe, expect, test } from 'vitest'
import { DidDocument } from '../../did/document.ts'
import { verifyLedgerFile } from '../../protocol/ledger-file.ts'
import { answerWith, createTestNetwork, dropAnswer, refuseConnection } from '../support/network.ts'
import {
  account,
  COLLECT,
  DELIVER,
  eventsOf,
  fileOf,
  LIMIT,
  RECEIPT,
  seed,
  sums,
  upTo,
} from './ledger-support.ts'
import { both, GET, MINUTE, rewrite, SUBMIT, takes, UPDATE } from './support.ts'

const reasons = ({ differences = [] }: { differences?: { task: string; reason: string }[] | undefined }) =>
  Object.fromEntries(differences.map(({ task, reason }) => [task, reason]))

describe('entries', () => {
  test('only a completed, priced task is entered, and its proof outlives it without its content', async () => {
    await using net = createTestNetwork({ seed: 1 })
    const short = { limits: { retention: '1h' } }
    const { payer, payee, hire, offer, handler, books } = await account(net, {
      requester: short,
      worker: short,
    })
    const [id = ''] = await hire(3)
    handler.mockRejectedValueOnce(new Error('no'))
    await hire()
    await payee.offer('free', () => 'x', { allow: [payer.did] })
    await payer.delegate(payee.did, 'free', '')
    await offer({ price: '0.000000000000000001 USD' })
    await net.clock.advance(62 * MINUTE)
    await hire()
    expect(await books()).toEqual(both('0.300000000000000001 USD owed'))
    for (const node of [payer, payee]) {
      await expect(node.task(id)).rejects.toMatchObject({ code: 'not_found' })
      const { receipt = {}, document = {}, ...entry } = await node.api.ledger.entry({ id })
      expect(entry).toMatchObject({
        task: id,
        amount: '0.10',
        side: node === payer ? 'payable' : 'receivable',
      })
      new DidDocument(payee.did, document).verify(receipt, 'the receipt')
      expect(
        node
          .keys('ledger-')
          .map((key) => node.disk.get(key))
          .join(),
      ).not.toContain('secret input')
    }
  })

  test('tasks that ended before the ledger are entered once, though the first start is cut short', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { payer, payee, hire, books, statement } = await account(net)
    await hire(3)
    for (const node of [payer, payee]) {
      for (const key of [...node.keys('ledger-'), ...node.keys('spending/')]) node.disk.delete(key)
      for (const key of node.keys('task/'))
        node.disk.set(
          key,
          JSON.stringify({ ...JSON.parse(node.disk.get(key) as string), reserved: undefined }),
        )
      await node.restart()
      node.disk.delete('ledger-begun')
      await node.restart()
    }
    expect(await books()).toEqual(both('0.30 USD owed'))
    expect(await statement()).toMatchObject({ state: 'agreed', tasks: 3 })
    expect(await payer.api.budgets.set({ peer: 'anyone', amount: '1 USD' })).toMatchObject({
      left: '0.70 USD',
    })
  })

  test('entries are paged, and filtered by time', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { payer, payee } = await account(net)
    for (const n of upTo(5)) await seed(net, payer, payee, 'payable', [n], { at: Date.UTC(2030, 0, n + 1) })
    const tasks = ({ items }: { items: { task: string }[] }) => items.map(({ task }) => task)
    const filter = { peer: payee.did, since: '2030-01-02', until: '2030-01-05', limit: 2 }
    const first = await payer.api.ledger.entries(filter)
    const second = await payer.api.ledger.entries({ ...filter, cursor: first.next })
    expect([tasks(first), tasks(second), second.next]).toEqual([['t3', 't2'], ['t1'], undefined])
    await expect(payer.api.ledger.entries({ since: '2030-02-30' })).rejects.toThrow('must be a date')
  })
})

describe('statements', () => {
  test('one covers what each node owes the other, and either may issue it', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { payer, payee, hire, statement } = await account(net)
    await payer.offer('back', () => 1, { allow: [payee.did], price: '7 EUR' })
    await payee.delegate(payer.did, 'back', '', { maxPrice: '7 EUR' })
    await hire(2)
    expect(await statement(payer)).toMatchObject({
      state: 'agreed',
      totals: [
        { side: 'receivable', amount: '7.00', currency: 'EUR' },
        { side: 'payable', amount: '0.20', currency: 'USD', tasks: 2 },
      ],
    })
    const { id } = await statement(payee)
    expect(await payer.api.ledger.paper({ id })).toMatchObject({ state: 'agreed', direction: 'received' })
    // Each side's debts fell due under the first, and not again.
    for (const node of [payer, payee]) expect(eventsOf(node, 'ledger.due')).toHaveLength(1)
    await payer.api.ledger.settle({ id, reference: 'a' })
    expect(await sums(payer)).toBe('0.20 USD claimed, 7.00 EUR owed')
  })

  test('the verdict names each task that differs, and only the rest can be settled', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const { payer, payee, statement } = await account(net)
    await seed(net, payer, payee, 'payable', [0, 1, 3])
    await seed(net, payer, payee, 'payable', [4], { state: 'disputed' })
    await seed(net, payer, payee, 'payable', [5], { state: 'settled' })
    await seed(net, payee, payer, 'receivable', [0, 2, 4, 5])
    await seed(net, payee, payer, 'receivable', [3], { price: '0.11 USD' })
    const paper = await statement()
    const same = { t3: 'price', t4: 'disputed', t5: 'settled' }
    expect(paper).toMatchObject({ state: 'differs', differing: 5 })
    expect(reasons(paper)).toEqual({ t1: 'missing_here', t2: 'missing_there', ...same })
    const theirs = await payer.api.ledger.paper({ id: paper.id })
    expect(reasons(theirs)).toEqual({ t1: 'missing_there', t2: 'missing_here', ...same })
    expect(theirs.differences).toContainEqual(
      expect.objectContaining({
        here: { price: '0.10 USD', state: 'owed' },
        there: { price: '0.11 USD', state: 'owed' },
      }),
    )
    expect(await payer.api.ledger.settle({ id: paper.id, reference: 'r' })).toMatchObject({ tasks: 1 })
  })

  test.each(['payer', 'payee'] as const)(
    'tasks in flight, or begun since, are no difference to the %s',
    async (who) => {
      await using net = createTestNetwork({ seed: 6 })
      const all = await account(net, { handler: takes(net, 2000) })
      const { payer, payee, delegate, hire, settled } = all
      const [from, to] = who === 'payer' ? [payer, payee] : [payee, payer]
      payer.skewMs = who === 'payer' ? 50_000 : -50_000
      await hire()
      // The worker has finished this one, and the requester has yet to hear.
      const lifts = [UPDATE, GET].map((method) => net.intercept({ method }, answerWith(500)))
      const unheard = await delegate('a', LIMIT)
      await net.clock.advance(3000)
      expect((await payee.task(unheard)).state).toBe('completed')
      const early = await from.api.ledger.statement({ peer: to.did, wait: '2m' })
      await net.clock.advance(MINUTE)
      for (const lift of lifts) lift()
      await settled()
      // This statement is held up until a running task and a later one have ended on both sides.
      await delegate('b', LIMIT)
      await net.clock.advance(1000)
      const lift = net.intercept({ method: DELIVER }, answerWith(500))
      const late = await from.api.ledger.statement({ peer: to.did })
      await delegate('c', LIMIT)
      await net.clock.advance(2 * MINUTE)
      expect(await sums(to)).toBe('0.40 USD owed')
      lift()
      await settled()
      for (const { id } of [early, late])
        expect(await from.api.ledger.paper({ id })).toMatchObject({ state: 'agreed' })
    },
  )

  test('one of many pages survives lost answers and crashes, and so does its payment', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { payer, payee, books, settled } = await account(net)
    await seed(net, payer, payee, 'payable', upTo(1001))
    await seed(net, payee, payer, 'receivable', upTo(1001))
    net.intercept({ method: DELIVER }, dropAnswer, 2)
    const { id } = await payee.api.ledger.statement({ peer: payer.did })
    const crashAmid = async (node: typeof payer, prefix: string, part = '') => {
      await net.clock.until(() => node.keys(prefix).some((key) => node.disk.get(key)?.includes(part)))
      await node.restart()
    }
    await crashAmid(payer, 'ledger-arrival/')
    await payee.restart()
    await crashAmid(payer, 'ledger-todo/', '"page":1')
    await settled()
    expect(eventsOf(payer, 'ledger.due')).toHaveLength(1)
    const due = await payer.api.ledger.payable({ id: `due-${id}` })
    expect(due.amounts).toEqual([{ amount: '100.10', currency: 'USD', tasks: 1001 }])

    // The first try dies with some of its pages stored, and the second with some of its entries claimed.
    const request = { id, reference: 'wire 1' }
    const pages = payer.keys('ledger-page/').length
    void payer.process?.api.ledger.settle(request)
    await net.clock.until(() => payer.keys('ledger-page/').length > pages)
    await payer.restart()
    void payer.process?.api.ledger.settle(request)
    await crashAmid(payer, 'ledger-todo/', '"page":1')
    await expect(payer.api.ledger.settle({ id, reference: 'wire 2' })).rejects.toThrow('paid already')
    const payment = await payer.api.ledger.settle(request)
    expect(payment).toMatchObject({ repeated: true, tasks: 1001 })
    await crashAmid(payee, 'ledger-todo/', '"page":2')
    await payee.api.ledger.confirm({ id: payment.id })
    await settled()
    expect(await books()).toEqual(both('100.10 USD settled'))
    expect(payer.keys('ledger-page/')).toHaveLength(pages + 3)
  })

  test('a payer that cannot be dialled collects its statement and its confirmation', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { payer, payee, hire, books } = await account(net, { requester: { didMethod: 'key' } })
    await hire(2)
    const { id, ...sent } = await payee.api.ledger.statement({ peer: payer.did, wait: '1m' })
    expect(sent).toMatchObject({ state: 'pending', delivered: false, error: undefined })
    await payee.restart()
    net.intercept({ method: COLLECT }, dropAnswer, 1)
    await net.clock.advance(2.5 * MINUTE)
    expect(await payee.api.ledger.paper({ id })).toMatchObject({ state: 'agreed', delivered: true })
    await payer.api.ledger.settle({ id, reference: 'r', wait: '1m' })
    await payee.api.ledger.confirm({ id })
    await payer.api.ledger.sync({ peer: payee.did })
    expect(await books()).toEqual(both('0.20 USD settled'))
    expect(await payer.api.ledger.statement({ peer: payee.did, wait: '5s' })).toMatchObject({
      state: 'agreed',
    })
  })

  test.each(['states', 'is polled'])(
    'a payment to a peer with no ledger waits until it has one, and %s',
    async (how) => {
      await using net = createTestNetwork({ seed: 9 })
      const { payer, payee, hire, books, statement } = await account(net, {
        requester: { ledger: { poll: '1s' } },
      })
      const [id = ''] = await hire()
      const data = {
        anp_code: 'anpnode.method_not_found',
        retryable: false,
        details: { code: 'unsupported' },
      }
      const body = JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: -32601, message: 'no', data } })
      const upgrade = net.intercept({ to: payee, method: DELIVER }, answerWith(200, {}, body))
      const error = { code: 'unsupported', message: expect.stringContaining('keeps no ledger') }
      expect(await statement(payer)).toMatchObject({ state: 'failed', error })
      expect(await payer.api.ledger.settle({ id, reference: 'r', wait: '1m' })).toMatchObject({
        state: 'pending',
        error,
      })
      upgrade()
      if (how === 'states') expect(await statement(payee)).toMatchObject({ state: 'agreed' })
      else await net.clock.advance(MINUTE)
      expect(await books()).toEqual(both('0.10 USD claimed'))
    },
  )

  test('an account and its waiting papers follow a new key and a new root, and still verify', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const { payer, payee, hire, books, settled, statement } = await account(net, {
      offer: { allow: ['anyone'] },
    })
    await hire()
    const lift = net.intercept({ method: DELIVER }, refuseConnection)
    const { id } = await payee.api.ledger.statement({ peer: payer.did })
    await payee.api.keys.rotate({ compromised: true })
    await payer.api.keys.rotate({ root: true })
    await net.clock.advance(6 * MINUTE)
    lift()
    await hire()
    await payee.restart()
    expect(await books()).toEqual(both('0.20 USD owed'))
    expect((await payee.api.ledger.balances()).items).toMatchObject([{ peer: payer.did, tasks: 2 }])
    const file = await fileOf(payee, id)
    expect(await verifyLedgerFile(file, { pins: [] })).toMatchObject({
      valid: true,
      paper: { outcome: 'agreed' },
    })
    expect((await verifyLedgerFile({ ...file, successions: [] }, { pins: [] })).error?.code).toBe(
      'wrong_recipient',
    )
    const payment = await payer.api.ledger.settle({ id: (await statement()).id, reference: 'r', wait: '1m' })
    await payee.api.ledger.confirm({ id: payment.id })
    await settled()
    expect(await books()).toEqual(both('0.20 USD settled'))
  })
})

describe('outcomes that never came', () => {
  /** The requester gives the task up, as after `limits.retention`, though its submit arrived or was cut off. */
  async function lose(net: ReturnType<typeof createTestNetwork>, { arrives }: { arrives: boolean }) {
    const all = await account(net, { requester: { limits: { retention: '1h' } } })
    const lifts = [
      net.intercept({ method: SUBMIT }, arrives ? dropAnswer : answerWith(500)),
      net.intercept({ method: UPDATE }, answerWith(410)),
    ]
    const id = await all.delegate('a', LIMIT)
    await net.clock.advance(55 * MINUTE)
    await all.settled()
    for (const lift of lifts) lift()
    expect(await sums(all.payer)).toBe('0.10 USD unknown')
    return { ...all, id }
  }

  test('a receipt heals one, but only if it is of that request, at that price, and by that worker', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { payer, payee, id, hire, statement, books } = await lose(net, { arrives: true })
    const other = (await payee.api.ledger.entry({ id: (await hire())[0] as string })).receipt
    const lies = [
      (json: any) => (json.result.receipt = other),
      (json: any) =>
        (json.result.receipt.credentialSubject.outputDigest =
          json.result.receipt.credentialSubject.inputDigest.replace(/.$/, 'B')),
    ]
    for (const lie of lies) {
      net.intercept({ method: RECEIPT }, rewrite(lie), 1)
      expect(reasons(await statement())).toEqual({ [id]: 'unknown' })
    }
    await expect(payer.api.ledger.settle({ id, reference: 'r' })).rejects.toThrow('is unknown')
    await payee.api.keys.rotate({ compromised: true })
    expect(await statement()).toMatchObject({ state: 'agreed', tasks: 2 })
    expect(await books()).toEqual(both('0.20 USD owed'))
    expect((await payer.api.ledger.entry({ id })).receipt).toMatchObject({
      credentialSubject: { taskId: id },
    })
  })

  test('one that the worker never ran is void', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { payer, id, statement } = await lose(net, { arrives: false })
    expect(await statement(payer)).toMatchObject({ state: 'agreed', tasks: 0 })
    expect(await payer.api.ledger.entry({ id })).toMatchObject({ state: 'void' })
  })

  test('a worker that gave another output than its receipt names is disputed, not healed', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { hire, statement, books } = await account(net)
    net.intercept(
      { method: SUBMIT },
      rewrite((json) => (json.result.output = 'other')),
    )
    const [id = ''] = await hire()
    expect(reasons(await statement())).toEqual({ [id]: 'disputed' })
    expect(await books()).toEqual(['0.10 USD disputed', '0.10 USD owed'])
  })
})

describe('settling', () => {
  test('one task is settled twice, in every way that it can be: one entry', async () => {
    await using net = createTestNetwork({ seed: 14 })
    const { payer, payee, hire, statement, books, settled } = await account(net)
    const [task = ''] = await hire(2)
    const first = await statement()
    await hire()
    const second = await statement(payer)
    const { settle } = payer.api.ledger

    net.intercept({ method: DELIVER }, dropAnswer, 1)
    const racing = ['a', 'b'].map(async (reference) =>
      payer.process?.api.ledger.settle({ id: task, reference }),
    )
    const raced = await net.clock.run(Promise.allSettled(racing))
    expect(raced).toMatchObject([{ value: { repeated: false, tasks: 1 } }, { reason: { code: 'conflict' } }])
    expect(await settle({ id: task, reference: ' a ' })).toMatchObject({ repeated: true, state: 'pending' })
    expect(await settle({ id: first.id, reference: 'c' })).toMatchObject({ tasks: 1, skipped: 1 })
    expect(await settle({ id: second.id, reference: 'd' })).toMatchObject({
      totals: [{ amount: '0.10' }],
      skipped: 2,
    })
    await expect(settle({ id: `due-${first.id}`, reference: 'e' })).rejects.toThrow('paid already')
    await settled()
    expect(await books()).toEqual(both('0.30 USD claimed'))

    const { items } = await payee.api.ledger.papers({ kind: 'payment', state: 'pending' })
    expect(items.map(({ reference }) => reference)).toEqual(['d', 'c', 'a'])
    for (const { id } of [...items, ...items]) await payee.api.ledger.confirm({ id })
    await settled()
    await expect(settle({ id: task, reference: 'f' })).rejects.toThrow('with the reference "a" (confirmed)')
    expect(await books()).toEqual(both('0.30 USD settled'))
    for (const node of [payer, payee]) {
      expect((await node.api.ledger.entries()).items).toHaveLength(3)
      expect(eventsOf(node, 'ledger.confirmed')).toHaveLength(3)
    }
  })

  test('a rejected payment is owed again, and only its payee can answer it, once', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { payer, payee, hire, books, settled } = await account(net)
    const [task = ''] = await hire()
    await expect(payee.api.ledger.settle({ id: task, reference: 'r' })).rejects.toThrow('owes nothing')
    const { id } = await payer.api.ledger.settle({ id: task, reference: 'r', wait: '1m' })
    await expect(payer.api.ledger.confirm({ id })).rejects.toMatchObject({ code: 'forbidden' })
    await payee.api.ledger.reject({ id, reason: 'nothing came' })
    await expect(payee.api.ledger.confirm({ id })).rejects.toThrow('has been rejected')
    await settled()
    expect(await books()).toEqual(both('0.10 USD owed'))
    const retry = await payer.api.ledger.settle({ id: task, reference: 'r' })
    expect(retry).toMatchObject({ id, state: 'rejected', reason: 'nothing came' })
    await payer.api.ledger.settle({ id: task, reference: 'r2', wait: '1m' })
    await payee.api.ledger.confirm({ id: task })
    await settled()
    expect(await books()).toEqual(both('0.10 USD settled'))
  })

  test('a dispute ends when either side gives way, even if a waiver crosses a payment', async () => {
    await using net = createTestNetwork({ seed: 16 })
    const { payer, payee, hire, statement, books, settled } = await account(net)
    const [accepted = '', waived = '', crossed = ''] = await hire(3)
    for (const id of [accepted, waived]) await payer.api.ledger.dispute({ id })
    expect(reasons(await statement())).toEqual({ [accepted]: 'disputed', [waived]: 'disputed' })
    await expect(payer.api.ledger.waive({ id: waived })).rejects.toMatchObject({ code: 'forbidden' })
    await payer.api.ledger.accept({ id: accepted })
    await payee.api.ledger.waive({ id: waived, reason: 'sorry' })
    await settled()
    await expect(payer.api.ledger.accept({ id: waived })).rejects.toThrow('is waived')

    const lift = net.intercept({ method: DELIVER }, refuseConnection)
    await payee.api.ledger.waive({ id: crossed })
    const { id } = await payer.api.ledger.settle({ id: crossed, reference: 'r' })
    lift()
    await settled()
    expect(await payee.api.ledger.reject({ id, reason: 'waived' })).toMatchObject({ unmatched: 1 })
    expect(await statement()).toMatchObject({ state: 'agreed', tasks: 1 })
    expect(await books()).toEqual(both('0.10 USD owed, 0.20 USD waived'))
  })
})

test('a paper whose write failed, and was made all the same, is applied', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const { payer, payee, hire, books, settled } = await account(net)
  const [id] = await hire()
  net.intercept({ method: DELIVER }, (pass) => (payee.store.failWrites({ lands: true }), pass()), 1)
  await payer.api.ledger.settle({ id: id as string, reference: 'wire' })
  await net.clock.advance(100)
  payee.store.recover()
  await settled()

  expect(await books()).toEqual(both('0.10 USD claimed'))
})
