import { expect, test } from 'vitest'
import { Refusal } from '../../did/refusal.ts'
import { sleep } from '../../node/core/world.ts'
import {
  answerWith,
  createTestNetwork,
  delay,
  dropAnswer,
  dropRequest,
  refuseConnection,
} from '../support/network.ts'
import { pair } from './support.ts'

const FAULTS = [dropRequest, dropAnswer, refuseConnection, answerWith(503), delay(2000), delay(15_000)]
const STEPS = 200
const SEEDS = Array.from({ length: Number(process.env.SIM_SEEDS ?? 4) }, (_, at) => at + 1)

function unlessRefused(error: unknown) {
  if (!(error instanceof Refusal)) throw error
}

test.each(SEEDS)('both sides agree after drops, crashes and failed writes: seed %i', async (seed) => {
  await using net = createTestNetwork({ seed })
  const pick = <T>(items: T[]) => items[(net.random(1)[0] as number) % items.length] as T
  const { requester, worker, delegate, offer, handler } = await pair(net, {
    requester: { didMethod: seed % 3 === 0 ? 'key' : 'wba' },
    offer: { concurrency: 4 },
    async handler(input, task) {
      await sleep(net.clock, pick([0, 0, 490, 500, 3000]))
      if (pick([true, false])) await task.progress('half')
      return pick([true, false, false, false]) ? task.ask('go on?').then(() => input) : input
    },
  })
  const ids: string[] = []
  const submit = async () => {
    const input = net.clock.monotonic()
    ids.push(await delegate(input, { deadline: pick(['3s', '2m', '2m']) }))
  }
  const answerAll = async () => {
    for (const { id, question } of (await requester.api.tasks.list({ state: 'input_required' })).items)
      if (question !== undefined) await requester.api.tasks.answer({ id, answer: 'yes' })
  }
  const recover = () => {
    for (const { store } of [requester, worker]) store.recover()
  }
  // Faults pass with time, or they would pile up behind the backoff and the run be one long outage.
  const disturb = () => {
    const lift = net.intercept({ from: pick([requester, worker]) }, pick(FAULTS), pick([1, 2]))
    net.clock.after(1000, lift)
  }
  const actions: (() => unknown)[] = [
    ...Array(5).fill(submit),
    ...Array(3).fill(disturb),
    ...Array(3).fill(recover),
    answerAll,
    () => requester.api.tasks.cancel({ id: pick(ids.slice(-3)) ?? 'none' }),
    () => pick([requester, worker]).store.failWrites({ lands: pick([true, false]) }),
    () => pick([requester, worker]).restart(),
    () => offer({ deadline: pick(['1m', '2m']) }),
  ]
  for (let step = 0; step < STEPS; step++) {
    await Promise.resolve(pick(actions)()).catch(unlessRefused)
    await net.clock.advance(pick([0, 1, 3, 10, 300, 2000]))
  }
  recover()
  await net.settle()

  const { items: delegated } = await requester.api.tasks.list({ limit: STEPS })
  const { items: accepted } = await worker.api.tasks.list({ limit: STEPS })
  const runs = handler.mock.calls.map(([, task]) => task.id)
  expect(delegated.map(({ id }) => id)).toEqual(
    expect.arrayContaining([...ids, ...accepted.map(({ id }) => id)]),
  )
  expect(runs).toEqual([...new Set(runs)])
  for (const { id, state, output, error, receipt } of delegated) {
    const there = accepted.find((task) => task.id === id)
    if (there !== undefined) expect(there).toMatchObject({ id, state, output, error, receipt })
    else expect([id, state]).toEqual([id, expect.stringMatching(/canceled|expired/)])
  }
  expect(accepted.filter(({ state }) => state === 'completed').length).toBeGreaterThan(0)
  for (const node of [requester, worker]) expect(await node.api.audit.verify()).toMatchObject({ valid: true })
})
