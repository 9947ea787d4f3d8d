import { expect, test } from 'vitest'
import { sortable } from '../../node/core/store/store.ts'
import { conflictKeyOf, expiryPrefix, pastKey, twinKey } from '../../node/spaces/indexes.ts'
import type { Head, Revision, Successor } from '../../node/spaces/records.ts'
import { hashKey, orderKey, spaceNamed, supersededKey } from '../../node/spaces/space.ts'
import type { Turn } from '../../node/spaces/turn.ts'
import { kindOf, supersededIn } from '../../protocol/spaces/record.ts'
import type { TestNode } from '../support/network.ts'
import { INJECTION, keeper } from './spaces-support.ts'

const space = spaceNamed('default')
const rows = <Row>(node: TestNode, prefix: string) =>
  node.keys(prefix).map((key) => JSON.parse(node.disk.get(key) as string) as Row)

/** Each derived entry, as the heads and revisions imply it, against what is stored. */
function expectIndexes(node: TestNode): void {
  const turn = { space, row: rows(node, 'space/')[0] } as Turn
  const contents = rows<Revision>(node, 'record-content/')
  const revisions = contents.filter(({ revision }) => revision !== undefined)
  const implied: Record<string, string[]> = {}
  const enter = (place: string | undefined, key: string) =>
    place && (implied[place] = [...(implied[place] ?? []), key].sort())
  for (const { key, state, revision, seq } of rows<Head>(node, 'record/')) {
    const history = revisions.filter((one) => one.key === key)
    expect(history.map((one) => one.revision)).toEqual(
      history.map((_, at) => revision - history.length + 1 + at),
    )
    expect(history.length === 0).toBe(state === 'forgotten')
    for (const later of history.slice(1)) enter(pastKey(space, later.at, key, later.revision - 1), key)
    const content = history.at(-1)?.content
    if (content === undefined) continue
    enter(orderKey(space, seq, key), key)
    enter(twinKey(turn, kindOf(key), content), key)
    enter(conflictKeyOf(turn, content), key)
    for (const target of supersededIn(content)) enter(supersededKey(space, target), key)
  }
  for (const { key, state, dueMs } of rows<Head>(node, 'record/')) {
    const last = revisions.findLast((one) => one.key === key && one.content !== undefined)?.content
    if (last !== undefined || state === 'forgotten')
      expect(dueMs).toBe(last?.retainUntil && Date.parse(last.retainUntil))
    if (dueMs !== undefined) enter(`${expiryPrefix(space)}${sortable(dueMs)}/${hashKey(key)}`, key)
  }
  const named = (text: string) =>
    text.startsWith('[')
      ? (JSON.parse(text) as (string | number | Successor)[])
          .flatMap((one) => (typeof one === 'number' ? [] : typeof one === 'string' ? one : one.key))
          .sort()
      : [text]
  const stored = [...node.disk].filter(([key]) =>
    /^record-(order|twin|conflict|superseded|expiry|past)\//.test(key),
  )
  expect(Object.fromEntries(stored.map(([key, text]) => [key, named(text)]))).toEqual(implied)
  const reviews = rows<{ changes: { op: string }[] }>(node, 'review/')
  expect(rows<number>(node, 'review-count/')[0] ?? 0).toBe(reviews.length)
  expect(contents.length - revisions.length).toBe(
    reviews.flatMap(({ changes }) => changes).filter(({ op }) => op === 'put').length,
  )
}

test.each([1, 2, 3])(
  'random operations keep the indexes true, and agree with a model (seed %i)',
  async (seed) => {
    await using k = await keeper(undefined, seed)
    const { api, net, node } = k
    const draw = (below: number) => (net.random(1)[0] as number) % below
    const pick = <T>(...all: T[]) => all[draw(all.length)] as T
    const maybe = <T>(value: T) => (draw(4) === 0 ? value : undefined)
    /** The live bodies now, and at each commit. */
    const model = new Map<string, unknown>()
    const past = new Map<number, Map<string, unknown>>()
    const expiries = new Map<string, string | undefined>()
    const waiting = new Map<string, () => void>()
    const forgotten = new Set<string>()
    const forget = (key: string) => void (model.delete(key), expiries.delete(key), forgotten.add(key))
    const anyKey = () =>
      `${pick('memory', 'memory', 'memory', 'role')}/${draw(4) + Math.floor(forgotten.size / 2)}`
    const said = () => ({
      body: pick<any>('tea', 'coffee', INJECTION, { n: draw(3) }, { n: draw(3) }),
      conflictKey: maybe('q'),
      scope: maybe({ user: pick('a', 'b') }),
      tags: maybe([pick('x', 'y')]),
      supersedes: maybe([anyKey()]),
      validFrom: maybe(maybe(k.time(pick(-5000, 5000)))),
      retainUntil: maybe(maybe(k.time(1500))),
      untrusted: maybe(true),
    })
    const settle = (
      { disposition, review }: { disposition: string; review?: string | undefined },
      apply: () => void,
    ) => (disposition === 'commit' ? apply() : review && void waiting.set(review, apply))
    const write =
      (key: string, { body, retainUntil }: ReturnType<typeof said>) =>
      () => {
        model.set(key, body)
        expiries.set(key, retainUntil)
      }

    async function put() {
      const [key, content] = [anyKey(), said()]
      const outcome = await api.state.put({ key, base: await k.head(), ...content })
      if (forgotten.has(key)) expect(outcome.code).toBe('forgotten')
      settle(outcome, write(key, content))
    }
    async function add() {
      const content = said()
      const record = await api.memory.add(content).catch((error: { code: string }) => {
        expect(error.code).toMatch(/forgotten|invalid_input/)
        return undefined
      })
      if (record !== undefined) settle(record, write(record.key, content))
    }
    async function remove() {
      const key = anyKey()
      const outcome = await api.state.remove({ key })
      expect(outcome.disposition !== 'reject').toBe(model.has(key))
      settle(outcome, () => model.delete(key))
    }
    async function review() {
      const id = pick(...(await api.reviews.list()).items)?.id
      if (id === undefined) return
      if (draw(4) === 0) await api.reviews.reject({ id })
      else {
        const approve = () => api.reviews.approve({ override: 'a test', id, keepBoth: draw(3) === 0 })
        const outcome = await approve().catch((error) =>
          error.code === 'stale' ? approve() : Promise.reject(error),
        )
        settle(outcome, waiting.get(id) as () => void)
      }
    }
    async function forgetSome() {
      const { items } = await api.memory.forget({
        ...pick<object>({ keys: [anyKey()] }, { scope: { user: 'a' } }),
        yes: true,
      })
      for (const { key } of items) forget(key)
    }
    async function restore() {
      const [seq, then] = pick(...past)
      const { disposition, skipped, changes } = await api.state.restore({ head: String(seq) })
      if (disposition !== 'commit') return
      for (const key of new Set([...model.keys(), ...then.keys()])) {
        if (skipped.some((one) => one.key === key)) continue
        if (then.has(key)) model.set(key, then.get(key))
        else model.delete(key)
      }
      for (const { op, key } of changes) if (op === 'put') expiries.set(key, (await k.get(key)).retainUntil)
    }
    async function consent() {
      if (model.size > 0)
        await api.memory.consent({ key: pick(...model.keys()), consent: pick('granted', 'withdrawn') })
    }
    async function collect() {
      node.skewMs += pick(2000, 2000, -3000)
      for (const [key, due] of expiries) if (due !== undefined && due <= k.time()) forget(key)
      await api.memory.gc({ yes: true })
    }

    await k.put('task/first', 0)
    model.set('task/first', 0)
    await api.spaces.retain({ history: '2s' })
    for (let step = 0; step < 150; step++) {
      past.set((await api.state.hash()).seq as number, new Map(model))
      await pick(
        put,
        put,
        put,
        put,
        put,
        add,
        add,
        remove,
        remove,
        review,
        review,
        review,
        forgetSome,
        restore,
        consent,
        collect,
      )()
      const { items } = await api.memory.list({ all: true, limit: 500 })
      expect(new Map(items.map(({ key, body }) => [key, body])), `step ${step}`).toEqual(model)
      expectIndexes(node)
    }
  },
)
