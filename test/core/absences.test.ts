import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { ClassicLevel } from 'classic-level'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Absences } from '../../node/core/store/absences.ts'
import { KeyFilter } from '../../node/core/store/key-filter.ts'
import { openLevelStore } from '../../node/core/store/level.ts'
import type { Entry } from '../../node/core/store/store.ts'
import { until } from '../support/processes.ts'

const keys = (name: string, count: number) =>
  Array.from({ length: count }, (_none, at) => `nonce/${name}-${at}`)
const entries = (all: string[]) => all.map((key): Entry => [key, 'x'.repeat(20_000)])

test('a filter that has grown twice denies no key of its own, and most others', () => {
  const filter = new KeyFilter()
  const own = keys('own', 400_000)
  for (const key of own) filter.add(key)

  expect(own.filter((key) => !filter.mayHave(key))).toEqual([])
  expect(keys('other', 10_000).filter((key) => filter.mayHave(key)).length).toBeLessThan(200)
})

test('nothing counts as absent until the scan has ended, or after one that failed', async () => {
  const scans: { resolve: () => void; reject: (error: Error) => void }[] = []
  const absences = new Absences(() => new Promise((resolve, reject) => scans.push({ resolve, reject })))
  const missOften = () => keys('missing', 500).forEach((key) => absences.noteMiss(key))

  missOften()
  expect(absences.isAbsent('nonce/new')).toBe(false)
  await Promise.resolve(scans[0]?.reject(new Error('closed')))
  expect(absences.isAbsent('nonce/new')).toBe(false)
  missOften()
  absences.noteWrite('nonce/written')
  await Promise.resolve(scans[1]?.resolve())
  expect(['nonce/new', 'nonce/written', 'task/new'].map((key) => absences.isAbsent(key))).toEqual([
    true,
    false,
    false,
  ])
})

test('the store stops asking for absent keys, and finds those written before, during and after the scan', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'anp-store-'))
  const store = await openLevelStore(folder)
  const reads = vi.spyOn(ClassicLevel.prototype, 'getSync')
  onTestFinished(async () => {
    reads.mockRestore()
    await store.close()
    rmSync(folder, { recursive: true })
  })
  // The values are too large for the cache of recent ones, and their write is under way as the scan is asked for.
  const [before, during, after] = [keys('before', 10), keys('during', 500), keys('after', 10)] as const
  await store.commit({ put: entries(before) })
  await Promise.all(keys('missing', 499).map((key) => store.get(key)))
  await nextTurn()
  const underWay = store.commit({ put: entries(during) })
  await Promise.resolve()
  await store.get('nonce/the-last-miss')
  await underWay
  let tries = 0
  await until(async () => {
    reads.mockClear()
    await store.get(`nonce/never-${tries++}`)
    return reads.mock.calls.length === 0
  })
  await store.commit({ put: entries(after) })

  const values = await Promise.all([...before, ...during, ...after].map((key) => store.get(key)))
  expect(values).not.toContain(undefined)
  expect(await store.commit({ expect: [[during[0] as string, undefined]], put: [['other', '1']] })).toBe(
    false,
  )
})
