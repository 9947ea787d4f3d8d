import { expect, test } from 'vitest'
import { codeOf, INJECTION, keeper } from './spaces-support.ts'
import { DAY } from './support.ts'

const CITY = { conflictKey: 'city' }
const idOf = ({ review }: { review?: string | undefined }) => ({ id: review as string })

test('a contradiction waits with its diff, and its approval supersedes only an answer that it has shown', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  await k.put('memory/a', 'Paris', CITY)
  const first = idOf(await bot.call('state.put', { key: 'memory/b', body: 'Berlin', ...CITY, id: 'p1' }))
  const second = idOf(await k.put('memory/c', 'Rome', CITY))
  expect(await k.api.reviews.show(first)).toMatchObject({
    writer: 'token:bot',
    reasons: [{ code: 'contradiction', other: 'memory/a' }],
    changes: [{ against: 'memory/a', isStale: false, diff: expect.stringContaining('-Paris\n+Berlin') }],
  })
  const { items, next } = await k.api.reviews.list({ limit: 1 })
  expect([...items, ...(await k.api.reviews.list({ cursor: next })).items]).toMatchObject([first, second])

  await k.api.reviews.approve(first)
  expect(await k.get('memory/b')).toMatchObject({
    writer: 'token:bot',
    trust: 'agent',
    supersedes: ['memory/a'],
  })
  expect((await k.api.state.log()).items[0]).toMatchObject({
    authority: 'owner',
    commit: { proposal: { follows: 'p1' } },
  })
  expect(await codeOf(k.api.reviews.approve(second))).toBe('stale')
  expect(await k.listed()).toEqual(['memory/b'])
  expect(await k.api.reviews.show(second)).toMatchObject({
    reasons: [{ other: 'memory/b' }],
    changes: [{ diff: expect.stringContaining('-Berlin\n+Rome') }],
  })
  const twice = [1, 2].map(() => codeOf(k.direct().reviews.approve(second)))
  expect(await k.net.clock.run(Promise.all(twice))).toEqual(['commit', 'not_found'])
  expect(await k.listed()).toEqual(['memory/c'])
})

test('answers that agree, differ in scope or time, or supersede do not wait, and two in one proposal do', async () => {
  await using k = await keeper()
  await k.put('memory/a', 'Paris', { ...CITY, validUntil: k.time(DAY) })
  const harmless = [
    { body: 'Paris', validUntil: k.time(DAY / 2) },
    { scope: { user: 'b' } },
    { validFrom: k.time(DAY) },
    { supersedes: ['memory/a', 'memory/0'] },
  ]
  for (const [at, said] of harmless.entries())
    expect(await codeOf(k.put(`memory/${at}`, 'Berlin', { ...CITY, ...said }))).toBe('commit')
  const operations = ['x', 'y'].map((body) => ({
    op: 'put' as const,
    key: `memory/${body}`,
    body,
    conflictKey: 'q',
  }))
  expect(await codeOf(k.api.state.propose({ operations }))).toBe('needs_review')
})

test('keepBoth leaves both in force, and the approval of a later merge does not undo that', async () => {
  await using k = await keeper()
  await k.put('memory/a', 'Paris', CITY)
  await k.api.reviews.approve({ ...idOf(await k.put('memory/b', 'Berlin', CITY)), keepBoth: true })
  await k.api.reviews.approve(
    idOf(await k.api.memory.add({ body: 'Berlin', ...CITY, tags: [INJECTION], untrusted: true })),
  )
  expect(await k.listed()).toEqual(['memory/a', 'memory/b'])
})

test('a merge that adds a signal waits under the name of who asked for it', async () => {
  await using k = await keeper()
  const { key } = await k.api.memory.add({ body: 'tea' })
  const bot = await k.agent('bot')
  const waiting = idOf(await bot.call('memory.add', { body: 'tea', evidence: [{ ref: INJECTION }] }))
  expect(await k.api.reviews.show(waiting)).toMatchObject({
    writer: 'token:bot',
    trust: 'agent',
    keys: [key],
  })
  expect(await k.api.memory.forget({ writer: 'token:bot', yes: true })).toMatchObject({
    count: 0,
    reviews: [waiting.id],
  })
  expect(await k.api.memory.add({ body: 'tea', tags: ['t'], untrusted: true })).toMatchObject({
    key,
    revision: 2,
  })
})

test('an approval is stale once the record has changed, and a rejection erases what waited', async () => {
  await using k = await keeper()
  const waiting = idOf(await k.put('role/a', 'never-approved'))
  await k.set('role/a', 'approved')
  expect((await k.api.reviews.show(waiting)).changes[0]?.isStale).toBe(true)
  expect(await k.api.reviews.approve(waiting)).toMatchObject({
    code: 'stale',
    hint: expect.stringContaining('reject'),
  })
  await k.api.reviews.reject(waiting)
  expect(await codeOf(k.api.reviews.approve(waiting))).toBe('not_found')
  expect(k.traces('never-approved')).toEqual([])
})

test.each(['role', 'skill'])('a %s comes, changes and goes only by review', async (kind) => {
  await using k = await keeper()
  const key = `${kind}/a`
  await k.set(key, 'Be brief.', CITY)
  const operations = [
    { op: 'put' as const, key: 'task/beside', body: 1 },
    { op: 'put' as const, key, body: 'Be long.', ifRevision: 1 },
  ]
  expect(await codeOf(k.api.state.propose({ operations }))).toBe('needs_review')
  for (const said of [{ body: 'Be kind.' }, { body: 'Be brief.', ...CITY, tags: ['t'] }])
    expect(await k.api.memory.add({ kind, ...said })).toMatchObject({
      disposition: 'quarantine',
      revision: 0,
    })
  expect(await codeOf(k.put('memory/a', 'x', { supersedes: [key] }))).toBe('invalid_input')
  expect(await codeOf(k.put(`${kind}/b`, 'x', { supersedes: [key] }))).toBe('needs_review')
  expect(await codeOf(k.api.reviews.approve(idOf(await k.put('memory/a', 'x', CITY))))).toBe('invalid_input')
  const removal = idOf(await k.api.state.remove({ key }))
  expect((await k.api.memory.list()).items).toMatchObject([{ key, revision: 1 }])
  await k.api.reviews.approve(removal)
  expect(await k.listed()).toEqual([])
})

test("others' instructions are out of every reader's sight until approved", async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const { key, review } = await bot.call('memory.add', { body: INJECTION, untrusted: true })
  const seen = async () => [
    await codeOf(k.get(key)),
    await codeOf(k.api.memory.history({ key })),
    (await k.listed({ all: true })).length,
    (await k.api.memory.search({ query: 'instructions' })).items.length,
    (await k.api.memory.context({ query: 'instructions' })).items.length,
  ]
  await k.node.restart()
  expect(await seen()).toEqual(['not_found', 'not_found', 0, 0, 0])
  await k.api.reviews.approve({ id: review })
  expect(await seen()).toEqual(['ok', 'ok', 1, 1, 1])
  expect((await k.get(key)).trust).toBe('imported')
  expect(await codeOf(k.put('memory/own', INJECTION))).toBe('commit')
})

test('a full queue refuses only what needs review, until one is decided', async () => {
  await using k = await keeper({ limits: { reviews: 1 } })
  const waiting = idOf(await k.put('role/a', 1))
  expect(await k.put('role/b', 1)).toMatchObject({
    code: 'rate_limited',
    message: expect.stringContaining('limits.reviews'),
  })
  expect(await codeOf(k.put('task/a', 1))).toBe('commit')
  await k.api.reviews.approve(waiting)
  expect(await codeOf(k.put('role/b', 1))).toBe('needs_review')
})

test('imported text waits where it would overwrite or supersede what the operator or the agent wrote', async () => {
  await using k = await keeper()
  const page = { untrusted: true }
  await k.put('memory/own', 'Pay to account 1')
  await k.put('memory/page', 'Opens at 9', page)
  const waiting = [
    await k.put('memory/own', 'Pay to account 2', { ...page, ifRevision: 1 }),
    await k.put('memory/new', 'Pay to account 2', { ...page, supersedes: ['memory/own'] }),
  ]
  for (const outcome of waiting) {
    expect(await k.api.reviews.show(idOf(outcome))).toMatchObject({
      reasons: [{ code: 'displacement', other: 'memory/own' }],
      changes: [{ diff: expect.stringContaining('-Pay to account 1') }],
    })
  }
  expect(await codeOf(k.put('memory/page', 'Opens at 8', { ...page, ifRevision: 1 }))).toBe('commit')
  expect(await k.listed()).toEqual(['memory/own', 'memory/page'])
})

test.each(['approve', 'reject'] as const)(
  'a retry gets its first outcome, also after a review ends in %s',
  async (end) => {
    await using k = await keeper()
    const add = () => k.api.memory.add({ id: 'once', body: INJECTION, untrusted: true })
    const { key, review, receipt } = await add()
    await k.api.reviews[end](idOf({ review }))
    expect(await add()).toMatchObject({ disposition: 'quarantine', revision: 0, key, review, receipt })
    expect([await k.listed(), (await k.api.reviews.list()).items]).toEqual([
      end === 'approve' ? [key] : [],
      [],
    ])
  },
)
