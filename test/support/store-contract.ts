import { describe, expect, onTestFinished, test } from 'vitest'
import {
  type Entry,
  logHeadKey,
  logPrefix,
  pages,
  type Range,
  type Reader,
  type Store,
  seqOf,
  sortable,
} from '../../node/core/store/store.ts'

/** Makes a new, empty database, and gives a function that opens it, as often as it is called. */
export type NewDatabase = () => () => Promise<Store>

const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)
const entriesOf = (...keys: string[]) => keys.map((key): Entry => [key, `value of ${key}`])
const everything = (reader: Reader, prefix: string) => reader.scan({ prefix, limit: 10_000 })

async function readLog(reader: Reader, log: string) {
  return (await everything(reader, logPrefix(log))).map(([key, value]) => [seqOf(key), value])
}

/** What a node relies on in any store. */
export function storeContract(name: string, newDatabase: NewDatabase) {
  async function fresh() {
    const openDatabase = newDatabase()
    const open = async () => {
      const store = await openDatabase()
      onTestFinished(() => store.close())
      return store
    }
    return { store: await open(), open }
  }

  describe(`the store contract, on ${name}`, () => {
    test('gives back exactly what was put, and tells empty from absent', async () => {
      const { store } = await fresh()
      const values = ['', ' é 漢 😀 \n', 'x'.repeat(2 ** 21)]
      await store.commit({ put: values.map((value, at): Entry => [`k${at}`, value]) })
      expect(await Promise.all(upTo(4).map((at) => store.get(`k${at}`)))).toEqual([...values, undefined])
      expect(await store.commit({ expect: [['k0', undefined]] })).toBe(false)
      expect(await store.commit({ delete: ['k0', 'never there'] })).toBe(true)
      expect(await store.get('k0')).toBeUndefined()
      expect(await store.commit({ expect: [['k0', '']] })).toBe(false)
    })

    test.each<[Partial<Range>, string[]]>([
      [{}, ['b/', 'b/1', 'b/Z', 'b/a', 'b/~']],
      [{ limit: 2 }, ['b/', 'b/1']],
      [{ reverse: true, limit: 2 }, ['b/~', 'b/a']],
      [{ after: 'b/' }, ['b/1', 'b/Z', 'b/a', 'b/~']],
      [{ after: 'b/1', before: 'b/~' }, ['b/Z', 'b/a']],
      [{ after: 'b/2', before: 'b/b', reverse: true }, ['b/a', 'b/Z']],
      [{ after: 'a', before: 'z' }, ['b/', 'b/1', 'b/Z', 'b/a', 'b/~']],
      [{ after: 'b0' }, []],
      [{ before: 'b/' }, []],
      [{ after: 'b/a', before: 'b/1' }, []],
      [{ prefix: 'b%' }, []],
      [{ prefix: 'b_' }, []],
    ])('scans the prefix b/ in byte order with %j', async (range, keys) => {
      const { store } = await fresh()
      await store.commit({ put: entriesOf('c', 'b/~', 'b/a', 'b0', 'b/1', 'b', 'b/Z', 'b/', 'a/1') })
      expect(await store.scan({ prefix: 'b/', limit: 100, ...range })).toEqual(entriesOf(...keys))
    })

    test.each([false, true])('pages through a long range once (reverse: %s)', async (reverse) => {
      const { store } = await fresh()
      const put = entriesOf(...upTo(1201).map((at) => `n/${sortable(at)}`))
      await store.commit({ put })
      const seen: Entry[] = []
      for await (const page of pages(store, { prefix: 'n/', reverse })) seen.push(...page)
      expect(seen).toEqual(reverse ? put.toReversed() : put)
    })

    test('a snapshot sees nothing that came after it', async () => {
      const { store } = await fresh()
      await store.commit({ put: entriesOf('s/changed', 's/deleted') })
      const snapshot = await store.snapshot()
      await store.commit({ put: [['s/changed', 'later'], ...entriesOf('s/new')], delete: ['s/deleted'] })
      expect(await everything(snapshot, 's/')).toEqual(entriesOf('s/changed', 's/deleted'))
      expect(await snapshot.get('s/changed')).toBe('value of s/changed')
      expect(await snapshot.get('s/new')).toBeUndefined()
      await snapshot.close()
      expect(await store.get('s/changed')).toBe('later')
    })

    test('a snapshot never holds half a commit', async () => {
      const { store } = await fresh()
      for (const round of upTo(50)) {
        const committing = store.commit({ put: upTo(20).map((at): Entry => [`s/${at}`, String(round)]) })
        await new Promise(setImmediate)
        const snapshot = await store.snapshot()
        const seen = (await everything(snapshot, 's/')).map(([, value]) => value)
        await Promise.all([snapshot.close(), committing])
        expect(seen).toEqual(Array(round === 0 && seen.length === 0 ? 0 : 20).fill(seen[0]))
      }
    })

    test('one failed expectation stops every part of a change, and of no other', async () => {
      const { store } = await fresh()
      await store.commit({ put: entriesOf('t/old') })
      const verdicts = await Promise.all([
        store.commit({ put: entriesOf('t/before') }),
        store.commit({
          expect: [...entriesOf('t/old'), ...entriesOf('t/absent')],
          put: entriesOf('t/new'),
          delete: ['t/old'],
          add: [['t/count', 1]],
          append: [['log', 'lost']],
        }),
        store.commit({ expect: entriesOf('t/old'), append: [['log', 'kept']] }),
      ])
      expect(verdicts).toEqual([true, false, true])
      expect(await everything(store, 't/')).toEqual(entriesOf('t/before', 't/old'))
      expect(await readLog(store, 'log')).toEqual([[1, 'kept']])
    })

    test('of concurrent commits on one key one wins, and each loser can read the winner', async () => {
      const { store } = await fresh()
      const results = await Promise.all(
        upTo(100).map(async (at) => ({
          won: await store.commit({ expect: [['key', undefined]], put: [['key', String(at)]] }),
          read: await store.get('key'),
        })),
      )
      expect(results.filter(({ won }) => won)).toHaveLength(1)
      const winner = String(results.findIndex(({ won }) => won))
      expect(new Set(results.map(({ read }) => read))).toEqual(new Set([winner]))
    })

    test('concurrent read-and-write loops lose no update', async () => {
      const { store } = await fresh()
      await Promise.all(
        upTo(40).map(async () => {
          for (let done = false; !done; ) {
            const seen = await store.get('n')
            done = await store.commit({ expect: [['n', seen]], put: [['n', String(Number(seen ?? 0) + 1)]] })
          }
        }),
      )
      expect(await store.get('n')).toBe('40')
    })

    test('counters never conflict, and are absent at zero', async () => {
      const { store } = await fresh()
      const verdicts = await Promise.all(upTo(100).map((at) => store.commit({ add: [['n', at]] })))
      expect(verdicts).not.toContain(false)
      expect(await store.get('n')).toBe('4950')
      await store.commit({ add: [['n', -4950]] })
      expect(await store.get('n')).toBeUndefined()
      await store.commit({ add: [['n', -2]] })
      expect(await store.get('n')).toBe('-2')
    })

    test('a tally is exact at any size, and lets in only the changes that fit its bound', async () => {
      const { store } = await fresh()
      const step = 10n ** 30n + 1n
      const verdicts = await Promise.all(
        upTo(100).map((at) =>
          store.commit({
            put: [[`t/${at}`, '']],
            tally: [
              ['all', 1n],
              ['n', step, 37n * step],
            ],
          }),
        ),
      )
      expect(verdicts.filter(Boolean)).toHaveLength(37)
      expect(await store.scan({ prefix: 't/', limit: 100 })).toHaveLength(37)
      expect([await store.get('n'), await store.get('all')]).toEqual([String(37n * step), '37'])
      await store.commit({ tally: [['n', -37n * step]] })
      expect(await store.get('n')).toBeUndefined()
    })

    test('numbers each log from 1, in commit order and without gaps', async () => {
      const { store } = await fresh()
      const order: string[] = []
      store.watch('done/', (_key, value) => order.push(value as string))
      await Promise.all(
        upTo(90).map((at) =>
          store.commit({
            expect: at % 3 === 0 ? entriesOf('absent') : [],
            put: [[`done/${at}`, String(at)]],
            append: [
              ['twice', `${at}a`],
              ['once', String(at)],
              ['twice', `${at}b`],
            ],
          }),
        ),
      )
      const numbered = (values: string[]) => values.map((value, at) => [at + 1, value])
      expect(order).toHaveLength(60)
      expect(await readLog(store, 'once')).toEqual(numbered(order))
      expect(await readLog(store, 'twice')).toEqual(numbered(order.flatMap((at) => [`${at}a`, `${at}b`])))
      expect(await store.get(logHeadKey('twice'))).toBe('120')
    })

    test('tells a watcher of committed writes under its prefix, before the commit resolves', async () => {
      const { store } = await fresh()
      const told: unknown[] = []
      const stop = store.watch('w/', (key, value) => told.push([key, value]))
      await store.commit({ put: entriesOf('w/1', 'other') })
      expect(told.splice(0)).toEqual(entriesOf('w/1'))
      await store.commit({ expect: [['w/1', undefined]], put: entriesOf('w/2') })
      await store.commit({ delete: ['w/1'] })
      await store.commit({ add: [['w/n', 2]] })
      expect(told.splice(0)).toEqual([
        ['w/1', undefined],
        ['w/n', '2'],
      ])
      stop()
      await store.commit({ put: entriesOf('w/3') })
      expect(told).toEqual([])
    })

    test('a prefix may end before a slash, at one, or after one', async () => {
      const { store } = await fresh()
      const keys = ['ab', 'ab/c', 'ab/cd/e', 'ab/d', 'abc/d', 'b/ab/c']
      const prefixes = ['a', 'ab', 'ab/', 'ab/c', 'ab/cd/', 'b/']
      const told = prefixes.map((prefix) => {
        const heard: string[] = []
        store.watch(prefix, (key) => heard.push(key))
        return heard
      })
      await store.commit({ put: entriesOf(...keys) })
      expect(told).toEqual(prefixes.map((prefix) => keys.filter((key) => key.startsWith(prefix))))
    })

    test('a watcher can read what it is told of, and ends on the last value', async () => {
      const { store } = await fresh()
      const told: number[] = []
      const reads: Promise<boolean>[] = []
      store.watch('n', (key, value) => {
        told.push(Number(value))
        reads.push(store.get(key).then((read) => Number(read) >= Number(value)))
      })
      await Promise.all(upTo(100).map(() => store.commit({ add: [['n', 1]] })))
      expect(told).toEqual(told.toSorted((a, b) => a - b))
      expect(told.at(-1)).toBe(100)
      expect(await Promise.all(reads)).not.toContain(false)
    })

    test('closing finishes the commits under way and refuses later ones', async () => {
      const { store, open } = await fresh()
      const underWay = Promise.all(upTo(50).map((at) => store.commit({ put: entriesOf(`c/${at}`) })))
      await store.close()
      expect(await underWay).not.toContain(false)
      await expect(store.commit({ put: entriesOf('c/late') })).rejects.toMatchObject({ code: 'unavailable' })
      expect(await everything(await open(), 'c/')).toHaveLength(50)
    })

    test('a purge changes nothing that is live, tells no watcher, and lets commits go on', async () => {
      const { store, open } = await fresh()
      await store.commit({ put: entriesOf('p/', 'p/gone', 'p/kept', 'q/other') })
      await store.commit({ delete: ['p/gone'] })
      const told: string[] = []
      store.watch('', (key) => told.push(key))
      const purges = [store.purge(['p/', 'p/k', 'none/']), store.purge(['']), store.purge([])]
      for (const _ of upTo(20)) await store.commit({ add: [['p/count', 1]] })
      await Promise.all(purges)
      expect(told).toEqual(upTo(20).map(() => 'p/count'))
      await store.close()
      await expect(everything(await open(), '').then(Object.fromEntries)).resolves.toEqual({
        ...Object.fromEntries(entriesOf('p/', 'p/kept', 'q/other')),
        'p/count': '20',
      })
    })

    test('a snapshot keeps its view while a purge is asked for', async () => {
      const { store } = await fresh()
      await store.commit({ put: entriesOf('p/gone') })
      const snapshot = await store.snapshot()
      await store.commit({ delete: ['p/gone'] })
      const purging = store.purge(['p/'])
      expect(await everything(snapshot, 'p/')).toEqual(entriesOf('p/gone'))
      await snapshot.close()
      await purging
      expect(await store.get('p/gone')).toBeUndefined()
    })

    test('values, deletions, counters and log numbers outlast reopening', async () => {
      const { store, open } = await fresh()
      await store.commit({ put: entriesOf('r/kept', 'r/gone'), add: [['n', 3]], append: [['log', 'one']] })
      await store.commit({ delete: ['r/gone'] })
      await store.close()
      const again = await open()
      await again.commit({ add: [['n', 4]], append: [['log', 'two']] })
      expect(await everything(again, 'r/')).toEqual(entriesOf('r/kept'))
      expect(await again.get('n')).toBe('7')
      expect(await readLog(again, 'log')).toEqual([
        [1, 'one'],
        [2, 'two'],
      ])
    })
  })
}
