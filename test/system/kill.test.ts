import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { hasEnded } from '../../client/delegate.ts'
import { ApiError, type Client, type Task } from '../../client/index.ts'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { allAudit, allTasks } from './support.ts'

const TASKS = 1000
const LANES = 16
const ROUNDS = 30
// The seed fixes who is killed and when, though not how the processes interleave.
const SEED = process.env.TEST_SEED ?? '1'
// The pause keeps handlers running for long enough that kills fall inside them.
const COMMAND =
  'n=$(cat); echo "$n $ANP_TASK_ID $ANP_TASK_ATTEMPT" >> runs; sleep 0.05; printf "done %s" "$n"'
// Neither is a binary fraction, and a sum of them has more digits than a double holds.
const PRICES = { once: '0.100000000000000007', again: '1234567.899999999999999999' }

/** A number from 0 up to 1 that depends on its name alone, and not on the order of the draws. */
const draw = (name: string) =>
  createHash('sha256').update(`${SEED} ${name}`).digest().readUInt32BE() / 2 ** 32
const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)
const offerOf = (n: number) => (n % 2 === 0 ? 'once' : 'again')

/** Two daemons, an agent that delegates through one of them, and a killer. */
class Run {
  /** The id that the requester's node acknowledged, by the task's number. */
  readonly ids: string[] = []
  readonly counts = { requesterKills: 0, workerKills: 0, callsCutOff: 0 }
  readonly #requester: Daemon
  readonly #worker: Daemon
  #begun = 0
  /** Tasks wait for the killer beyond this number, so that a fast machine cannot finish before the kills. */
  #allowed = 0
  #restarting: Promise<unknown> = Promise.resolve()
  readonly #stopper = new AbortController()

  constructor(requester: Daemon, worker: Daemon) {
    this.#requester = requester
    this.#worker = worker
  }

  /** Lets every part end before it reports a failure, so that no daemon starts after the test. */
  async play(signal: AbortSignal) {
    const stop = (reason: unknown) => this.#stopper.abort(reason)
    signal.addEventListener('abort', stop)
    await Promise.all(
      [this.#killer(), ...upTo(LANES).map(() => this.#lane())].map((part) => part.catch(stop)),
    )
    this.#stopper.signal.throwIfAborted()
  }

  submit(n: number, wait?: string) {
    const request = { peer: this.#worker.did, capability: offerOf(n), input: String(n), key: `k${n}`, wait }
    return this.#call(({ tasks }) => tasks.create({ ...request, maxPrice: `${PRICES[offerOf(n)]} USD` }))
  }

  /** Repeats a call that a kill cut off, as an agent would. */
  async #call(call: (client: Client) => Promise<Task>) {
    for (;;) {
      await this.#restarting
      this.#stopper.signal.throwIfAborted()
      const killsBefore = this.counts.requesterKills
      try {
        return await call(this.#requester.client)
      } catch (error) {
        const wasKilled = this.counts.requesterKills > killsBefore
        if (!(wasKilled && error instanceof ApiError && error.code === 'node_unreachable')) throw error
        this.counts.callsCutOff++
      }
    }
  }

  async #lane() {
    while (this.#begun < TASKS) {
      await this.#until(() => this.#begun < this.#allowed || this.#begun === TASKS)
      if (this.#begun >= this.#allowed) continue
      const n = this.#begun++
      // A call that waits often loses its answer, and then only the key leads back to the task.
      let task = await this.submit(n, draw(`wait ${n}`) < 0.5 ? '5s' : undefined)
      const { id } = task
      this.ids[n] = id
      while (!hasEnded(task)) task = await this.#call(({ tasks }) => tasks.get({ id, wait: '5s' }))
    }
  }

  async #killer() {
    const share = TASKS / ROUNDS
    for (const round of upTo(ROUNDS)) {
      this.#allowed = Math.min(TASKS, Math.ceil((round + 2) * share))
      await this.#until(() => this.#begun >= (round + draw(`task ${round}`)) * share)
      await sleep(draw(`moment ${round}`) * 100)
      // Taking the sides from a shuffled pair gives each its share under any seed.
      const workerFirst = draw(`side ${round >> 1}`) < 0.5
      const side = workerFirst === (round % 2 === 0) ? this.#worker : this.#requester
      const victims = draw(`both ${round}`) < 0.2 ? [this.#worker, this.#requester] : [side]
      await Promise.all(victims.map((victim) => this.#restart(victim)))
    }
  }

  #restart(daemon: Daemon) {
    const isRequester = daemon === this.#requester
    this.counts[isRequester ? 'requesterKills' : 'workerKills']++
    const restarting = daemon.kill().then(() => daemon.start())
    if (isRequester) this.#restarting = restarting
    return restarting
  }

  async #until(holds: () => boolean) {
    while (!holds()) await sleep(5, undefined, { signal: this.#stopper.signal })
  }
}

/** Both ledgers hold each completed task once, and their sum is one that was worked out apart from the node. */
async function checkLedgers(requester: Daemon, worker: Daemon, tasks: Task[]) {
  const prices = Object.fromEntries(
    tasks
      .filter(({ state }) => state === 'completed')
      .map(({ id, capability }) => [id, PRICES[capability as keyof typeof PRICES]]),
  )
  const count = Object.keys(prices).length
  const units = Object.values(prices).reduce((sum, price) => sum + BigInt(price.replace('.', '')), 0n)
  const amount = String(units).replace(
    /(\d{2})(\d{16})$/,
    (_, cents, rest) => `.${cents}${rest.replace(/0+$/, '')}`,
  )
  const sides = [
    [requester, 'payable', worker],
    [worker, 'receivable', requester],
  ] as const
  const expectBalances = async (sums: object) => {
    for (const [{ client }, side] of sides)
      expect((await client.ledger.balances()).items).toMatchObject([{ side, tasks: count, ...sums }])
  }
  await expectBalances({ owed: amount, currency: 'USD' })
  let id = ''
  for (const [{ client }, side, peer] of sides) {
    const { items } = await client.ledger.entries({ limit: TASKS })
    expect(Object.fromEntries(items.map((entry) => [entry.task, entry.amount]))).toEqual(prices)
    const statement = await client.ledger.statement({ peer: peer.did, wait: '2m' })
    expect(statement).toMatchObject({ state: 'agreed', totals: [{ side, amount, tasks: count }] })
    id = statement.id
  }
  const payment = await requester.client.ledger.settle({ id, reference: 'wire 1', wait: '2m' })
  await worker.client.ledger.confirm({ id: payment.id })
  await until(async () => (await requester.client.ledger.paper({ id: payment.id })).state === 'settled')
  await expectBalances({ owed: '0.00', settled: amount })
  return `${amount} USD`
}

test(`SIGKILL on either side during ${TASKS} tasks loses none, repeats none, and leaves both ledgers equal (seed ${SEED})`, async ({
  signal,
}) => {
  const sandbox = createSandbox()
  const [requester, worker] = await Promise.all([sandbox.start('requester'), sandbox.start('worker')])
  const handler = { type: 'exec', command: COMMAND, cwd: sandbox.folder } as const
  const offer = (name: keyof typeof PRICES, attempts: number) =>
    worker.client.offers.add({
      name,
      handler,
      allow: [requester.did],
      attempts,
      price: `${PRICES[name]} USD`,
    })
  await offer('once', 1)
  await offer('again', ROUNDS + 1)

  const run = new Run(requester, worker)
  await run.play(signal)
  for (const n of upTo(TASKS)) expect((await run.submit(n)).id, `the task of key k${n}`).toBe(run.ids[n])
  const ids = run.ids.toSorted()
  expect(new Set(ids).size).toBe(TASKS)

  async function settle(daemon: Daemon, firstEntry: string) {
    const { client } = daemon
    await until(async () => (await client.node.status()).outbox === 0, 'the outbox to drain', 120_000)
    expect((await client.node.status()).openTasks).toEqual({})
    const tasks = await allTasks(client)
    expect(tasks.map(({ id }) => id).sort()).toEqual(ids)
    const audit = await allAudit(client)
    for (const type of [firstEntry, 'task.finished']) {
      const recorded = audit.filter((entry) => entry.type === type).map(({ task }) => task as string)
      expect(recorded.sort(), type).toEqual(ids)
    }
    expect(await client.audit.verify()).toMatchObject({ valid: true })
    expect(daemon.log.split('\n').filter((line) => line.includes('"level":"error"'))).toEqual([])
    return new Map(tasks.map((task) => [task.id, task]))
  }
  const asked = await settle(requester, 'task.delegated')
  const done = await settle(worker, 'task.accepted')

  const runs = readFileSync(join(sandbox.folder, 'runs'), 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => line.split(' '))
  expect(runs.filter(([n, id]) => run.ids[Number(n)] !== id)).toEqual([])
  const outcome = ({ state, attempt, output, error, receipt }: Task) => ({
    state,
    attempt,
    output,
    error,
    receipt,
  })
  const counts = { ...run.counts, completed: 0, interrupted: 0, retried: 0, handlerRuns: runs.length }
  for (const [n, id] of run.ids.entries()) {
    const task = done.get(id) as Task
    const what = `task ${n}, ${id}`
    expect(outcome(asked.get(id) as Task), what).toEqual(outcome(task))
    expect(task.receipt, what).toMatchObject({ credentialSubject: { taskId: id, state: task.state } })
    const attempts = runs.filter((line) => line[1] === id).map((line) => Number(line[2]))
    expect(new Set(attempts).size, what).toBe(attempts.length)
    if (offerOf(n) === 'once') expect(attempts.length, what).toBeLessThanOrEqual(1)
    if (offerOf(n) === 'once' && task.state === 'failed') {
      expect(task.error?.code, what).toBe('interrupted')
      counts.interrupted++
    } else {
      expect(task, what).toMatchObject({ state: 'completed', output: `done ${n}` })
      expect(attempts.at(-1), what).toBe(task.attempt)
      counts.completed++
      if (task.attempt > 1) counts.retried++
    }
  }
  const settled = await checkLedgers(requester, worker, [...done.values()])
  console.log(`seed ${SEED}, ${TASKS} tasks: ${JSON.stringify({ ...counts, settled })}`)

  expect(counts.requesterKills + counts.workerKills).toBeGreaterThanOrEqual(20)
  // Kills that all fell between tasks would have shown nothing.
  for (const name of ['interrupted', 'retried', 'callsCutOff'] as const)
    expect(counts[name], name).toBeGreaterThan(0)
})
