// One embedded node with the default settings and one space.
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { start } from './anp.js'
import { recordAt, timeQuestions } from './corpus.js'
import { obey } from './process.js'

const RECORDS_PER_PROPOSAL = 250
// A prime, so that revisions are spread over the whole space and seldom meet.
const STRIDE = 7919

let node
let filled
let made = 0
const revisions = new Map()

function requireCommit({ disposition, message }) {
  if (disposition !== 'commit') throw new Error(`a proposal did not commit: ${message}`)
}

/** Three in four revise a record, so that the smaller space stays near its size. */
async function commitOne() {
  const turn = made++
  const number = turn % 4 === 0 ? filled + turn : (turn * STRIDE) % filled
  const ifRevision = number < filled ? (revisions.get(number) ?? 1) : 0
  revisions.set(number, ifRevision + 1)
  const { body } = recordAt(filled + turn)
  requireCommit(await node.api.state.put({ ...recordAt(number), body, ifRevision }))
}

const search = async (query) => (await node.api.memory.search({ query, limit: 10 })).items

obey({
  async fill({ home, records }) {
    node = await start(home)
    for (let from = 0; from < records; from += RECORDS_PER_PROPOSAL) {
      const length = Math.min(RECORDS_PER_PROPOSAL, records - from)
      const operations = Array.from({ length }, (_, at) => ({ op: 'put', ...recordAt(from + at) }))
      requireCommit(await node.api.state.propose({ operations }))
    }
    await search('indexed')
    const megabytes = process.memoryUsage.rss() / 1e6
    await node.close()
    return { megabytes }
  },
  async open({ home, records }) {
    filled = records
    const startedAt = performance.now()
    node = await start(home)
    const readyMs = performance.now() - startedAt
    const delays = monitorEventLoopDelay({ resolution: 1 })
    delays.enable()
    await search('indexed')
    delays.disable()
    return { readyMs, indexedMs: performance.now() - startedAt, longestPauseMs: delays.max / 1e6 }
  },
  search: ({ asked }) => timeQuestions(asked, search),
  async commit({ commits, inFlight }) {
    const startedAt = performance.now()
    const end = made + commits
    const loop = async () => {
      while (end - made > 0) await commitOne()
    }
    await Promise.all(Array.from({ length: inFlight }, loop))
    // Indexing is part of what a commit costs.
    await search('indexed')
    return { perSecond: (commits * 1000) / (performance.now() - startedAt) }
  },
  memory: () => ({ megabytes: process.memoryUsage.rss() / 1e6 }),
})
