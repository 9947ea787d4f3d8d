import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { ClassicLevel } from 'classic-level'
import { Histogram, Registry } from 'prom-client'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Meters } from '../../node/core/meters.ts'
import { Decoder } from '../../node/core/store/decoder.ts'
import { LevelWriter } from '../../node/core/store/level-writer.ts'
import { Recent } from '../../node/core/store/recent.ts'
import { familyOf } from '../../node/core/store/store.ts'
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

test("a histogram is scraped exactly as the library's own", async () => {
  const meters = new Meters()
  const bounds = [0.1, 1, 10]
  const ours = [
    meters.histogram('plain', 'Plain', [], bounds),
    meters.histogram('two', 'Two', ['a', 'b'], bounds),
  ]
  const registers = [new Registry()]
  const theirs = [
    new Histogram({ name: 'anp_node_plain', help: 'Plain', buckets: bounds, registers }),
    new Histogram({ name: 'anp_node_two', help: 'Two', labelNames: ['a', 'b'], buckets: bounds, registers }),
  ]
  const linesOf = (text: string) => text.split('\n').filter((line) => /plain|two/.test(line))
  const expectAlike = async () =>
    expect(linesOf(await meters.text()).sort()).toEqual(linesOf(await registers[0].metrics()).sort())

  await expectAlike()
  for (const [at, value] of [0, 0.1, 0.11, 1, 5, 10, 10.5, 1e9].entries()) {
    const [a, b] = [`"${at % 2}`, `\\${at % 3}`]
    ours[0].observe(value)
    theirs[0].observe(value)
    ours[1].observe(value, a, b)
    theirs[1].observe({ a, b }, value)
  }
  await expectAlike()
})

test('a key has its own family, however many others have come before', () => {
  const keys = ['', '/', 'format', '/a/b', ...Array.from({ length: 5000 }, (_none, at) => `f${at}/x/y`)]

  for (const key of [...keys, ...keys]) expect(familyOf(key)).toBe(key.slice(0, key.indexOf('/') + 1))
})

test('a short write, or a deletion, replaces what was lately read, in either generation', () => {
  const recent = new Recent(250)
  for (const key of ['old', 'gone', 'third', 'young']) recent.set(key, 'before')
  recent.note('old', 'after')
  recent.note('gone', undefined)
  recent.note('young', 'after')
  recent.note('unread', 'after')

  expect(['old', 'gone', 'young', 'unread'].map((key) => recent.get(key))).toEqual([
    'after',
    null,
    'after',
    undefined,
  ])
})

test('writes share one batch, unless a large one has stretched it, and a closed database is refused', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'anp-store-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const db = new ClassicLevel(folder)
  await db.open()
  const batches = vi.spyOn(db, 'batch')
  const writer = new LevelWriter(db)
  const write = (key: string, value: string) => writer.write(new Map([[key, value]]))

  await write('a', 'é')
  await db.del('a')
  await write('b', 'x'.repeat(2 ** 21))
  expect(batches).toHaveBeenCalledTimes(1)
  await write('c', 'é')
  expect(batches).toHaveBeenCalledTimes(2)
  expect(await db.getMany(['a', 'c'])).toEqual([undefined, 'é'])
  await db.close()
  await expect(write('d', '')).rejects.toThrow('not open')
})
