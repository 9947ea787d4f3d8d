import fc from 'fast-check'
import { expect, test } from 'vitest'
import { canonicalize, type Json, parseJson } from '../../did/json.ts'
import { Refusal, type RefusalCode } from '../../did/refusal.ts'
import { fromRpcError, toRpcError } from '../../protocol/errors.ts'

test.each<[RefusalCode, number, string, boolean]>([
  ['invalid_json', -32700, 'anpnode.invalid_json', false],
  ['internal', -32603, 'anpnode.internal', true],
  ['invalid_input', 1003, 'anp.invalid_params_shape', false],
  ['unauthorized', 1005, 'anp.unauthorized', false],
  ['bad_signature', 1005, 'anp.unauthorized', false],
  ['forbidden', 1006, 'anp.forbidden', false],
  ['not_found', 1007, 'anp.target_not_found', false],
  ['idempotency_conflict', 1008, 'anp.idempotency_conflict', false],
  ['rate_limited', 1011, 'anp.rate_limited', true],
  ['unavailable', 1012, 'anp.temporarily_unavailable', true],
  ['wrong_recipient', 1014, 'anp.invalid_target_binding', false],
  ['price_exceeded', 9000, 'anpnode.refused', false],
  ['too_large', 9001, 'anpnode.too_large', false],
  ['clock_skew', 9005, 'anpnode.clock_skew', true],
  ['replayed', 9006, 'anpnode.replayed', false],
  ['did_unresolvable', 9007, 'anpnode.did_unresolvable', true],
])('%s travels as %i and comes back the same', (code, number, name, retryable) => {
  const wire = toRpcError(new Refusal(code, 'why', { hint: 'for the operator alone' }))
  const back = fromRpcError(parseJson(canonicalize(wire)))

  expect(wire).toEqual({
    code: number,
    message: 'why',
    data: { anp_code: name, retryable, details: { code } },
  })
  expect(back).toMatchObject({ code, message: 'why', retryable, recorded: false, hint: undefined })
  expect(toRpcError(back)).toEqual(wire)
})

test("the wait and the recorded mark travel, and the error's own wait wins over the transport's", () => {
  const wire = toRpcError(new Refusal('rate_limited', 'slow down', { retryAfterMs: 1500.2 }), 'recorded')

  expect(fromRpcError(wire, 9000)).toMatchObject({ retryAfterMs: 1501, recorded: true })
  expect(fromRpcError({ data: { details: { retry_after_ms: '-1' } } }, 9000).retryAfterMs).toBe(9000)
})

test("another implementation's error is read by its number, and a later version's code is kept", () => {
  expect(fromRpcError({ code: 1005 }).code).toBe('unauthorized')
  expect(fromRpcError({ code: 1012, data: { retryable: true } })).toMatchObject({
    code: 'unavailable',
    retryable: true,
  })
  expect(fromRpcError({ code: 2001 })).toMatchObject({ code: 'unsupported', retryable: false })
  expect(fromRpcError({ code: 9000, data: { details: { code: 'brand_new' } } }).code).toBe('brand_new')
})

test.each(['constructor', '__proto__', 'Not A Code'])('%j from a peer is not taken as a code', (code) => {
  const refusal = fromRpcError({ code: 1006, data: { details: { code } } })

  expect(refusal.code).toBe('forbidden')
  expect(toRpcError(refusal).code).toBe(1006)
})

test('a long message is cut, and stays Unicode text', () => {
  const { message } = fromRpcError({ message: `a${'😀'.repeat(1000)}` })

  expect(message).toHaveLength(1000)
  expect(message.isWellFormed()).toBe(true)
})

test('any JSON reads as an error that can be sent on', () => {
  const any = fc.jsonValue({ maxDepth: 1 })
  const details = fc.record({ code: any, recorded: any, retry_after_ms: any })
  const shaped = fc.record({
    code: any,
    message: any,
    data: fc.record({ anp_code: any, retryable: any, details }),
  })
  fc.assert(
    fc.property(fc.oneof(any, shaped), (error) => {
      const refusal = fromRpcError(error as Json)
      expect(fromRpcError(parseJson(canonicalize(toRpcError(refusal)))).code).toBe(refusal.code)
    }),
    { seed: 3, numRuns: 500 },
  )
})
