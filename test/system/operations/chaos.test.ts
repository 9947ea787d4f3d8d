import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { hasEnded } from '../../../client/delegate.ts'
import type { Client, NodeEvent, Task } from '../../../client/index.ts'
import { newStore, POSTGRES_BIN, Postgres } from '../../support/postgres.js'
import { freePort, until } from '../../support/processes.ts'
import { befriend } from '../sharing-support.ts'
import { allAudit, allCommits, allTasks, requireThat, verifyBothWays } from '../support.ts'
import { type Replica, startCluster } from './cluster.ts'

const COMMAND = 'n=$(cat); echo "$n $ANP_TASK_ATTEMPT" >> runs; sleep 0.2; printf "done %s" "$n"'
const PASSING = ['node_unreachable', 'unavailable']
const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)

test('three replicas behind nginx lose and double nothing, while they are killed and paused and PostgreSQL crashes', async (context) => {
  requireThat(context, POSTGRES_BIN !== undefined, 'PostgreSQL')
  const postgres = await new Postgres(await freePort()).start()
  context.onTestFinished(() => postgres.remove())
  const { sandbox, replicas, did, client, inOrder } = await startCluster(context, newStore(postgres.url))
  const peer = await sandbox.start('peer')
  await befriend(replicas[0] as Replica, peer)
  const handler = { type: 'exec', command: COMMAND, cwd: sandbox.folder } as const
  await client.offers.add({ name: 'once', handler, allow: [peer.did] })
  await client.offers.add({ name: 'again', handler, allow: [peer.did], attempts: 20 })
  await peer.client.offers.add({ name: 'once', handler, allow: [did], concurrency: 16 })
  await client.state.put({ space: 'lent', key: 'task/first', body: 0 })
  await client.memory.share({ space: 'lent', peer: peer.did, actions: ['read', 'write'] })

  const [loading, ending] = [new AbortController(), new AbortController()]
  setMaxListeners(100, ending.signal)
  context.onTestFinished(() => (loading.abort(), ending.abort()))
  const counts = { cutOff: 0 }
  /** Repeats a call that an outage cut off, as an agent would. */
  async function insist<T>(call: () => Promise<T>): Promise<T> {
    for (; ; counts.cutOff++, await sleep(100, undefined, ending)) {
      try {
        return await call()
      } catch (error: any) {
        if (!PASSING.includes(error.code)) throw error
      }
    }
  }
  const acknowledged = {
    inward: [] as string[],
    outward: [] as string[],
    own: [] as string[],
    lent: [] as string[],
  }
  const names = new Map<string, string>()
  const delegate = async ({ tasks }: Client, to: string, capability: string, key: string) => {
    const { id } = await insist(() => tasks.create({ peer: to, capability, input: key, key }))
    names.set(id, key)
    // A task that an outage holds up must not hold up the load.
    await insist(() => tasks.get({ id, wait: '1s', until: 'final' }))
    return id
  }
  const deeds: Record<keyof typeof acknowledged, (name: string, n: number) => Promise<string>> = {
    inward: (name, n) => delegate(peer.client, did, n % 2 ? 'again' : 'once', name),
    outward: (name) => delegate(client, peer.did, 'once', name),
    async own(id) {
      const outcome = await insist(() => client.state.put({ space: 'lent', id, key: `task/${id}`, body: id }))
      expect(outcome.disposition).toBe('commit')
      return sleep(80, id)
    },
    async lent(id) {
      await peer.client.state.put({ to: did, id, key: `task/${id}`, body: id, wait: '1s' })
      return sleep(80, id)
    },
  }
  const lanes = Object.entries(deeds).flatMap(([kind, deed]) =>
    upTo(kind.endsWith('ward') ? 4 : 2).map(async (lane) => {
      for (let n = 0; !loading.signal.aborted; n++)
        acknowledged[kind as keyof typeof deeds].push(await deed(`${kind}-${lane}-${n}`, n))
    }),
  )
  const load = Promise.all(lanes)
  const streams = [client, ...replicas.map((one) => one.client)].map((reader) => {
    const heard: NodeEvent[] = []
    const reading = (async () => {
      for await (const event of reader.events({ after: '0', signal: ending.signal })) heard.push(event)
    })()
    return { heard, reading }
  })
  const failing = Promise.all([load, ...streams.map(({ reading }) => reading)])
  /** Waits until each kind of work has got through again. */
  const progress = () => {
    const before = Object.values(acknowledged).map(({ length }) => length)
    const hasGrown = () =>
      Object.values(acknowledged).every(({ length }, at) => length >= (before[at] as number) + 8)
    return Promise.race([failing, until(hasGrown, 'work to go on', 120_000)])
  }
  const without = (victim: Replica) => replicas.filter((one) => one !== victim)

  for (const [place, restartsAtOnce] of [
    [1, true],
    [0, false],
    [0, true],
  ] as const) {
    await progress()
    const victim = (await inOrder())[place]
    await victim.kill()
    if (!restartsAtOnce) await inOrder(without(victim)).then(progress)
    await victim.start()
  }
  await progress()
  const [paused] = await inOrder()
  process.kill(paused.pid, 'SIGSTOP')
  await inOrder(without(paused)).then(progress)
  process.kill(paused.pid, 'SIGCONT')
  await until(() => paused.log.includes('replica.lost'), 'the paused one to find itself fenced off')
  await inOrder()
  await progress()
  await postgres.stop()
  await sleep(4000)
  await postgres.start()
  await progress()
  loading.abort()
  await load

  for (const one of [client, peer.client]) {
    const isSettled = async () => {
      const { outbox, openTasks } = await insist(() => one.node.status())
      return outbox === 0 && Object.keys(openTasks).length === 0
    }
    await until(isSettled, 'all to settle', 180_000)
  }
  const [ours, theirs] = await Promise.all([allTasks(client), allTasks(peer.client)])
  const ids = [...acknowledged.inward, ...acknowledged.outward].sort()
  const outcomes = (tasks: Task[]) =>
    Object.fromEntries(
      tasks.map(({ id, state, attempt, output, receipt }) => [id, { state, attempt, output, receipt }]),
    )
  expect(ours.map(({ id }) => id).sort()).toEqual(ids)
  expect(outcomes(theirs)).toEqual(outcomes(ours))
  const runs = sandbox.read('runs').trimEnd().split('\n')
  expect(new Set(runs).size, 'an attempt ran twice').toBe(runs.length)
  const tally = { interrupted: 0, retried: 0 }
  for (const task of ours) {
    const name = names.get(task.id)
    const ran = runs.filter((line) => line.startsWith(`${name} `)).length
    expect(hasEnded(task)).toBe(true)
    if (task.capability === 'once') expect(ran, name).toBeLessThanOrEqual(1)
    if (task.role === 'worker' && task.capability === 'once' && task.error?.code === 'interrupted')
      tally.interrupted++
    else expect(task, name).toMatchObject({ state: 'completed', output: `done ${name}` })
    if (task.attempt > 1) tally.retried++
  }

  const written = [...acknowledged.own, ...acknowledged.lent].map((id) => `task/${id}`)
  const commits = await allCommits(client, 'lent')
  const keys = commits.flatMap(({ operations }) => operations.flatMap(({ key }) => key ?? []))
  expect(keys.sort()).toEqual([...written, 'task/first'].sort())
  const { head } = await verifyBothWays(replicas[0] as Replica, 'lent')
  for (const replica of replicas)
    expect((await replica.client.state.verify({ space: 'lent' })).head).toBe(head)

  const audit = await allAudit(client)
  const finished = audit.filter(({ type }) => type === 'task.finished').map(({ task }) => task as string)
  expect(finished.sort()).toEqual(ids)
  expect(await client.audit.verify()).toMatchObject({ valid: true })
  const endings = (heard: NodeEvent[]) => heard.filter(({ type }) => /^task\.(completed|failed)$/.test(type))
  await until(() => streams.every(({ heard }) => endings(heard).length >= ids.length), 'the event streams')
  const shortest = Math.min(...streams.map(({ heard }) => heard.length))
  for (const { heard } of streams) {
    expect(heard.map(({ id }) => Number(id))).toEqual(heard.map((_, at) => at + 1))
    expect(
      endings(heard)
        .map(({ task }) => task as string)
        .sort(),
    ).toEqual(ids)
    expect(heard.slice(0, shortest)).toEqual(streams[0]?.heard.slice(0, shortest))
  }
  for (const { log } of replicas)
    expect(log.split('\n').filter((line) => line.includes('"level":"error"'))).toEqual([])
  const evicted = audit.filter(({ type }) => type === 'replica.evicted').length
  const all = { ...counts, ...tally, evicted, tasks: ids.length, writes: written.length, events: shortest }
  console.log(`three replicas: ${JSON.stringify(all)}`)
  // Faults that all fell between tasks would have shown nothing.
  expect(tally.interrupted + tally.retried).toBeGreaterThan(0)
  expect(counts.cutOff).toBeGreaterThan(0)
})
