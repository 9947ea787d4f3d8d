import { describe, expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { type ReceiptSubject, signReceipt, verifyReceipt } from '../../protocol/receipt.ts'
import { readShape } from '../../protocol/shape.ts'
import { isFinal, SubmitBody, TaskState } from '../../protocol/task.ts'
import {
  type Capability,
  conditionsOf,
  hasConditions,
  spanMs,
  toSpan,
  verifyTerms,
} from '../../protocol/terms.ts'
import { alterations, NOW_MS, party, refusalOf } from '../did/fixtures.ts'
import { finishedTask, OFFER, signedTerms } from './fixtures.ts'

const worker = await party('worker')
const requester = await party('requester')
const mallory = await party('mallory')

describe('terms', () => {
  const verify = (terms: JsonObject) => verifyTerms(terms, worker.document, requester.did, OFFER.id)

  test('verify with a private extension, and fail with any member changed', async () => {
    const terms = await signedTerms(worker, requester, { x_later: true })

    expect(verify(terms)).toMatchObject({ price: '0.05 USD', outputSchemaDigest: null })
    for (const [path, altered] of alterations(terms)) {
      expect(refusalOf(() => verify(altered)).code, path).toBe('bad_signature')
    }
  })

  test('with a condition that this version cannot read are refused', async () => {
    const terms = await signedTerms(worker, requester, { penalty: '100 USD' })

    expect(refusalOf(() => verify(terms))).toMatchObject({
      code: 'unsupported',
      message: expect.stringContaining('penalty'),
    })
  })

  test.each<JsonObject>([
    { issuer: mallory.did },
    { worker: mallory.did },
    { requester: mallory.did },
    { capability: 'other' },
    { type: 'Grant' },
    { version: '2' },
    { price: 0.05 },
    { deadline: 'PT0S' },
  ])('that the worker signed with %j are refused', async (changes) => {
    const terms = await signedTerms(worker, requester, changes)

    expect(refusalOf(() => verify(terms)).code).toBe('bad_signature')
  })

  test('that someone else signed are refused', async () => {
    const terms = await signedTerms({ ...worker, signer: mallory.signer }, requester)

    expect(refusalOf(() => verify(terms)).code).toBe('bad_signature')
  })

  test.each<[Partial<Capability>, boolean]>([
    [{ description: 'Reworded' }, true],
    [{ id: 'other' }, false],
    [{ price: '0.06 USD' }, false],
    [{ deadline: 'PT61S' }, false],
    [{ inputSchema: undefined }, false],
    [{ outputSchema: false }, false],
  ])('whether they still fit an offer changed by %o: %s', (changes, fits) => {
    expect(hasConditions(conditionsOf(OFFER), conditionsOf({ ...OFFER, ...changes }))).toBe(fits)
  })

  test('a span is rounded up to whole seconds', () => {
    expect([1, 1000, 1001].map(toSpan)).toEqual(['PT1S', 'PT1S', 'PT2S'])
    expect(spanMs('PT90S')).toBe(90_000)
  })
})

describe('a receipt', async () => {
  const { facts, subject, evidence } = await finishedTask(worker, requester)
  const sign = (changes: Partial<ReceiptSubject>) =>
    signReceipt(worker.did, { ...subject, ...changes }, worker.signer, NOW_MS)

  test('is a VC 2.0 credential that verifies', () => {
    expect(evidence.receipt).toMatchObject({
      '@context': ['https://www.w3.org/ns/credentials/v2'],
      type: ['VerifiableCredential', 'TaskReceipt'],
      proof: { cryptosuite: 'eddsa-jcs-2022' },
    })
    expect(verifyReceipt(evidence.receipt, worker.document, facts)).toEqual(subject)
  })

  test.each([...Object.keys(facts), 'state', 'errorCode'])(
    'is refused where the reader knows another %s',
    (field) => {
      const refusal = refusalOf(() =>
        verifyReceipt(evidence.receipt, worker.document, { ...facts, [field]: 'x' }),
      )

      expect(refusal.message).toContain(`receipt's ${field} does not match`)
    },
  )

  test('is refused where it cites terms and the reader knows of none', () => {
    const known = { ...facts, termsDigest: undefined }

    expect(refusalOf(() => verifyReceipt(evidence.receipt, worker.document, known)).message).toContain(
      'termsDigest',
    )
  })

  test('is refused unless its issuer and its signer are both the worker', async () => {
    for (const receipt of [
      await signReceipt(mallory.did, subject, worker.signer, NOW_MS),
      await signReceipt(worker.did, subject, mallory.signer, NOW_MS),
    ]) {
      expect(refusalOf(() => verifyReceipt(receipt, worker.document, facts)).code).toBe('bad_signature')
    }
  })

  test.each([
    ['completed', undefined],
    ['failed', digestOf('bonjour')],
    ['working', undefined],
  ])('in the state %s with the output %s is refused', async (state, outputDigest) => {
    const receipt = await sign({ state: state as ReceiptSubject['state'], outputDigest })

    expect(refusalOf(() => verifyReceipt(receipt, worker.document, { ...facts, outputDigest })).code).toBe(
      'bad_signature',
    )
  })
})

test('five task states are final', () => {
  expect(TaskState.options.filter(isFinal)).toEqual([
    'completed',
    'failed',
    'canceled',
    'rejected',
    'expired',
  ])
})

test('a submit keeps its input untouched, ignores unknown fields and names the field at fault', () => {
  const input = JSON.parse('{"__proto__":1}')
  const body = { task_id: 't-1', capability: 'translate', later: true }
  const read = (changes: object) => readShape(SubmitBody, { ...body, ...changes }, 'the request')

  expect(read({ input }).input).toBe(input)
  expect(read({ input: null }).input).toBeNull()
  expect(refusalOf(() => read({})).message).toMatch(/^in the request, input/)
  expect(refusalOf(() => read({ input, wait_ms: 5 })).message).toMatch(/^in the request, wait_ms/)
  expect(refusalOf(() => read({ input, task_id: '../a' })).message).toMatch(/^in the request, task_id must/)
})
