import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import type { OutputOf } from '../../client/calls.ts'
import { ApiError, type Client } from '../../client/index.ts'
import { createSandbox, type Daemon } from '../support/processes.ts'
import { filesHolding, IN_THE_CLEAR } from './home-files.ts'
import { allCommits, allRecords, verifyBothWays } from './support.ts'

const KILLS = 15
// The seed fixes when the kills come, though not how the processes interleave.
const SEED = process.env.TEST_SEED ?? '1'
const PRIVATE = 'zq7privatexk9'

const draw = (name: string) =>
  createHash('sha256').update(`${SEED} ${name}`).digest().readUInt32BE() / 2 ** 32

/** One daemon, writers of four habits, and a killer. */
class Run {
  /** The outcomes that the node acknowledged. */
  readonly writes: OutputOf<'state.put'>[] = []
  readonly forgotten: string[] = []
  readonly counts = { kills: 0, callsCutOff: 0, increments: 0 }
  readonly #node: Daemon
  #restarting: Promise<unknown> = Promise.resolve()
  readonly #stopper = new AbortController()

  constructor(node: Daemon) {
    this.#node = node
  }

  /** Lets every part end before it reports a failure, so that no daemon starts after the test. */
  async play(signal: AbortSignal) {
    const stop = (reason: unknown) => this.#stopper.abort(reason)
    signal.addEventListener('abort', stop)
    const habits = [
      (name: string) => this.#once(name),
      (name: string) => this.#pair(name),
      (name: string) => this.#count(name),
      (name: string) => this.#forget(name),
    ]
    const lanes = [...habits, ...habits].map(async (habit, lane) => {
      for (let n = 0; this.counts.kills < KILLS; n++) {
        await habit(`${lane}-${n}`)
        // Bounds the lineage, which a fast machine would otherwise make slow to verify.
        await sleep(10)
      }
    })
    await Promise.all([this.#killer(), ...lanes].map((part) => part.catch(stop)))
    this.#stopper.signal.throwIfAborted()
  }

  /** Gives nothing if a kill cut the call off. */
  async #try<Result>(call: (client: Client) => Promise<Result>): Promise<Result | undefined> {
    await this.#restarting
    this.#stopper.signal.throwIfAborted()
    const killsBefore = this.counts.kills
    try {
      return await call(this.#node.client)
    } catch (error) {
      const wasKilled = this.counts.kills > killsBefore
      if (!(wasKilled && error instanceof ApiError && error.code === 'node_unreachable')) throw error
      this.counts.callsCutOff++
      return undefined
    }
  }

  async #retry<Result>(call: (client: Client) => Promise<Result>): Promise<Result> {
    return (await this.#try(call)) ?? this.#retry(call)
  }

  #acknowledge(outcome: OutputOf<'state.put'>) {
    expect(outcome.disposition, outcome.message).toBe('commit')
    this.writes.push(outcome)
  }

  async #once(name: string) {
    const outcome = await this.#try(({ state }) =>
      state.put({ key: `memory/${name}`, body: `memory/${name}` }),
    )
    if (outcome !== undefined) this.#acknowledge(outcome)
  }

  /** Were the id not kept with its commit, the retry would be stale. */
  async #pair(id: string) {
    const operations = [`task/${id}a`, `task/${id}b`].map((key) => ({ op: 'put' as const, key, body: key }))
    this.#acknowledge(await this.#retry(({ state }) => state.propose({ id, operations })))
  }

  async #count(id: string) {
    const { key, body, revision } = await this.#retry(({ state }) => state.get({ key: 'profile/counter' }))
    const outcome = await this.#retry(({ state }) =>
      state.put({ id, key, body: (body as number) + 1, ifRevision: revision }),
    )
    if (outcome.code === 'stale') return
    this.#acknowledge(outcome)
    this.counts.increments++
  }

  async #forget(id: string) {
    const key = `evidence/${id}`
    this.#acknowledge(await this.#retry(({ state }) => state.put({ id, key, body: `${PRIVATE} ${id}.` })))
    await this.#retry(({ memory }) => memory.forget({ keys: [key] }))
    this.forgotten.push(key)
  }

  async #killer() {
    while (this.counts.kills < KILLS) {
      // Every life has some writes, however slow the machine.
      const before = this.writes.length
      while (this.writes.length < before + 20) await sleep(5, undefined, { signal: this.#stopper.signal })
      await sleep(500 * draw(`kill ${this.counts.kills}`))
      this.counts.kills++
      this.#restarting = this.#node.kill().then(async () => {
        // Before the next start, whose own purge would hide a forget that was acknowledged too early.
        const last = this.forgotten.at(-1)?.replace('evidence/', '')
        if (last !== undefined) expect(filesHolding(this.#node, `${PRIVATE} ${last}.`)).toEqual([])
        await this.#node.start()
      })
      await this.#restarting
    }
  }
}

test('kills at random moments leave a lineage that verifies, with every acknowledged write and forget', async ({
  signal,
}) => {
  const node = await createSandbox().start('a', [], IN_THE_CLEAR)
  await node.client.state.put({ key: 'profile/counter', body: 0 })
  const run = new Run(node)
  await run.play(signal)
  const { writes, forgotten, counts } = run
  console.log({ seed: SEED, ...counts, writes: writes.length, forgets: forgotten.length })
  expect(counts.callsCutOff).toBeGreaterThan(0)
  expect(forgotten).not.toEqual([])

  const { commits } = await verifyBothWays(node)
  const log = (await allCommits(node.client)).reverse()
  expect(log).toHaveLength(commits)
  expect(writes.filter(({ seq, head }) => log[seq]?.head !== head)).toEqual([])
  const ids = log.map(({ commit }) => (commit.proposal as { id: string }).id)
  expect(new Set(ids).size).toBe(commits)

  const records = new Map((await allRecords(node.client)).map((record) => [record.key, record]))
  expect(records.get('profile/counter')).toMatchObject({
    body: counts.increments,
    revision: counts.increments + 1,
  })
  const keys = writes.flatMap((outcome) => outcome.records.map(({ key }) => key))
  for (const key of keys.filter((one) => /^(memory|task)\//.test(one)))
    expect(records.get(key)).toMatchObject({ body: key, revision: 1 })
  for (const key of forgotten)
    await expect(node.client.state.get({ key })).rejects.toMatchObject({ code: 'forgotten' })
  expect(filesHolding(node, PRIVATE)).toEqual([])
  expect(await node.client.audit.verify()).toMatchObject({ valid: true })
})
