import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Decoder } from '../../node/core/store/decoder.ts'
import { Turnstile } from '../../node/core/turnstile.ts'

test('a burst passes in order, over several turns, and the turnstile is then open again', async () => {
  const turnstile = new Turnstile()
  const passed: number[] = []
  const burst = Array.from({ length: 30 }, async (_none, at) => {
    await turnstile.enter()
    passed.push(at)
  })

  await nextTurn()
  expect(passed.length).toBeGreaterThan(0)
  expect(passed.length).toBeLessThan(15)
  await Promise.all(burst)
  expect(passed).toEqual([...burst.keys()])
  await nextTurn()
  await nextTurn()
  expect(turnstile.enter()).toBeUndefined()
})

test('a written value is handed over once, and only for the very text that was written', () => {
  const decoder = new Decoder()
  const value = { n: 1 }
  decoder.offer('key', '{"n":1}', value)

  expect(decoder.decode('key', '{"n":2}')).toEqual({ n: 2 })
  expect(decoder.decode('key', '{"n":1}')).toBe(value)
  expect(decoder.decode('key', '{"n":1}')).not.toBe(value)
})
