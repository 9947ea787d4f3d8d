// Bad bytes, and the life of the process that merges. It runs from dist/, so build first.
import { type ChildProcess, execFile, fork } from 'node:child_process'
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { deflateRawSync } from 'node:zlib'
import * as A from '@automerge/automerge'
import { afterAll, describe, expect, test, vi } from 'vitest'
import type { Core } from '../../node/core/core.ts'
import { isPaused } from '../../node/core/pace.ts'
import type { MergeJob } from '../../node/spaces/merge/job.ts'
import type { Limits } from '../../node/spaces/merge/limits.ts'
import { Merger } from '../../node/spaces/merge/merger.ts'

vi.mock('node:child_process', { spy: true })
const children = () => vi.mocked(fork).mock.results.map(({ value }) => value as ChildProcess)
const lastChild = () => children().at(-1) as ChildProcess

const stoppers: AbortController[] = []
afterAll(() => stoppers.forEach((stopper) => stopper.abort()))

function start(limits: Partial<Limits> = {}) {
  const stopper = new AbortController()
  stoppers.push(stopper)
  const merger = new Merger({ jobs: { signal: stopper.signal } as Core['jobs'], random: randomBytes }, limits)
  return Object.assign(merger, { stop: () => stopper.abort() })
}

const GOOD: MergeJob = { edits: [{ op: 'set', path: ['a'], value: 1 }] }
const sending = (...parts: Uint8Array[]): MergeJob => ({ changes: [Buffer.concat(parts).toString('base64')] })

/** The refusal of a job, which must not harm the one that waits behind it. */
async function refusalOf(merger: Merger, job: MergeJob): Promise<string> {
  const [outcome, next] = await Promise.all([merger.run(job).catch((error) => error), merger.run(GOOD)])
  expect(next.body).toEqual({ a: 1 })
  return `${outcome.code}: ${outcome.message}`
}

const leb = (n: number): number[] => (n < 128 ? [n] : [(n & 127) | 128, ...leb(n >>> 7)])

function chunk(type: number, data: Uint8Array): Buffer {
  const hashed = Buffer.concat([Buffer.from([type, ...leb(data.length)]), data])
  const checksum = createHash('sha256').update(hashed).digest().subarray(0, 4)
  return Buffer.concat([Buffer.from('856f4a83', 'hex'), checksum, hashed])
}

/** A change of some 60 bytes, whose run-length encoded columns set one member two million times. */
function bomb(): Buffer {
  const run = leb(2 ** 21)
  const columns = { 21: [...run, 1, 97], 52: run, 66: [...run, 1], 86: [...run, 0], 112: [...run, 0] }
  const sizes = Object.entries(columns).flatMap(([id, data]) => [Number(id), data.length])
  return chunk(1, Buffer.from([0, 1, 0xaa, 1, 1, 0, 0, 0, 5, ...sizes, ...Object.values(columns).flat()]))
}

const change = (ops: object[], more: object = {}) =>
  A.encodeChange({ actor: 'aa', seq: 1, startOp: 1, time: 0, message: null, deps: [], ops, ...more } as any)
const put = (key: string, more: object = {}) => ({
  action: 'set',
  obj: '_root',
  key,
  value: 1,
  datatype: 'int',
  pred: [],
  ...more,
})

// So that on a busy machine the bound under test is still the first to be reached.
const merger = start({ jobMs: 50_000 })

describe('bad bytes', () => {
  const saved = Buffer.from(A.save(A.from({ a: 'some text' })))
  const altered = Buffer.from(change([put('a')]))
  altered[altered.lastIndexOf('a')] = 98
  const junk = Buffer.from('not Automerge at all')

  test.each([
    ['garbage', [junk], 'not in the format'],
    ['garbage after a document', [saved, junk], 'not in the format'],
    ['a document cut short', [saved.subarray(0, -1)], 'cut short'],
    ['a header cut short', [saved, saved.subarray(0, 6)], 'cut short'],
    ['an altered change', [altered], 'checksum'],
    ['an unknown kind of chunk', [chunk(9, junk)], 'kind of chunk'],
    ['garbage as a deflated change', [chunk(2, junk)], 'cannot be inflated'],
    ['garbage as a second document', [saved, chunk(0, junk)], 'cannot use'],
    ['garbage as a change', [saved, chunk(1, junk)], 'cannot use'],
    ['garbage as a bundle', [saved, chunk(3, junk)], 'cannot use'],
    ['two changes under one number', [change([put('a')]), change([put('b')])], 'cannot use'],
  ])('%s is refused', async (_, parts, message) => {
    expect(await refusalOf(merger, sending(...parts))).toMatch(new RegExp(`^invalid_input: .*${message}`))
  })

  test('a panic is refused, and the process is replaced', async () => {
    await merger.run(GOOD)
    const before = lastChild()
    expect(await refusalOf(merger, sending(change([put('a')], { seq: 5 })))).toMatch(/^invalid_input/)
    expect(lastChild()).not.toBe(before)
  })

  test('a change that applies, but could not be loaded again, is refused', async () => {
    expect(await refusalOf(merger, sending(change([put('a', { pred: ['9@aa'] })])))).toMatch(/^invalid_input/)
  })
})

describe('bounds', () => {
  test('a few bytes that expand without end run out of memory', async () => {
    expect(await refusalOf(merger, sending(bomb()))).toMatch(/^too_large: .*memory/)
  })

  test('a change is inflated only so far', async () => {
    const deflated = chunk(2, deflateRawSync(Buffer.alloc(33 * 2 ** 20), { level: 1 }))
    expect(await refusalOf(merger, sending(deflated))).toMatch(/^too_large: .*inflates/)
  })

  test('the heap is bounded', async () => {
    const value = Array.from({ length: 600_000 }, () => ({}))
    const job: MergeJob = { edits: [{ op: 'drop', path: ['l'], value }] }
    expect(await refusalOf(start({ heapMb: 16 }), job)).toMatch(/^too_large: .*memory/)
  })

  test('time is bounded', async () => {
    const refusal = { code: 'too_large', message: expect.stringContaining('takes more than') }
    await expect(start({ jobMs: 1 }).run(sending(bomb()))).rejects.toMatchObject(refusal)
  })

  test('the size of the body is bounded', async () => {
    const large = change([put('a', { value: 'x'.repeat(4 * 2 ** 20), datatype: undefined })])
    expect(await refusalOf(merger, sending(large))).toMatch(/^too_large: .*body has more/)
  })

  test('the depth of the body is bounded', async () => {
    const maps = Array.from({ length: 200 }, (_, at) => ({
      action: 'makeMap',
      obj: at === 0 ? '_root' : `${at}@aa`,
      key: 'a',
      pred: [],
    }))
    expect(await refusalOf(merger, sending(change(maps)))).toMatch(/^too_large: .*nested/)
  })

  test('the queue is bounded', async () => {
    const small = start({ queued: 1 })
    const first = small.run(GOOD)
    await expect(small.run(GOOD)).rejects.toMatchObject({ code: 'unavailable' })
    await first
    await small.run(GOOD)
  })
})

describe('the process', () => {
  test('starts when needed, holds the simulated clock, ends when idle and starts again', async () => {
    const count = children().length
    const idle = start({ idleMs: 1 })
    expect(children()).toHaveLength(count)
    const running = idle.run(GOOD)
    expect(isPaused()).toBe(true)
    await running
    await once(lastChild(), 'exit')
    expect((await idle.run(GOOD)).body).toEqual({ a: 1 })
  })

  test.runIf(process.platform === 'linux')('has none of the environment', async () => {
    vi.stubEnv('SOME_TOKEN', 'secret')
    await start().run(GOOD)
    vi.unstubAllEnvs()
    expect(readFileSync(`/proc/${lastChild().pid}/environ`, 'utf8').includes('SOME_TOKEN')).toBe(false)
  })

  test('that is killed fails one job, which may be tried again', async () => {
    const killed = start()
    const refusal = refusalOf(killed, GOOD)
    await Promise.resolve()
    lastChild().kill('SIGKILL')
    expect(await refusal).toMatch(/^unavailable/)
  })

  test('that has grown is not kept', async () => {
    await start({ keptMb: 1 }).run(GOOD)
    expect(lastChild().killed).toBe(true)
  })

  test.skipIf(process.platform === 'win32')('that does not answer is ended', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    const outcome = start()
      .run(GOOD)
      .catch((error) => error)
    await Promise.resolve()
    lastChild().kill('SIGSTOP')
    vi.runOnlyPendingTimers()
    vi.useRealTimers()
    expect(await outcome).toMatchObject({ code: 'unavailable' })
  })

  test('ends with the node, and so do its jobs', async () => {
    const stopped = start()
    const jobs = Promise.allSettled([stopped.run(GOOD), stopped.run(GOOD)])
    await Promise.resolve()
    const exited = once(lastChild(), 'exit')
    stopped.stop()
    expect(await jobs).toMatchObject(Array(2).fill({ reason: { message: 'the node is stopping' } }))
    await exited
  })

  test('alone loads Automerge, and neither holds the built program nor outlives it', async ({ signal }) => {
    const program = `
      import { ChildProcess } from 'node:child_process'
      import { createRequire } from 'node:module'
      import { Merger } from '${new URL('../../dist/node/spaces/merge/merger.js', import.meta.url).href}'
      // The child is given this program's output, which then closes only when both have ended.
      const { spawn } = ChildProcess.prototype
      ChildProcess.prototype.spawn = function (options) {
        return spawn.call(this, { ...options, stdio: options.stdio.with(1, 'inherit') })
      }
      const { body } = await new Merger({ jobs: new AbortController() }, { idleMs: 1e6 }).run({})
      const loaded = Object.keys(createRequire(import.meta.url).cache).filter((path) => /automerge/.test(path))
      console.log(JSON.stringify({ body, loaded }))`
    const args = ['--input-type=module', '-e', program]
    const { stdout } = await promisify(execFile)(process.execPath, args, { signal })
    expect(JSON.parse(stdout)).toEqual({ body: {}, loaded: [] })
  })
})
