import { expect, test } from 'vitest'
import { query } from '../../support/postgres.js'
import { createSandbox } from '../../support/processes.ts'
import { emptyStore } from '../support.ts'

const RECORDS = [
  'The café opens on Fridays',
  'Wi-Fi at the office runs through Kubernetes',
  'Call getUserProfile, or (415) 555-0132',
  "O'Brien's back\\slash & pipe | stay text: !important",
  '我住在北京大学',
  'C++ and C# are not C',
  'Running costs were $1,500',
]
const QUERIES = [
  ...[
    'CAFE',
    'wifi',
    'user profile',
    '4155550132',
    '1500',
    'runs',
    'firdays',
    'kube',
    '北京',
    'c++',
    'the',
    'nothing',
  ],
  ...["o'brien", 'back\\slash', "') | !(a:*", 'office cafe fridays', 'filler rare', '\0'],
]

test("PostgreSQL's own index finds what the one in memory does", async (context) => {
  const [sandbox, url] = [createSandbox(), emptyStore(context)]
  const nodes = await Promise.all([sandbox.start('level'), sandbox.start('postgres', ['--store', url])])
  const answers = await Promise.all(
    nodes.map(async ({ client: { state, memory } }) => {
      const put = (key: string, body: string, more = {}) => ({
        op: 'put' as const,
        key: `memory/${key}`,
        body,
        ...more,
      })
      const filler = Array.from({ length: 600 }, (_, at) =>
        put(`f${at}`, `filler ${at === 77 ? 'rare' : 'x '.repeat(at)}`, { tags: at === 599 ? ['last'] : [] }),
      )
      await state.propose({ operations: [...RECORDS.map((body, at) => put(`k${at}`, body)), ...filler] })
      await state.put({ space: 'other', key: 'memory/k0', body: 'Another café' })
      await state.put({ key: 'memory/moved', body: 'Lives in Oslo' })
      const then = new Date(Date.now() + 5).toISOString()
      await new Promise((resolve) => setTimeout(resolve, 1100))
      await state.put({ key: 'memory/moved', body: 'Lives in Bergen', ifRevision: 1 })
      await state.put({ key: 'memory/gone', body: 'A zeppelin' })
      await memory.forget({ keys: ['memory/gone'] })
      const asks = [
        ...QUERIES.map((text) => ({ query: text, limit: text.startsWith('filler') ? 1 : 10 })),
        ...['oslo', 'bergen', 'zeppelin'].map((text) => ({ query: text })),
        { query: 'oslo', asOf: then },
        { query: 'filler', tags: ['last'] },
      ]
      const found = await Promise.all(asks.map((ask) => memory.search(ask)))
      return found.map(({ items }, at) => [asks[at]?.query, ...items.map(({ key }) => key)].join(' '))
    }),
  )
  expect(answers[1]).toEqual(answers[0])
  expect(answers[0]).toEqual(
    expect.arrayContaining(['firdays memory/k0', 'oslo', 'oslo memory/moved', 'filler memory/f599']),
  )
  const having = (word: string) => query(url, 'select key from entries where words @@ $1::tsquery', [word])
  expect([await having('kubernetes'), await having('zeppelin')].map(({ length }) => length)).toEqual([1, 0])
})
