import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text as readText } from 'node:stream/consumers'
import { expect, onTestFinished } from 'vitest'
import { type SettingsInput, SettingsSchema } from '../../config/settings.ts'
import type { Json } from '../../did/json.ts'
import type { Core } from '../../node/core/core.ts'
import { Jobs } from '../../node/core/jobs.ts'
import { createLog } from '../../node/core/log.ts'
import { Table } from '../../node/core/store/table.ts'
import { createTransact } from '../../node/core/work.ts'
import { systemRandom } from '../../node/core/world.ts'
import type { Head, Revision } from '../../node/spaces/records.ts'
import { type Query, Search } from '../../node/spaces/search/index.ts'
import { headKey, revisionKey, type SpaceRow, spaceNamed } from '../../node/spaces/space.ts'
import type { Spaces } from '../../node/spaces/spaces.ts'
import type { Metadata } from '../../protocol/spaces/record.ts'
import { ManualClock } from '../support/clock.ts'
import { MemoryStore } from '../support/memory-store.ts'

/** A search over one space whose rows are written directly, which is quick and needs no node. */
export async function openSpace(settings: SettingsInput = {}, disk = new Map<string, string>()) {
  const space = spaceNamed('default')
  const store = new MemoryStore(disk)
  const clock = new ManualClock()
  const logs: string[] = []
  const log = createLog({ level: 'debug' }, clock, (line) => logs.push(line))
  const jobs = new Jobs(clock, log)
  const transact = createTransact(store, clock)
  const world = { store, clock, log, jobs, transact, random: systemRandom, home: { path: '.' } }
  const core = { ...world, settings: SettingsSchema.parse(settings) } as unknown as Core
  const table = new Table<SpaceRow>('space/')
  await transact((work) => work.put(table.keyOf(space.name), { name: space.name, secret: 'secret' }))
  await table.load(store)
  const search = new Search({
    core,
    table,
    copies: { table: new Table('space-copy/'), get() {} },
    erasers: [],
  } as unknown as Spaces)
  search.start()
  onTestFinished(async () => {
    await jobs.stop()
    expect(logs.filter((line) => line.includes('"error"'))).toEqual([])
  })

  const write = (key: string, content: Revision['content']) =>
    transact(async (work) => {
      const revision = ((await work.get<Head>(headKey(space, key)))?.revision ?? 0) + 1
      const common = { key, revision, seq: revision, at: work.now }
      work.put(headKey(space, key), { ...common, state: content ? 'live' : 'removed', createdAt: work.now })
      work.put(revisionKey(space, key, revision), { ...common, writer: 'did:key:z', trust: 'owner', content })
    })
  const find = (text: string, more: Partial<Query> = {}) =>
    search.find(space, { text, limit: 10, filter: {}, explain: false, ...more })
  const idsFor = async (text: string, more?: Partial<Query>) =>
    (await find(text, more)).hits.map(({ record }) => record.key.replace('memory/', ''))
  const put = (id: string, body: Json, metadata?: Metadata) => write(`memory/${id}`, { ...metadata, body })
  const remove = (id: string) => write(`memory/${id}`, undefined)
  return { space, store, disk, clock, logs, search, put, remove, find, idsFor }
}

const TOPICS = [/cat|kitten|feline/, /car|automobile/, /rain|weather/]

type Answerer = (texts: string[], response: ServerResponse) => unknown

/** An embeddings endpoint on loopback whose model knows three topics. */
export async function mockEndpoint() {
  const mock = {
    url: '',
    requests: [] as { path?: string; authorization?: string; model?: string; input: string[] }[],
    texts: () => mock.requests.flatMap(({ input }) => input),
    padding: [] as number[],
    answerWell(this: void, texts: string[], response: ServerResponse) {
      const data = texts.map((text, index) => {
        const topics = TOPICS.map((topic) => Number(topic.test(text)))
        return { index, embedding: [...topics, Number(!topics.includes(1)), ...mock.padding] }
      })
      response.end(JSON.stringify({ data: data.reverse() }))
    },
    answer: undefined as Answerer | undefined,
    close() {
      server.close()
      server.closeAllConnections()
    },
  }
  const serve = async (request: IncomingMessage, response: ServerResponse) => {
    const body = JSON.parse(await readText(request))
    mock.requests.push({ path: request.url, authorization: request.headers.authorization, ...body })
    await (mock.answer ?? mock.answerWell)(body.input, response)
  }
  const server = createServer((request, response) => void serve(request, response).catch(() => {}))
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))
  mock.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`
  onTestFinished(() => mock.close())
  return mock
}
