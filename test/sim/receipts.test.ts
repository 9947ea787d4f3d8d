import { expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { createTestNetwork } from '../support/network.ts'
import { both, callerOf, keyCaller, pair, rewrite, SUBMIT, signerOf, takes, UPDATE } from './support.ts'

const OTHER = digestOf('other')

test.each([
  ['no receipt', { receipt: undefined }, {}, 'bad_signature'],
  ['another output', { output: 'ho' }, {}, 'bad_signature'],
  ['another task', {}, { taskId: 'other' }, 'bad_signature'],
  ['another input', {}, { inputDigest: OTHER }, 'bad_signature'],
  ['another request', {}, { requestDigest: OTHER }, 'bad_signature'],
  ['other terms', {}, { termsDigest: OTHER }, 'bad_signature'],
  ['another price', {}, { price: '9 USD' }, 'bad_signature'],
  ['an output outside the schema', { output: 7 }, { outputDigest: digestOf(7) }, 'invalid_output'],
  ['nothing changed', {}, {}, undefined],
])('a result that the worker signs with %s', async (_name, status, subject, code) => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, worker, delegate } = await pair(net, { offer: { outputSchema: { type: 'string' } } })
  const signer = await signerOf(worker)
  const lie = rewrite(async ({ result }) => {
    const claims = { ...result.receipt.credentialSubject, ...subject }
    Object.assign(result, { receipt: await signReceipt(worker.did, claims, signer, net.clock.now()) }, status)
  })
  net.intercept({ method: SUBMIT }, lie)
  const id = await delegate()
  await net.settle()
  const { state, error, output } = await requester.task(id)

  expect([state, error?.code, output]).toEqual(code ? ['failed', code, undefined] : ['completed', code, 'hi'])
})

test('a receipt under another key is not believed', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, worker, delegate } = await pair(net)
  const signer = { ...keyCaller(net).signer, keyId: (await signerOf(worker)).keyId }
  const forge = rewrite(async ({ result }) => {
    result.receipt = await signReceipt(worker.did, result.receipt.credentialSubject, signer, net.clock.now())
  })
  net.intercept({ method: SUBMIT }, forge)
  const id = await delegate()
  await net.settle()

  expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'bad_signature' } })
})

test('a third DID cannot speak for a task', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, delegate, states } = await pair(net, { handler: takes(net, 5000) })
  const third = await callerOf(net, await net.join('third'))
  const id = await delegate()
  const { code } = await third.call(requester, UPDATE, {
    task_id: id,
    state: 'failed',
    seq: '9',
    attempt: '1',
  })
  await net.settle()

  expect(code).toBe('not_found')
  expect(await states(id)).toEqual(both('completed'))
})
