import { randomBytes } from 'node:crypto'
import { connect, createServer, type Socket } from 'node:net'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { openPostgresStore } from '../../../node/core/store/postgres/store.ts'
import { logPrefix, type Shared, type Store, seqOf } from '../../../node/core/store/store.ts'
import { query } from '../../support/postgres.js'
import { listenOnLoopback, until } from '../../support/processes.ts'
import { storeContract } from '../../support/store-contract.ts'
import { emptyStore } from '../support.ts'

let url = ''
beforeEach((context) => void (url = emptyStore(context)))

storeContract('PostgreSQL', () => () => openPostgresStore(url))

async function open(at = url) {
  const store = await openPostgresStore(at)
  onTestFinished(() => store.close())
  return store as Store & { shared: Shared }
}

const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)

/** Stands between a store and its server, and can hold back what passes in either direction. */
async function wire() {
  const state = { holding: undefined as 'up' | 'down' | undefined, isDown: false, held: [] as (() => void)[] }
  const near = new Set<Socket>()
  const server = createServer((client) => {
    if (state.isDown) return void client.destroy()
    const far = connect(Number(new URL(url).port), '127.0.0.1')
    onTestFinished(() => void far.destroy())
    near.add(client)
    for (const [from, to, way] of [
      [client, far, 'up'],
      [far, client, 'down'],
    ] as const) {
      from.on('error', () => {})
      from.on('data', (chunk) =>
        state.holding === way ? state.held.push(() => to.write(chunk)) : to.write(chunk),
      )
    }
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  const through = Object.assign(new URL(url), { port }).href
  /** Breaks the store's end of each connection. The server does not notice. */
  const cut = () => {
    state.holding = undefined
    for (const socket of near) socket.destroy()
  }
  return { state, cut, through }
}

describe('several that share a store', () => {
  test('make its tables once, when all come at once', async () => {
    const stores = await Promise.all(upTo(4).map(() => open()))
    await Promise.all(stores.map((store) => store.commit({ add: [['n', 1]] })))
    expect(await (await open()).get('n')).toBe('4')
  })

  test('a cached value or absence does not pass for an expectation once another has written', async () => {
    const [one, other] = await Promise.all([open(), open()])
    for (const round of upTo(60)) {
      const key = `k${round}`
      if (round % 2) await one.commit({ put: [[key, 'old']] })
      await other.shared.sync()
      const [seen] = await Promise.all([one.get(key), other.get(key)])
      const won = await Promise.all(
        [one, other].map((store) => store.commit({ expect: [[key, seen]], put: [[key, 'new']] })),
      )
      expect(won.filter(Boolean)).toHaveLength(1)
    }
  })

  test('lose no update, keep a tally in its bound, and number one log without gaps', async () => {
    const stores = await Promise.all(upTo(3).map(() => open()))
    const told = stores.map((store) => {
      const seqs: number[] = []
      store.watch(logPrefix('events'), (key) => seqs.push(seqOf(key)))
      return seqs
    })
    const fitted = await Promise.all(
      upTo(90).map(async (at) => {
        const store = stores[at % 3] as Store
        for (let isDone = false; !isDone; ) {
          const seen = await store.get('n')
          const next = String(Number(seen ?? 0) + 1)
          isDone = await store.commit({
            expect: [['n', seen]],
            put: [['n', next]],
            append: [['events', next]],
          })
        }
        return store.commit({ tally: [['spent', 3n, 100n]] })
      }),
    )
    await Promise.all(stores.map((store) => store.shared.sync()))
    const all = upTo(90).map((at) => at + 1)
    expect(fitted.filter(Boolean)).toHaveLength(33)
    expect(told).toEqual([all, all, all])
    const log = await stores[0]?.scan({ prefix: logPrefix('events'), limit: 1000 })
    expect(log?.map(([, value]) => Number(value))).toEqual(all)
  })

  test('a watcher hears of another’s commit without asking', async () => {
    const [one, other] = await Promise.all([open(), open()])
    const told: unknown[] = []
    other.watch('w/', (key, value) => told.push([key, value]))
    await one.commit({ put: [['w/1', 'NUL \0 and all']] })
    await until(() => told.length === 1)
    await one.commit({ delete: ['w/1'] })
    await until(() => told.length === 2)
    expect(told).toEqual([
      ['w/1', 'NUL \0 and all'],
      ['w/1', undefined],
    ])
  })

  test('after a sync, one reads all that another has committed', async () => {
    const [one, other] = await Promise.all([open(), open()])
    for (const round of upTo(100)) {
      await one.commit({ put: [['key', String(round)]] })
      await other.shared.sync()
      expect(await other.get('key')).toBe(String(round))
    }
  })

  test('one that is fenced off commits nothing, though it has not heard', async () => {
    const { state, through } = await wire()
    const [one, other] = await Promise.all([open(through), open()])
    await one.commit({ put: [['member', '']] })
    one.shared.fence('member')
    state.holding = 'up'
    const late = one.commit({ put: [['late', '']] })
    await until(() => state.held.length > 0)
    await other.commit({ delete: ['member'] })
    state.holding = undefined
    for (const send of state.held) send()
    await expect(late).rejects.toMatchObject({ code: 'unavailable' })
    expect(one.shared.lost.aborted).toBe(true)
    expect(await query(url, 'select key from entries')).toEqual([])
  })

  test('one that has missed commits for good gives up its view', async () => {
    const { state, cut, through } = await wire()
    const [one, other] = await Promise.all([open(through), open()])
    await one.commit({ put: [['key', 'old']] })
    state.isDown = true
    cut()
    await other.commit({ put: [['key', 'new']] })
    await query(url, 'delete from changes')
    state.isDown = false
    await until(() => one.shared.lost.aborted)
    await expect(one.commit({ expect: [['key', 'old']] })).rejects.toMatchObject({ code: 'unavailable' })
  })
})

test('closing does not wait for a read that the server never answers', async () => {
  const { state, through } = await wire()
  const store = await open(through)
  await store.get('first')
  state.holding = 'down'
  const read = store.get('second').catch((error) => error.code)
  await until(() => state.held.length > 0)
  await store.close()
  expect(await read).toBe('unavailable')
}, 20_000)

describe('a connection that breaks', () => {
  test('after the server has committed: the watchers are told, once it is back', async () => {
    const { state, cut, through } = await wire()
    const store = await open(through)
    const told: unknown[] = []
    store.watch('doubtful', (_key, value) => told.push(value))
    state.holding = 'down'
    const doubtful = store.commit({ put: [['doubtful', 'made']] })
    await until(() => state.held.length > 0)
    cut()
    await expect(doubtful).rejects.toMatchObject({ code: 'unavailable', retryAfterMs: 1000 })
    await until(() => store.fault === undefined)
    expect(told).toEqual(['made'])
  })

  test('before the server has the commit: it is not made when it arrives late', async () => {
    const { state, cut, through } = await wire()
    const store = await open(through)
    state.holding = 'up'
    const doubtful = store.commit({ put: [['doubtful', 'made']] })
    await until(() => state.held.length > 0)
    cut()
    await expect(doubtful).rejects.toMatchObject({ code: 'unavailable' })
    await until(() => store.fault === undefined)
    const ran = `select from pg_stat_activity where state = 'idle' and query like 'select * from commit_group%' and query_start > $1`
    const [{ now }] = await query(url, 'select now()::text')
    for (const send of state.held) send()
    await until(async () => (await query(url, ran, [now])).length > 0)
    expect(await query(url, 'select key from entries')).toEqual([])
  })
})

describe('opening', () => {
  test.each([
    ['a database that is not there', (at: string) => at.replace('/postgres?', '/nowhere?'), 'createdb'],
    ['a user that is not known', (at: string) => at.replace('anp@', 'nobody:hunter2@'), 'user in store.url'],
  ])('%s is refused with its cure, and no password', async (_, change, cure) => {
    const error = await openPostgresStore(change(url)).catch((caught) => caught)
    expect(error).toMatchObject({ code: 'unavailable', hint: expect.stringContaining(cure) })
    expect(error.message).not.toContain('hunter2')
  })

  test('commits are synced though the connection asks that they not be', async () => {
    const store = await open(`${url}&options=-c%20synchronous_commit%3Doff`)
    await query(
      url,
      `create function note() returns trigger language plpgsql as $$ begin
         insert into entries values ('synced', current_setting('synchronous_commit')::bytea); return null; end $$;
       create trigger note after update on head execute function note()`,
    )
    await store.commit({ put: [['key', '']] })
    expect(await store.get('synced')).toBe('on')
  })
})

test('its bucket gives back any range of a blob, and nothing of one that broke off', async () => {
  const { bucket } = (await open()).shared
  const bytes = randomBytes(3 * 2 ** 20 + 5)
  const chunks = upTo(40).map((at) => bytes.subarray(at * 100_000, (at + 1) * 100_000))
  await bucket.put('aa/01', bytes.length, Readable.from(chunks))
  await bucket.put('aa/02', 0, Readable.from([]))
  async function* broken() {
    yield* chunks
    throw new Error('broke off')
  }
  await expect(bucket.put('aa/03', 1e7, broken())).rejects.toThrow('broke off')
  for (const [start, end] of [
    [0, Number.POSITIVE_INFINITY],
    [1_099_999, 2_200_001],
    [7, 7],
  ] as const)
    expect((await buffer(bucket.read('aa/01', start, end))).equals(bytes.subarray(start, end))).toBe(true)
  expect(await Readable.from(bucket.list('aa/')).toArray()).toEqual([
    { name: 'aa/01', size: bytes.length },
    { name: 'aa/02', size: 0 },
  ])
  await bucket.remove('aa/01')
  await expect(buffer(bucket.read('aa/01', 0, 1))).rejects.toMatchObject({ code: 'ENOENT' })
})
