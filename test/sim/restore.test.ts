import { expect, test } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import { codeOf, INJECTION, keeper } from './spaces-support.ts'

const reasonsOf = ({ skipped }: { skipped: { key: string; reason: string }[] }) =>
  Object.fromEntries(skipped.map(({ key, reason }) => [key, reason]))

test('a restore goes forward, and keeps each writer and trust', async () => {
  await using k = await keeper()
  await (await k.agent('bot')).call('state.put', { key: 'task/removed', body: 1 })
  await k.set('memory/relabelled', INJECTION, { untrusted: true })
  const { head, seq } = await k.put('memory/revised', 'old')
  const { hash } = await k.api.state.hash()
  await k.set('memory/revised', 'new')
  await k.set('memory/relabelled', INJECTION)
  await k.api.state.remove({ key: 'task/removed' })
  const last = await k.put('memory/added', 1)

  const dry = await k.api.state.restore({ head: String(seq), dryRun: true })
  expect([dry.changes.length, await k.head()]).toEqual([4, last.head])
  expect((await k.api.state.restore({ head, prefix: 'task/' })).changes).toEqual([
    { op: 'put', key: 'task/removed' },
  ])
  expect(await k.api.state.restore({ head })).toMatchObject({ disposition: 'commit', seq: last.seq + 2 })
  expect((await k.api.state.hash()).hash).toBe(hash)
  expect(await k.get('task/removed')).toMatchObject({ revision: 3, writer: 'token:bot', trust: 'agent' })
  expect((await k.get('memory/relabelled')).trust).toBe('imported')
  expect((await k.api.state.restore({ head })).changes).toEqual([])
  for (const unknown of ['99', 'HEAD', `sha-256:${'A'.repeat(43)}`])
    expect(await codeOf(k.api.state.restore({ head: unknown }))).toBe('not_found')
})

test('a restore revives no role, skill, consent, lapsed retention or forgotten content', async () => {
  await using k = await keeper()
  for (const key of ['role/a', 'skill/a', 'memory/private', 'memory/revised', 'memory/gone'])
    await k.set(key, key)
  await k.put('memory/copy', 'memory/gone')
  const { head } = await k.put('memory/brief', 1, { retainUntil: k.time(1000) })
  await k.api.reviews.approve({ id: (await k.api.state.remove({ key: 'role/a' })).review as string })
  for (const key of ['skill/a', 'memory/revised', 'memory/copy', 'memory/brief']) await k.set(key, 'new')
  for (const key of ['memory/private', 'memory/revised'])
    await k.api.memory.consent({ key, consent: 'withdrawn' })
  await k.api.memory.forget({ keys: ['memory/gone'] })
  await k.net.clock.advance(1000)

  const restored = await k.api.state.restore({ head })
  expect(reasonsOf(restored)).toEqual({
    'role/a': expect.stringContaining('review'),
    'skill/a': expect.stringContaining('review'),
    'memory/private': expect.stringContaining('consent'),
    'memory/gone': 'it has been forgotten',
    'memory/copy': 'what it said has been forgotten',
    'memory/brief': expect.stringContaining('retainUntil'),
  })
  expect(restored.records).toEqual([{ key: 'memory/revised', revision: 4 }])
  expect(await k.get('memory/revised')).toMatchObject({ body: 'memory/revised', consent: 'withdrawn' })

  const again = await k.set('memory/copy', 'memory/gone')
  await k.set('memory/copy', 'new')
  expect((await k.api.state.restore({ head: again.head })).changes).toHaveLength(1)
})

test('a record whose history has been pruned stays as it is', async () => {
  await using k = await keeper()
  const { head } = await k.put('task/a', 1)
  await k.set('task/a', 2)
  await k.net.clock.advance(2000)
  await k.api.spaces.retain({ history: '1s', yes: true })
  expect(reasonsOf(await k.api.state.restore({ head }))).toEqual({
    'task/a': expect.stringContaining('retention'),
  })
  expect((await k.get('task/a')).body).toBe(2)
})

type Rules = InputOf<'state.migrate'>['migrator']['rules']
const step = (rules: Rules, to = 1, prefix = 'profile/') => ({ to, migrator: { prefix, rules } })

test('a migration runs once, and makes what expects the old schema stale', async () => {
  await using k = await keeper()
  await k.put('profile/a', { city: 'Paris' }, { untrusted: true, tags: ['t'] })
  await k.put('profile/text', 'plain')
  const { head } = await k.put('task/a', { city: 'Rome' })
  const { review } = await k.put('role/a', {})
  const migration = step([
    { rename: 'city', to: 'home.city' },
    { default: 'city', value: '?' },
  ])
  expect((await k.api.state.migrate({ ...migration, dryRun: true })).changes).toHaveLength(1)
  expect(await k.head()).toBe(head)
  expect(await k.api.state.migrate(migration)).toMatchObject({
    disposition: 'commit',
    skipped: [{ key: 'profile/text' }],
  })
  expect(await k.get('profile/a')).toMatchObject({
    body: { home: { city: 'Paris' } },
    trust: 'imported',
    tags: ['t'],
  })
  expect((await k.get('task/a')).body).toEqual({ city: 'Rome' })

  for (const more of [{}, { dryRun: true }, { to: 3 }])
    expect(await codeOf(k.api.state.migrate({ ...migration, ...more }))).toBe('stale')
  expect(await codeOf(k.put('profile/b', {}, { schema: 0 }))).toBe('stale')
  expect(await codeOf(k.api.reviews.approve({ id: review as string }))).toBe('stale')
  expect(await codeOf(k.api.state.restore({ head }))).toBe('conflict')
  expect(await codeOf(k.api.state.restore({ head, prefix: 'task/' }))).toBe('commit')
})

test('a migration loses nothing unasked, is all or nothing, and leaves roles alone', async () => {
  await using k = await keeper()
  await k.put('profile/a', { fax: 1 })
  await k.put('profile/b', { home: 'text' })
  const { head } = await k.set('role/a', { fax: 1 })
  const drop = [{ drop: 'fax' }]
  expect(await codeOf(k.api.state.migrate(step(drop)))).toBe('conflict')
  await expect(k.api.state.migrate(step([{ default: 'home.city', value: 1 }]))).rejects.toThrow('profile/b')
  expect(await k.head()).toBe(head)
  expect((await k.api.state.migrate({ ...step(drop), allowLoss: true })).lost).toEqual([
    { key: 'profile/a', paths: ['fax'] },
  ])
  expect(await k.api.state.migrate({ ...step(drop, 2, 'role/'), allowLoss: true })).toMatchObject({
    changes: [],
    skipped: [{ key: 'role/a' }],
  })
})
