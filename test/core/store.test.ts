import { spawn } from 'node:child_process'
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { ClassicLevel } from 'classic-level'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { latestFormat, settleFormat } from '../../node/core/store/format.ts'
import { openLevelStore } from '../../node/core/store/level.ts'
import { parseTables, toRuns } from '../../node/core/store/level-files.ts'
import type { Entry } from '../../node/core/store/store.ts'
import { finished, ROOT, until } from '../support/processes.ts'
import { storeContract } from '../support/store-contract.ts'

function newPath() {
  const folder = mkdtempSync(join(tmpdir(), 'anp-test-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return join(folder, 'store')
}

async function open(path = newPath()) {
  const store = await openLevelStore(path)
  onTestFinished(() => store.close())
  return store
}

async function openInAnotherProcess(path: string) {
  const script = `
    const { openLevelStore } = await import(process.argv[1])
    console.log(await openLevelStore(process.argv[2]).then(() => 'opened', (error) => error.code))`
  const built = pathToFileURL(join(ROOT, 'dist/node/core/store/level.js')).href
  const { stdout, stderr } = await finished(
    spawn(process.execPath, ['--input-type=module', '-e', script, built, path]),
  )
  return stdout.trim() || stderr
}

/** Stands between the store and each of LevelDB's writes. */
function interceptWrites(around: (write: () => Promise<void>, options: unknown) => Promise<void>) {
  const { prototype } = createRequire(import.meta.url)('classic-level/chained-batch.js').ChainedBatch
  const { _write: write } = prototype
  prototype._write = function (options: unknown) {
    return around(() => write.call(this, options), options)
  }
  onTestFinished(() => void (prototype._write = write))
}

storeContract('level', () => {
  const path = newPath()
  return () => openLevelStore(path)
})

describe('the lock', () => {
  test('a second open in this process is refused, and another process is still kept out', async () => {
    const path = newPath()
    const store = await open(path)
    symlinkSync(path, `${path}-link`)
    for (const name of [path, `${path}-link`]) {
      await expect(openLevelStore(name)).rejects.toMatchObject({
        code: 'conflict',
        hint: expect.stringContaining('--home'),
      })
    }
    expect(await openInAnotherProcess(path)).toBe('conflict')
    await store.close()
    expect(await openInAnotherProcess(path)).toBe('opened')
  })

  test('of two opens at once, one succeeds', async () => {
    const path = newPath()
    const results = await Promise.allSettled([open(path), open(path)])
    expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
    expect(await openInAnotherProcess(path)).toBe('conflict')
  })
})

describe('writes', () => {
  test('each is synced before its commits resolve, and concurrent commits share one', async () => {
    const store = await open()
    const ended: unknown[] = []
    interceptWrites((write, options) => write().then(() => void ended.push(options)))
    await store.commit({ put: [['alone', '']] })
    expect(ended.splice(0)).toEqual([{ sync: true }])
    await Promise.all(Array.from({ length: 64 }, (_, at) => store.commit({ put: [[`k${at}`, '']] })))
    expect(ended.length).toBeGreaterThan(0)
    expect(ended.length).toBeLessThanOrEqual(16)
    expect(ended).toEqual(ended.map(() => ({ sync: true })))
  })

  test('commits that come in one turn after another share one, and cannot put it off for ever', async () => {
    const store = await open()
    const commits: Promise<boolean>[] = []
    let shared: number | undefined
    interceptWrites((write) => {
      shared ??= commits.length
      return write()
    })
    const addEachTurn = (): void => {
      if (shared !== undefined) return
      setImmediate(addEachTurn)
      commits.push(store.commit({ put: [[`k${commits.length}`, '']] }))
    }
    addEachTurn()
    await commits[0]

    expect(shared).toBeGreaterThan(2)
    await Promise.all(commits)
  })

  test.each([
    ['did not reach', false],
    ['did reach', true],
  ])('after a failed one that %s the disk, all are refused until it reopens', async (_, landed) => {
    const path = newPath()
    const store = await open(path)
    await store.commit({ append: [['log', 'before']] })
    const told: unknown[] = []
    store.watch('doubtful', (_key, value) => told.push(value))
    const opens = vi.spyOn(ClassicLevel.prototype, 'open')
    onTestFinished(() => opens.mockRestore())
    let writes = 0
    interceptWrites(async (write) => {
      if (++writes > 1) return write()
      if (landed) await write()
      throw new Error('No space left on device')
    })

    // More than one write holds, so that some are still waiting when the first fails.
    const queued = await Promise.allSettled(
      Array.from({ length: 100 }, () => store.commit({ put: [['doubtful', 'made']] })),
    )
    expect(queued.filter(({ status }) => status === 'fulfilled')).toEqual([])
    await expect(store.commit({ put: [['later', '']] })).rejects.toMatchObject({ code: 'unavailable' })
    expect(store.fault).toContain('No space left')
    expect(writes).toBe(1)
    expect(await store.get('log-head/log')).toBe('1')

    await until(() => store.fault === undefined, 'the store to reopen')
    expect(opens).toHaveBeenCalled()
    expect(told).toEqual([landed ? 'made' : undefined])
    expect(await store.commit({ expect: [['later', undefined]], append: [['log', 'after']] })).toBe(true)
    expect(await store.get('log-head/log')).toBe('2')
    expect(await openInAnotherProcess(path)).toBe('conflict')
  })
})

describe('the format version', () => {
  test('is recorded in a new store, which is then accepted again', async () => {
    const store = await open()
    await settleFormat(store)
    await settleFormat(store)
    expect(await store.get('format')).toBe(String(latestFormat()))
  })

  test('a newer one is refused and left as it is', async () => {
    const store = await open()
    const newer = String(latestFormat() + 1)
    await store.commit({ put: [['format', newer]] })
    await expect(settleFormat(store)).rejects.toMatchObject({ code: 'unsupported' })
    expect(await store.scan({ prefix: '', limit: 10 })).toEqual([['format', newer]])
  })
})

describe('purging', () => {
  const MARKER = 'marker-that-must-go'
  const TRIALS = Number(process.env.PURGE_TRIALS ?? 8)

  function holders(path: string, text = MARKER) {
    return readdirSync(path).filter((name) => {
      try {
        // Closing the lock file would release the lock.
        return name !== 'LOCK' && readFileSync(join(path, name)).includes(text)
      } catch {
        return false
      }
    })
  }

  async function openPlain(path: string) {
    const store = await openLevelStore(path, { compression: false })
    onTestFinished(() => store.close())
    return store
  }

  function seeded(seed: number) {
    let state = Math.imul(seed + 1, 0x9e3779b1)
    return (below: number) => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0
      return Math.floor((state / 2 ** 32) * below)
    }
  }

  /** Writes with LevelDB itself, to leave a history in the place that a trial wants it. */
  async function prepare(path: string, place: string, pick: (below: number) => number) {
    const db: any = new ClassicLevel(path, { compression: false, maxFileSize: 2 ** 20 })
    await db.open()
    const live = new Map<string, string>()
    const write = (entries: Entry[]) => {
      for (const entry of entries) live.set(...entry)
      return db.batch(entries.map(([key, value]) => ({ type: 'put', key, value })))
    }
    const fill = (count: number) =>
      write(Array.from({ length: count }, (): Entry => [`c/${pick(900)}/${pick(99)}`, 'live'.repeat(1000)]))
    const victims = [...new Set(Array.from({ length: 1 + pick(20) }, () => `c/${pick(900)}/victim`))]
    const kill = async (key: string) => {
      if (pick(2) === 0) return write([[key, 'replaced']])
      live.delete(key)
      return db.del(key)
    }
    await fill(pick(3) * 600)
    if (place !== 'the memtable') await write(victims.map((key) => [key, MARKER]))
    if (place === 'one deep file with its deletion') {
      const snapshot = db.snapshot()
      for (const key of victims) await kill(key)
      await db.compactRange('', '~')
      await snapshot.close()
    } else if (place === 'a deep level') {
      await db.compactRange('', '~')
      await fill(pick(300))
    }
    // The next open turns what is left in the log into a file of level 0.
    await db.close()
    return { live, victims }
  }

  test.each(['the memtable', 'level 0', 'a deep level', 'one deep file with its deletion'])(
    'a value in %s is in no file afterwards, while reads and commits go on',
    async (place) => {
      for (let seed = 0; seed < TRIALS; seed++) {
        const [path, pick] = [newPath(), seeded(seed)]
        const { live, victims } = await prepare(path, place, pick)
        const store = await openPlain(path)
        if (place === 'the memtable') await store.commit({ put: victims.map((key) => [key, MARKER]) })
        if (!place.endsWith('deletion')) {
          const [gone, replaced] = [victims.slice(seed % 2), victims.slice(0, seed % 2)]
          await store.commit({ delete: gone, put: replaced.map((key) => [key, 'replaced']) })
          for (const key of gone) live.delete(key)
          for (const key of replaced) live.set(key, 'replaced')
        }
        expect(holders(path), `seed ${seed}`).not.toEqual([])
        const state = { isBusy: seed % 4 !== 0 }
        const loop = async (step: () => Promise<unknown>) => {
          while (state.isBusy) await step()
        }
        const others = Promise.all([
          loop(() => store.scan({ prefix: 'c/', limit: 300 })),
          loop(() => {
            const key = `${'acz'[pick(3)]}/${pick(900)}/new`
            live.set(key, key)
            return store.commit({ put: [[key, key]] })
          }),
        ])
        await store.purge(victims.map((key) => key.replace('victim', '')))
        const left = holders(path)
        state.isBusy = false
        await others
        expect(left, `seed ${seed}`).toEqual([])
        const found = await store.scan({ prefix: '', limit: 100_000 })
        expect(found.length, `seed ${seed}`).toBe(live.size)
        expect(found.filter(([key, value]) => live.get(key) !== value)).toEqual([])
        await store.close()
        rmSync(path, { recursive: true })
      }
    },
    TRIALS * 8000,
  )

  async function withDeleted() {
    const path = newPath()
    const store = await openPlain(path)
    await store.commit({ put: [['c/1', MARKER]] })
    const snapshot = await store.snapshot()
    await store.commit({ delete: ['c/1'] })
    return { path, store, snapshot }
  }

  test('it waits for an earlier snapshot, and not for a later one', async () => {
    const { path, store, snapshot } = await withDeleted()
    const purging = store.purge(['c/'])
    const later = await store.snapshot()
    expect(await Promise.race([purging, sleep(200, 'waiting')])).toBe('waiting')
    await snapshot.close()
    await purging
    expect(holders(path)).toEqual([])
    await later.close()
  })

  test('a scan that begins during it does not keep an old file', async () => {
    const { path, store, snapshot } = await withDeleted()
    await snapshot.close()
    const prototype = ClassicLevel.prototype as any
    const { compactRange, iterator } = prototype
    onTestFinished(() => void vi.restoreAllMocks())
    vi.spyOn(prototype, 'iterator').mockImplementation(function (this: unknown, options) {
      const opened = iterator.call(this, options)
      return { all: () => sleep(200).then(() => opened.all()) }
    })
    vi.spyOn(prototype, 'compactRange').mockImplementation(function (this: unknown, start, end) {
      if (start === 'c/') void store.scan({ prefix: '', limit: 1 })
      return compactRange.call(this, start, end)
    })
    await store.purge(['c/'])
    expect(holders(path)).toEqual([])
  })

  test('it fails if compaction does nothing, or the store closes first', async () => {
    const { store, snapshot } = await withDeleted()
    await snapshot.close()
    const spy = vi.spyOn(ClassicLevel.prototype as any, 'compactRange').mockResolvedValue(undefined)
    onTestFinished(() => spy.mockRestore())
    await expect(store.purge(['c/'])).rejects.toMatchObject({ code: 'unavailable' })
    await store.snapshot()
    const refused = expect(store.purge(['c/'])).rejects.toThrow('the node is stopping')
    await store.close()
    await refused
  })

  test('prefixes share a compaction unless much lies between them', () => {
    const files = parseTables(`--- level 2 ---\n 7:${2 ** 25}['m/1' @ 1 : 1 .. 'm/9' @ 2 : 1]\n`)
    const runs = toRuns(['z/', 'b/', 'a/1', 'a/', 'a/'], files)
    expect(runs.map((run) => run.map(({ start }) => start))).toEqual([['a/', 'b/'], ['z/']])
  })

  test.each([true, false])('compression %s is honoured', async (compression) => {
    const path = newPath()
    const store = await openLevelStore(path, { compression })
    onTestFinished(() => store.close())
    await store.commit({ put: [['c/1', 'ab'.repeat(500)]] })
    await store.purge(['c/'])
    expect(holders(path, 'ab'.repeat(500))).toHaveLength(compression ? 0 : 1)
  })
})
