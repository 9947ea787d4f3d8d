import { spawn } from 'node:child_process'
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Level } from 'level'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { checkFormat, FORMAT_VERSION } from '../../node/core/store/format.ts'
import { openLevelStore } from '../../node/core/store/level.ts'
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
  const prototype = Level.prototype as any
  const { batch } = prototype
  const spy = vi.spyOn(prototype, 'batch').mockImplementation(function (this: unknown) {
    const chained = batch.call(this)
    const write = chained.write.bind(chained)
    chained.write = (options: unknown) => around(() => write(options), options)
    return chained
  })
  onTestFinished(() => spy.mockRestore())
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

  test.each([
    ['did not reach', false],
    ['did reach', true],
  ])('after a failed one that %s the disk, all are refused until it reopens', async (_, landed) => {
    const path = newPath()
    const store = await open(path)
    await store.commit({ append: [['log', 'before']] })
    const told: unknown[] = []
    store.watch('doubtful', (_key, value) => told.push(value))
    const opens = vi.spyOn(Level.prototype, 'open')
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
    await checkFormat(store)
    await checkFormat(store)
    expect(await store.get('format')).toBe(String(FORMAT_VERSION))
  })

  test('a newer one is refused and left as it is', async () => {
    const store = await open()
    const newer = String(FORMAT_VERSION + 1)
    await store.commit({ put: [['format', newer]] })
    await expect(checkFormat(store)).rejects.toMatchObject({ code: 'unsupported' })
    expect(await store.scan({ prefix: '', limit: 10 })).toEqual([['format', newer]])
  })
})
