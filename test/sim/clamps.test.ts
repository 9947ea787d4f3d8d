// The limits that refuse nothing: what just fits passes whole, and what is past it is cut. The figures are those of the manual.
import { expect, test } from 'vitest'
import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { createTransact } from '../../node/core/work.ts'
import { wantedBy } from '../../node/directory/search/words.ts'
import { countTerms } from '../../node/spaces/search/fields.ts'
import { queryWords } from '../../node/spaces/search/query-words.ts'
import { embeddedText } from '../../node/spaces/search/vector-cache.ts'
import type { TaskContext } from '../../node/tasks/index.ts'
import { SEARCH } from '../../protocol/directory-search.ts'
import { CHANGES } from '../../protocol/listing.ts'
import { RATINGS } from '../../protocol/rating.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { createTestNetwork, type TestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, memberOf } from './directory-support.ts'
import { byHand } from './grants-support.ts'
import { account, LIMIT } from './ledger-support.ts'
import { author } from './listing-support.ts'
import { bring, type Caller, handRating, hire, hireAndRate, market, rateAs } from './ratings-support.ts'
import { lenders } from './sharing-support.ts'
import { keyCaller, NEGOTIATE, SUBMIT, submission } from './support.ts'
import { ruleFor } from './trust-support.ts'

/** Sets the scene, and gives an act of any size, which tells how much of that came through. */
type Scene = (net: TestNetwork) => Promise<(size: number) => Promise<number>>

const upTo = (length: number) => Array.from({ length }, (_, at) => at)
const wordsUpTo = (length: number) => upTo(length).map((at) => `w${at}`)

/** A worker that does this with the size that it is given, and the status that a requester is then sent. */
async function working(net: TestNetwork, act: (size: number, task: TaskContext) => unknown) {
  const [worker, requester] = [await net.join('worker'), keyCaller(net)]
  await worker.offer<number>('echo', act, { allow: ['anyone'] })
  const run = async (size: number, more: JsonObject = { wait_ms: '5000' }) =>
    (await requester.call(worker, SUBMIT, submission(`t${size}`, { input: size, ...more }))).result
  return { worker, run }
}

/** A text that is cut ends in an ellipsis, and one that fits must not. */
const text =
  (act: (text: string, task: TaskContext) => unknown, read: (status: any) => string): Scene =>
  async (net) => {
    const { run } = await working(net, (size, task) => act('a'.repeat(size), task))
    return async (size) => {
      const sent = read(await run(size))
      expect(sent.endsWith('…')).toBe(sent.length < size)
      return sent.length
    }
  }

/** With the three entries of its states, its timeline has so many. */
async function reportSteps(size: number, task: TaskContext) {
  for (const at of upTo(size - 3)) await task.progress(`${at + 3}`)
}

const weightOf = async ({ api }: TestNode, peer: string, part: string) =>
  (await api.reputation.show({ peer })).parts.find(({ of }) => of === part)?.weight as number

/** Adds to what earlier acts left, until there are so many. */
function growing(add: (at: number) => Promise<unknown>, read: () => Promise<number>) {
  let made = 0
  return async (size: number) => {
    while (made < size) await add(made++)
    return read()
  }
}

/** Ratings of one worker, each of another task, and how many a reader of all their raters is given. */
const served =
  (raterOf: (net: TestNetwork, first: Caller) => Caller): Scene =>
  async (net) => {
    const [directory, worker, first] = [await directoryAt(net, 'directory'), keyCaller(net), keyCaller(net)]
    const raters = new Set<string>()
    return growing(
      async (at) => {
        const rater = raterOf(net, first)
        const subject = { id: rater.did, taskId: `t${at}`, capability: 'echo', state: 'completed' } as any
        const receipt = await signReceipt(worker.did, subject, worker.signer, net.clock.now())
        raters.add(hashText(rater.did).slice(0, 12))
        await bring(rater, directory, await handRating(net, rater, receipt))
      },
      async () => {
        const { result } = await author(net).call(directory, RATINGS, {
          workers: [worker.did],
          raters: [...raters],
        })
        return result.items[0].ratings.length
      },
    )
  }

/** What is said of one skill, and how much of it a candidate is then made of. */
const distilled =
  (say: (node: TestNode, at: number) => Promise<unknown>): Scene =>
  async (net) => {
    const node = await net.join('keeper')
    const { skills, reviews } = node.api
    await reviews.approve({ id: (await skills.propose({ name: 'refunds', instructions: 'Ask.' })).id })
    return growing(
      (at) => say(node, at),
      async () => (await skills.distill({ name: 'refunds' })).sources.length,
    )
  }

test.for<[what: string, most: number, scene: Scene]>([
  [
    'characters of a progress message',
    500,
    text(
      (said, task) => task.progress(said),
      ({ timeline }) => timeline.at(-2).message,
    ),
  ],
  [
    'characters of a question',
    4000,
    text(
      (said, task) => task.ask(said),
      ({ question }) => question.text,
    ),
  ],
  [
    'entries of a timeline that is sent',
    16,
    async (net) => {
      const { run } = await working(net, reportSteps)
      return async (size) => {
        const { timeline } = await run(size)
        expect(timeline.at(-1).state).toBe('completed')
        return timeline.length
      }
    },
  ],
  [
    'entries of a timeline that is shown',
    40,
    async (net) => {
      const { worker, run } = await working(net, reportSteps)
      return async (size) => {
        await run(size)
        const { items } = await worker.api.tasks.list({})
        const { timeline } = await worker.task(
          items.find(({ id }) => id.startsWith(`t${size}`))?.id as string,
        )
        // The first 8 and the latest 32.
        expect(timeline.slice(7, 9).map(({ message }) => message)).toEqual(['8', `${size - 31}`])
        return timeline.length
      }
    },
  ],
  [
    'candidates of a negotiation',
    20,
    async (net) => {
      const [worker, asker] = [await net.join('worker'), keyCaller(net)]
      return growing(
        (at) => worker.offer(`translate${at}`, String, { allow: ['anyone'] }),
        async () =>
          (await asker.call(worker, NEGOTIATE, { intent: { name: 'translate' } })).result.x_candidates.length,
      )
    },
  ],
  ['words of a query', 64, async () => async (size) => queryWords(wordsUpTo(size).join(' ')).length],
  [
    'characters of a query',
    2048,
    async () => async (size) => 2040 + (queryWords(' '.repeat(2040).padEnd(size, 'x'))[0]?.word.length ?? 0),
  ],
  [
    'different words of a record',
    50_000,
    // Its key is the first of them.
    async () => async (size) => (await countTerms('memory/w0', { body: wordsUpTo(size).join(' ') })).size,
  ],
  [
    'characters of a record that are embedded',
    2000,
    async () => async (size) => embeddedText({ title: 'a', tags: ['b'], body: 'c'.repeat(size - 4) }).length,
  ],
  [
    'words asked of a directory',
    16,
    async () => async (size) => wantedBy(wordsUpTo(size).join(' '))?.size ?? 0,
  ],
  [
    "weight of a node's own tasks",
    5,
    async (net) => {
      const { worker, asker } = await market(net)
      return growing(
        () => hire(net, asker, worker),
        () => weightOf(asker, worker.did, 'tasks'),
      )
    },
  ],
  [
    "weight of a node's own ratings, in threes",
    3,
    async (net) => {
      const { worker, asker } = await market(net)
      return growing(
        () => hireAndRate(net, asker, worker, 5),
        async () => (await weightOf(asker, worker.did, 'scores')) / 3,
      )
    },
  ],
  [
    'weight of trusted raters',
    8,
    async (net) => {
      const directory = await directoryAt(net, 'directory')
      const [asker, worker] = [await memberOf(net, 'asker', [directory], {}), keyCaller(net)]
      return growing(
        async () => {
          const rater = keyCaller(net)
          await asker.api.reputation.trust({ who: rater.did })
          await bring(rater, directory, await rateAs(net, rater, worker))
        },
        () => weightOf(asker, worker.did, 'raters'),
      )
    },
  ],
  [
    'pieces of feedback that are distilled at once',
    100,
    distilled(({ api }, at) => api.feedback.add({ about: 'skill/refunds', comment: `Mind ${at}.` })),
  ],
  [
    'traces that are distilled at once',
    100,
    distilled(({ api }, at) => api.traces.add({ uses: ['skill/refunds'], error: `Fault ${at}.` })),
  ],
  [
    'agents that are asked for terms, to show a credential',
    32,
    async (net) => {
      const [directory, asker] = [await directoryAt(net, 'directory'), await net.join('asker')]
      const offers = [{ id: 'echo', description: '', tags: [], price: '0', deadline: 'PT60S' }]
      const wanted = { directories: [directory.did], require: [ruleFor(directory)], limit: 100 }
      return growing(
        () => author(net).register(directory, { offers }),
        // None can be reached, and each that is asked is named with that reason.
        async () => (await asker.api.agents.find(wanted)).unproven.length,
      )
    },
  ],
  [
    'audit entries from which traffic is counted',
    5000,
    async (net) => {
      const [node, { did: peer }] = [await net.join('node'), keyCaller(net)]
      return async (size) => {
        const write = createTransact(
          node.store,
          net.clock,
        )((work) => {
          for (const _ of upTo(size)) work.audit('request.refused', { peer })
        })
        await net.clock.run(write)
        return (await node.api.node.activity()).traffic[0]?.refused as number
      }
    },
  ],
  ['raters of a worker that a directory gives', 32, served(keyCaller)],
  ['ratings by one rater that a directory gives', 5, served((_net, first) => first)],
])('the %s may come to %i, and no further', async ([, most, scene]) => {
  await using net = createTestNetwork({ seed: 1 })
  const act = await scene(net)
  expect([await act(most), await act(most + 1)]).toEqual([most, most])
})

/** Gives a request that is answered only when its wait is over. */
type Waiting = (net: TestNetwork) => Promise<(wait_ms: string) => Promise<{ code?: string | undefined }>>

test.for<[who: string, mostMs: number, scene: Waiting]>([
  [
    'a worker',
    30_000,
    async (net) => {
      const { run } = await working(net, () => new Promise(() => {}))
      return (wait_ms) => run(Number(wait_ms), { wait_ms })
    },
  ],
  [
    'a directory',
    30_000,
    async (net) => {
      const [directory, reader] = [await directoryAt(net, 'directory'), author(net)]
      return (wait_ms) => reader.call(directory, CHANGES, { wait_ms })
    },
  ],
  [
    "a space's owner",
    60_000,
    async (net) => {
      const { owner, holder, share } = await lenders(net)
      const { id: grant } = await share({ actions: ['read', 'export'] })
      const { call } = await byHand(net, holder, owner)
      const from = (await call('sync', { grant, from: 0 })).result.mark.latest + 1
      return (wait_ms) => call('sync', { grant, from, wait_ms })
    },
  ],
])('%s holds an answer for %i ms, and no longer', async ([, mostMs, scene]) => {
  await using net = createTestNetwork({ seed: 1 })
  const ask = await scene(net)
  const heldFor = async (ms: number) => {
    const startMs = net.clock.monotonic()
    expect((await ask(String(ms))).code).toBeUndefined()
    return net.clock.monotonic() - startMs
  }
  // The simulated disk takes a few milliseconds too, and as many each time once the caller is known.
  await heldFor(1)
  const spentMs = (await heldFor(1000)) - 1000
  expect([await heldFor(mostMs), await heldFor(mostMs + 1)]).toEqual([mostMs + spentMs, mostMs + spentMs])
})

test("a page of a directory's feed may have 512 KiB of entries, whatever is asked for", async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [directory, reader] = [await directoryAt(net, 'directory'), author(net)]
  const page = async (max_bytes: number) =>
    (await reader.call(directory, CHANGES, { max_bytes: String(max_bytes) })).result
  for (const _ of upTo(17)) await author(net).register(directory, { x_pad: 'a'.repeat(29_000) })
  const [key] = directory.keys('listing/') as [string]
  const row = directory.disk.get(key) as string
  // Each entry counts with its comma. The directory does not verify again what it has stored.
  const room = 512 * 1024 - (JSON.stringify((await page(2 ** 20)).entries).length - 1)
  const grow = (bytes: number) => directory.disk.set(key, row.replace('aaaaaaaa', 'a'.repeat(8 + bytes)))

  grow(room)
  expect(await page(512 * 1024)).toMatchObject({ entries: { length: 17 }, more: false })
  grow(room + 1)
  expect(await page(512 * 1024 + 1)).toMatchObject({ entries: { length: 16 }, more: true })
})

test('a page of a search may have 512 KiB of results, whatever is asked for', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [directory, reader] = [await directoryAt(net, 'directory'), author(net)]
  const page = async (max_bytes: number) =>
    (await reader.call(directory, SEARCH, { limit: '100', max_bytes: String(max_bytes) })).result.items
  for (const _ of upTo(17)) await author(net).register(directory, { x_pad: 'a'.repeat(29_000) })
  const [key] = directory.keys('listing/') as [string]
  const row = directory.disk.get(key) as string
  const room = 512 * 1024 - (JSON.stringify(await page(2 ** 20)).length - 1)
  const grow = (bytes: number) => directory.disk.set(key, row.replace('aaaaaaaa', 'a'.repeat(8 + bytes)))

  grow(room)
  expect(await page(512 * 1024)).toHaveLength(17)
  grow(room + 1)
  expect(await page(512 * 1024 + 1)).toHaveLength(16)
})

test("a worker's ratings may take a quarter of 768 KiB, whatever is asked for", async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [directory, reader] = [await directoryAt(net, 'directory'), author(net)]
  const stored = () =>
    directory.keys('rating/').reduce((sum, key) => sum + (directory.disk.get(key) as string).length, 0)
  /** The page of a new worker, whose seven ratings are stored in so many bytes. */
  const page = async (bytes: number, max_bytes: number) => {
    const [worker, raters, total] = [keyCaller(net), upTo(7).map(() => keyCaller(net)), stored() + bytes]
    let padding = 27_000
    const rate = async (rater: Caller) =>
      bring(rater, directory, await rateAs(net, rater, worker, { x_pad: 'a'.repeat(padding) }))
    for (const rater of raters) await rate(rater)
    // A later rating of a task replaces the earlier. Signatures vary in length, so that may take a few rounds.
    while (stored() !== total) {
      padding += total - stored()
      expect((await rate(raters[0] as Caller)).code).toBeUndefined()
    }
    const { result } = await reader.call(directory, RATINGS, {
      workers: [worker.did],
      raters: raters.map(({ did }) => hashText(did).slice(0, 12)),
      max_bytes: String(max_bytes),
    })
    return result.items[0]
  }

  expect(await page(192 * 1024, 768 * 1024)).toMatchObject({ ratings: { length: 7 }, left_out: '0' })
  expect(await page(192 * 1024 + 1, 2 ** 20)).toMatchObject({ ratings: { length: 6 }, left_out: '1' })
})

test('a statement names 200 running tasks, and speaks for no time since one that it leaves out', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { payer, payee, delegate } = await account(net)
  payee.crash()
  const head = async () => {
    await net.clock.advance(1000)
    const { id } = await payer.api.ledger.statement({ peer: payee.did })
    return (await payer.api.ledger.signed({ id })).paper.head as { running: string[]; asOf: string }
  }
  const running: string[] = []
  while (running.length < 200) running.push(await delegate('hi', LIMIT))
  const createdMs = async (id: string) => Date.parse((await payer.task(id)).createdAt)

  const whole = await head()
  expect(whole.running).toEqual(running)
  expect(Date.parse(whole.asOf)).toBeGreaterThan(await createdMs(running.at(-1) as string))
  const last = await delegate('hi', LIMIT)
  const cut = await head()
  expect(cut.running).toEqual(running)
  expect(Date.parse(cut.asOf)).toBe(await createdMs(last))
})
