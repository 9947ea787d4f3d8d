import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Decoder } from '../../node/core/store/decoder.ts'
import { Turnstile } from '../../node/core/turnstile.ts'
import { Work } from '../../node/core/work.ts'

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

test('two reads of one key at once agree, and the commit expects what they saw', async () => {
  let version = 0
  const work = new Work({ get: async () => String(++version) } as any, 0)

  expect(await Promise.all([work.getText('key'), work.getText('key')])).toEqual(['1', '1'])
  work.putText('other', '')
  expect([...(work.toChange()?.expect ?? [])]).toEqual([['key', '1']])
})
