import { createServer } from 'node:http'
import { listenOnLoopback, until } from '../../support/processes.ts'
import type { Context } from './context.ts'

export async function callLedger({ requester, worker, call }: Context) {
  const handler = { type: 'exec', command: 'cat' } as const
  await worker.client.offers.add({ name: 'priced', handler, allow: [requester.did], price: '0.05 USD' })
  const hire = async () =>
    (await requester.client.delegate(worker.did, 'priced', 'a', { maxPrice: '1 USD' })).id
  const [paid, waived] = [await hire(), await hire()]
  await call(requester, 'ledger.balances')
  await call(requester, 'ledger.entries')
  await call(requester, 'ledger.entry', paid)
  await call(requester, 'ledger.dispute', waived, { reason: 'Too short' })

  const { id } = await call(worker, 'ledger.statement', '', { peer: requester.did }, '?wait=30s')
  for (const verb of ['paper', 'differences', 'signed', 'lines'] as const)
    await call(worker, `ledger.${verb}`, id)
  await call(requester, 'ledger.accept', waived, {})
  await call(worker, 'ledger.waive', waived, {})
  for (const [verb, body] of [
    ['reject', { reason: 'Nothing came' }],
    ['confirm', {}],
  ] as const) {
    await until(async () => (await requester.client.ledger.entry({ id: paid })).state === 'owed')
    await call(requester, 'ledger.payable', paid)
    const payment = await call(requester, 'ledger.settle', '', { id: paid, reference: verb }, '?wait=30s')
    await call(worker, `ledger.${verb}`, payment.id, body, '?wait=30s')
  }
  await call(requester, 'ledger.sync', '', { peer: worker.did })
  await call(requester, 'ledger.papers')

  const { port, close } = await listenOnLoopback(createServer((_request, response) => response.end()))
  await call(requester, 'ledger.setWebhook', '', { url: `http://127.0.0.1:${port}/` })
  await call(requester, 'ledger.webhook')
  await call(requester, 'ledger.removeWebhook')
  await close()
}
