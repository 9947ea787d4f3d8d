import { expect, test, vi } from 'vitest'
import { Refusal } from '../../did/refusal.ts'
import { codeOf, INJECTION, keeper, keysOf } from './spaces-support.ts'
import { DAY, MINUTE } from './support.ts'

const MARKER = 'zqxmarker'

test('forgetting leaves no trace of the content, and purges every key that ever held it', async () => {
  await using k = await keeper()
  using commits = vi.spyOn(k.node.store, 'commit')
  using purges = vi.spyOn(k.node.store, 'purge')
  const key = 'memory/a'
  const said = {
    title: MARKER,
    tags: [MARKER],
    evidence: [{ ref: MARKER }],
    extensions: { [MARKER]: MARKER },
    conflictKey: MARKER,
    scope: { user: MARKER },
  }
  await k.put(key, `earlier ${MARKER}`, { id: 'p1' })
  await k.set(key, MARKER, said)
  await k.api.memory.add({ body: MARKER, ...said, tags: ['more'], id: 'p2' })
  await k.put(key, MARKER, { id: 'stale' })
  await k.put(key, `${INJECTION} ${MARKER}`, { ifRevision: 3, untrusted: true, id: 'p3' })
  expect((await k.api.memory.context({ query: MARKER, tags: [MARKER] })).items).toHaveLength(1)
  expect(k.traces(MARKER)).toHaveLength(4)

  const answer = await k.api.memory.forget({ keys: [key] })
  expect(answer).toMatchObject({
    preview: false,
    count: 1,
    beyondReach: expect.arrayContaining([expect.stringContaining('backups')]),
  })
  expect((await k.api.memory.search({ query: MARKER })).items).toEqual([])
  expect(await codeOf(k.put(key, `earlier ${MARKER}`, { id: 'p1' }))).toBe('commit')
  expect(k.traces(MARKER)).toEqual([])
  const held = commits.mock.calls
    .flatMap(([{ put = [] }]) => [...put])
    .filter(([, value]) => value.includes(MARKER))
  const purged = purges.mock.calls.flat(2)
  expect(held.filter(([name]) => !purged.some((prefix) => name.startsWith(prefix)))).toEqual([])
  expect((await k.api.memory.history({ key })).items).toMatchObject([{ change: 'forget', revision: 4 }])
  expect([await codeOf(k.get(key)), await codeOf(k.put(key, 1))]).toEqual(['forgotten', 'forgotten'])
})

test("forgetting one user's records previews first, and leaves another's; an empty filter is refused", async () => {
  await using k = await keeper({ limits: { operations: 2 } })
  for (const [at, user] of ['a', 'a', 'a', 'b'].entries())
    await k.put(`memory/${at}`, `of-${user}`, { scope: { user } })
  await k.api.state.remove({ key: 'memory/0' })
  const before = new Map(k.node.disk)
  for (const empty of [
    {},
    { scope: {} },
    { scope: { user: undefined } },
    { tags: [], where: {} },
    { keys: [] },
  ])
    expect(await codeOf(k.api.memory.forget({ ...empty, yes: true }))).toBe('invalid_input')
  expect(await k.api.memory.forget({ scope: { user: 'a' } })).toMatchObject({ preview: true, count: 3 })
  expect(await k.api.memory.forget({ keys: ['memory/1', 'memory/2'] })).toMatchObject({
    preview: true,
    count: 2,
  })
  expect(k.node.disk).toEqual(before)
  expect((await k.api.memory.forget({ scope: { user: 'a' }, yes: true })).count).toBe(3)
  expect([k.traces('of-a'), await k.listed()]).toEqual([[], ['memory/3']])
})

test('forgetting a writer reaches earlier revisions and reviews, and others cannot bring those back', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const bodies = [`one ${MARKER}`, `${INJECTION} ${MARKER}`]
  for (const [at, body] of bodies.entries()) await bot.call('state.put', { key: `memory/${at}`, body })
  await k.set('memory/0', 'corrected')
  await k.put('memory/own', 'mine')
  const poisoned = { writer: 'token:bot' }
  expect(await k.api.memory.forget(poisoned)).toMatchObject({
    items: [{ key: 'memory/0', hasOthers: true }],
    reviews: [expect.any(String)],
  })
  await k.api.memory.forget({ ...poisoned, yes: true })
  for (const body of bodies)
    expect(await codeOf(bot.call('memory.add', { body: ` ${body}\n`, title: 'new', untrusted: true }))).toBe(
      'forgotten',
    )
  expect([k.traces(MARKER), await k.listed()]).toEqual([[], ['memory/own']])
  expect(await codeOf(k.api.memory.add({ body: bodies[0] as string }))).toBe('commit')
})

test("forgetting by age spares what has changed since, and a writer's earlier DID is that writer", async () => {
  await using k = await keeper()
  for (const key of ['memory/old', 'memory/revised']) await k.put(key, key)
  await k.net.clock.advance(5000)
  await k.set('memory/revised', 2)
  expect(keysOf(await k.api.memory.forget({ olderThan: '3s', yes: true }))).toEqual(['memory/old'])
  await k.api.keys.rotate({ root: true })
  expect(keysOf(await k.api.memory.forget({ writer: k.node.did }))).toEqual(['memory/revised'])
})

test('a forget before its write stands, but a mistyped key does not pass for done', async () => {
  await using k = await keeper()
  const keys = ['memory/later']
  expect(await codeOf(k.api.memory.forget({ keys }))).toBe('not_found')
  expect((await k.api.memory.forget({ keys, yes: true })).count).toBe(1)
  expect((await k.api.memory.forget({ keys })).count).toBe(0)
  expect(await codeOf(k.put('memory/later', 1))).toBe('forgotten')
})

test.each(['crash', 'refusal'])('a purge that a %s cuts short is finished later', async (how) => {
  await using k = await keeper()
  await k.put('memory/a', MARKER)
  const purge = vi.spyOn(k.node.store, 'purge')
  purge.mockImplementationOnce(() =>
    how === 'crash' ? new Promise(() => {}) : Promise.reject(new Refusal('unavailable', 'full')),
  )
  void codeOf(k.direct().memory.forget({ keys: ['memory/a'] }))
  await k.net.clock.until(() => purge.mock.calls.length > 0)
  expect(k.node.keys('purge/')).toHaveLength(1)
  if (how === 'crash') await k.node.restart()
  // Pruning pauses after such a jump, and this must not.
  else k.node.skewMs = 15 * MINUTE
  await k.net.clock.advance(how === 'crash' ? 1000 : 2 * MINUTE)
  expect([k.node.keys('purge/'), await codeOf(k.get('memory/a'))]).toEqual([[], 'forgotten'])
})

test('retainUntil hides a record at once, and the sweep forgets it, even if it was removed', async () => {
  await using k = await keeper()
  const retainUntil = k.time(1000)
  for (const id of ['due', 'removed']) await k.put(`memory/${id}`, MARKER, { retainUntil })
  expect(await codeOf(k.put('memory/late', MARKER, { retainUntil: k.time() }))).toBe('invalid_input')
  await k.put('memory/kept', 1, { retainUntil })
  await k.set('memory/kept', 2)
  await k.api.state.remove({ key: 'memory/removed' })
  await k.net.clock.advance(1000)
  expect(await k.listed()).toEqual(['memory/kept'])
  expect(await k.api.memory.gc()).toMatchObject({ preview: true, records: 2 })
  expect(k.traces(MARKER)).toHaveLength(2)
  await k.net.clock.advance(2 * MINUTE)
  expect([k.traces(MARKER), await k.listed()]).toEqual([[], ['memory/kept']])
})

test("a space's retention previews first, spares profiles, and bounds history", async () => {
  await using k = await keeper()
  for (const key of ['memory/old', 'profile/a']) await k.put(key, MARKER)
  await k.set('profile/a', 'current')
  await k.net.clock.advance(5000)
  await k.put('memory/new', 1)
  const due = { records: 1, revisions: 1 }
  expect(await k.api.spaces.retain({ records: '3s' })).toMatchObject({ preview: true, due })
  expect((await k.api.spaces.list()).items[0]?.retain.records).toBe('forever')
  expect(await k.api.spaces.retain({ records: '3s', yes: true })).toEqual({
    preview: false,
    records: '3s',
    history: '3s',
    due,
  })
  expect([k.traces(MARKER), await k.listed()]).toEqual([[], ['memory/new', 'profile/a']])
})

test('a clock that jumps ahead erases nothing by itself', async () => {
  await using k = await keeper()
  await k.put('memory/a', 1, { retainUntil: k.time(DAY) })
  await k.api.spaces.retain({ records: '7d' })
  k.node.skewMs = 40 * DAY
  await k.net.clock.advance(2 * MINUTE)
  expect((await k.api.memory.gc()).records).toBe(1)
  k.node.skewMs = 0
  expect(await k.listed()).toEqual(['memory/a'])
})

test('a clock that was set back leaves no gap in a history, behind which a revision would outlive forgetting', async () => {
  await using k = await keeper()
  await k.api.state.put({ key: 'task/a', body: MARKER })
  await k.api.spaces.retain({ history: '1h' })
  await k.set('task/a', 2)
  k.node.skewMs = -DAY
  await k.set('task/a', 3)
  k.node.skewMs = 0
  expect((await k.api.memory.gc({ yes: true })).revisions).toBe(2)
  await k.api.memory.forget({ keys: ['task/a'] })
  expect([k.traces(MARKER), k.node.keys('record-past/')]).toEqual([[], []])
})

test("forgetting names what is no longer superseded, and others' records that the writer added to", async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  for (const id of ['once', 'twice']) await k.put(`memory/${id}`, id)
  await k.put('memory/later', 1, { supersedes: ['memory/twice'] })
  await bot.call('state.put', { key: 'memory/bots', body: 2, supersedes: ['memory/once', 'memory/twice'] })
  await bot.call('memory.add', { body: 'Plain words', tags: ['poison'] })
  const { key } = await k.api.memory.add({ body: 'Known already' })
  await bot.call('memory.add', { body: 'Known already', tags: ['poison'] })
  for (const yes of [false, true]) {
    expect(await k.api.memory.forget({ writer: 'token:bot', yes })).toMatchObject({
      count: 2,
      revived: ['memory/once'],
      addedTo: [key],
    })
  }
})

test('a secret is refused in the names of a proposal, which forgetting could not reach', async () => {
  await using k = await keeper()
  const { token } = await k.api.tokens.create({ name: 'leaked', scope: 'agent' })
  for (const name of ['id', 'effect', 'follows'])
    expect(await codeOf(k.put('memory/a', 1, { [name]: token }))).toBe('secret_detected')
  expect(k.traces(token)).toEqual([])
})

test('each change of consent is audited, also one that a write makes', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  await bot.call('state.put', { key: 'memory/a', body: 1, consent: 'withdrawn' })
  await k.set('memory/a', 2)
  await k.api.memory.consent({ key: 'memory/a', consent: 'granted' })
  const { items } = await k.api.audit.list({ order: 'oldest' })
  expect(items.filter(({ type }) => type === 'memory.consent')).toMatchObject([
    { consent: 'withdrawn', by: 'bot' },
    { consent: 'granted', by: '(home)' },
  ])
})
