import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { timestamp } from '../../did/time.ts'
import { createTransact } from '../../node/core/work.ts'
import { randomHex } from '../../node/core/world.ts'
import { type Entry, insert } from '../../node/ledger/entries.ts'
import { addLine, LEDGER_PROFILE, type Line, type Sums, totalsOf } from '../../protocol/ledger.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'
import { type caller, callerOf, pair } from './support.ts'

export const DELIVER = 'anpnode.ledger.deliver'
export const COLLECT = 'anpnode.ledger.collect'
export const RECEIPT = 'anpnode.ledger.receipt'
export const LIMIT = { maxPrice: '1 USD' }

/** Lets time pass until no task, letter or paper is left to deal with. */
export async function rest(net: TestNetwork, ...nodes: TestNode[]) {
  const isBusy = (node: TestNode) =>
    /^(task-open|outbox|ledger-todo|ledger-trash)\//m.test([...node.disk.keys()].join('\n'))
  await net.clock.until(() => !nodes.some(isBusy))
}

/** A payer, and a payee whose offer costs 0.10 USD. */
export async function account(net: TestNetwork, options: Parameters<typeof pair>[1] = {}) {
  const both = await pair(net, { ...options, offer: { price: '0.10 USD', ...options.offer } })
  const { requester: payer, worker: payee } = both
  const settled = () => rest(net, payer, payee)
  const hire = async (count = 1) => {
    const ids: string[] = []
    while (ids.length < count) ids.push(await both.delegate('secret input', LIMIT))
    await settled()
    return ids
  }
  const statement = async (from = payee) => {
    const { id } = await from.api.ledger.statement({ peer: (from === payee ? payer : payee).did })
    await settled()
    return from.api.ledger.paper({ id })
  }
  /** The sums that are not zero, on the payer and on the payee. */
  const books = async () => [await sums(payer), await sums(payee)]
  return { ...both, payer, payee, hire, statement, books, settled }
}

export async function sums(node: TestNode) {
  const { items } = await node.api.ledger.balances()
  return items
    .flatMap((row) =>
      (['owed', 'claimed', 'disputed', 'unknown', 'settled', 'waived'] as const)
        .filter((state) => row[state] !== '0.00')
        .map((state) => `${row[state]} ${row.currency} ${state}`),
    )
    .join(', ')
}

export const eventsOf = (node: TestNode, type: string) =>
  node
    .keys('log/events/')
    .map((key) => JSON.parse(node.disk.get(key) as string))
    .filter((event) => event.type === type)

/** Writes entries as if their tasks had run. Those with the same number are of the same task. */
export function seed(
  net: TestNetwork,
  node: TestNode,
  peer: TestNode,
  side: Entry['side'],
  numbers: number[],
  changes: Partial<Entry> = {},
) {
  const write = createTransact(
    node.store,
    net.clock,
  )((work) => {
    for (const n of numbers) {
      const entry = {
        id: digestOf(n),
        task: `t${n}`,
        peer: peer.did,
        side,
        capability: 'echo',
        price: '0.10 USD',
      }
      insert(work, { ...entry, state: 'owed', at: work.now, knownAt: 0, ...changes })
    }
  })
  return net.clock.run(write)
}

export const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)

export function listing(lines: Line[]) {
  const sums: Sums = {}
  for (const line of lines) addLine(sums, line)
  return {
    count: String(lines.length),
    pages: lines.length === 0 ? [] : [digestOf(lines)],
    totals: totalsOf(sums),
  }
}

/** Writes papers by hand, as a peer that lies would. */
export function forger(net: TestNetwork, from: ReturnType<typeof caller>, to: TestNode) {
  const call = (method: string, body: object) =>
    from.call(to, method, body as JsonObject, { profile: LEDGER_PROFILE })
  const sign = (content: object) => {
    const now = net.clock.now()
    const common = {
      version: '1',
      issuer: from.did,
      audience: to.did,
      issuedAt: timestamp(now),
      nonce: randomHex(net.random, 16),
    }
    return addProof({ ...common, ...content }, from.signer, now)
  }
  const send = async (content: object, lines: object[] = []) =>
    call(DELIVER, { head: await sign(content), page: '0', lines })
  const statement = (lines: Line[], changes: object = {}) =>
    send({ type: 'LedgerStatement', asOf: timestamp(0), running: [], ...listing(lines), ...changes }, lines)
  const payment = (lines: Line[], changes: object = {}) =>
    send({ type: 'LedgerPayment', reference: 'r', ...listing(lines), ...changes }, lines)
  return { call, sign, send, statement, payment }
}

export const forgerOf = async (net: TestNetwork, from: TestNode, to: TestNode) =>
  forger(net, await callerOf(net, from), to)

export const line = (n: number, changes: Partial<Line> = {}): Line => ({
  entry: digestOf(n),
  task: `t${n}`,
  payer: 'audience',
  price: '0.10 USD',
  state: 'owed',
  ...changes,
})

export const sorted = (lines: Line[]) => lines.toSorted((a, b) => (a.entry < b.entry ? -1 : 1))

/** The file that "ledger export ID" writes, for a paper of one page. */
export async function fileOf({ api: { ledger } }: TestNode, id: string) {
  const { successions, paper, answer } = await ledger.signed({ id })
  const filed = async ({ id, ...rest }: typeof paper) => ({
    ...rest,
    lines: (await ledger.lines({ id })).items,
  })
  const file = {
    type: 'LedgerFile',
    version: '1',
    successions,
    paper: await filed(paper),
    answer: answer && (await filed(answer)),
  }
  return JSON.parse(JSON.stringify(file))
}
