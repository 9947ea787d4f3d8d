// The processes of `directory`: one that holds the listings, and those that follow it and are then searched.
import { mkdirSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { createNode } from 'anp-node'
import { digestOf } from '../../dist/did/digest.js'
import { HttpEgress } from '../../dist/node/core/egress/http.js'
import { EgressPolicy } from '../../dist/node/core/egress/policy.js'
import { openLevelStore } from '../../dist/node/core/store/level.js'
import { DIRECT, listingKey } from '../../dist/node/directory/row.js'
import { Catalogue } from '../../dist/node/directory/search/catalogue.js'
import { Searcher } from '../../dist/node/directory/search/searcher.js'
import { agentAt, queriesOf } from './listings.js'
import { obey } from './process.js'

const BATCH = 500

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

let node
let store
let searcher
let filled = 0
let indexMs = 0

// Searches are timed inside the node. A request's signature and trip cost the same at any size, and would hide growth.
const { start } = Object.getOwnPropertyDescriptors(Searcher.prototype)
Searcher.prototype.start = function () {
  searcher = this
  start.value.call(this)
}
const { search: rank } = Object.getOwnPropertyDescriptors(Catalogue.prototype)
Catalogue.prototype.search = function (...given) {
  const startedAt = performance.now()
  const ranked = rank.value.apply(this, given)
  indexMs += performance.now() - startedAt
  return ranked
}

const megabytes = (bytes) => bytes / 1e6

async function open(home, listings) {
  // The agents' hosts are made up, and a listing that needed a look-up would be counted as unverified.
  const resolveHost = (name) => Promise.reject(new Error(`${name} is not looked up`))
  node = await createNode({
    home,
    passphrase: 'bench',
    env: {},
    store,
    egress: new HttpEgress({ policy: new EgressPolicy([], true), resolveHost }),
    settings: {
      port: 0,
      api: { port: 0 },
      log: { level: 'warn' },
      directory: { allow: ['anyone'], listings },
    },
  })
}

async function untilFound(number) {
  for (; ; await sleep(20)) {
    const found = await searcher.search({ text: `agent${number}` }).catch((error) => {
      if (error.code !== 'unavailable') throw error
    })
    if (found?.items.length === 1) return
  }
}

obey({
  /** Only this first directory is filled through its store, since 100,000 agents cannot each be run. */
  async fill({ home, listings }) {
    if (node === undefined) {
      mkdirSync(`${home}-store`)
      store = await openLevelStore(`${home}-store`)
      await open(home, listings)
    }
    let bytes = 0
    for (const from = filled; filled < listings; ) {
      const [put, append, seq] = [[], [], Date.now()]
      for (const end = Math.min(filled + BATCH, listings); filled < end; filled++) {
        const agent = await agentAt(filled, seq)
        const { issuer: did, validUntil } = agent.statement
        const untilMs = Date.parse(validUntil)
        const row = { did, state: 'listed', seq, untilMs, ...agent, digest: digestOf(agent.statement) }
        const rest = { routes: { [DIRECT]: [] }, pool: 'members', keepUntilMs: untilMs }
        put.push([listingKey(did), JSON.stringify({ ...row, ...rest })])
        append.push(['directory', JSON.stringify([listingKey(did)])])
        bytes += JSON.stringify(agent).length / (listings - from)
      }
      await store.commit({ put, append })
    }
    await untilFound(listings - 1)
    return { url: node.url, entryBytes: bytes }
  },

  async follow({ home, url, listings }) {
    await open(home, listings)
    const idleMegabytes = megabytes(process.memoryUsage.rss())
    const startedAt = performance.now()
    let view = await node.api.directory.federate({ peer: url })
    for (; view.state !== 'following'; [view] = (await node.api.directory.list({})).items) {
      if (view.error !== undefined) throw new Error(`the follower failed: ${view.error.message}`)
      await sleep(50)
    }
    if (view.refused + view.unverified > 0) throw new Error('the follower did not take every listing')
    await untilFound(listings - 1)
    const followedPerSecond = (listings * 1000) / (performance.now() - startedAt)
    await node.close()
    const files = readdirSync(join(home, 'store')).map((name) => statSync(join(home, 'store', name)).size)
    return {
      followedPerSecond,
      idleMegabytes,
      peakMegabytes: megabytes(process.resourceUsage().maxRSS * 1024),
      diskMegabytes: megabytes(files.reduce((sum, size) => sum + size)),
    }
  },

  async restart({ home, listings }) {
    const startedAt = performance.now()
    await open(home, listings)
    await untilFound(listings - 1)
    return { restartMs: performance.now() - startedAt }
  },

  async search({ round, count, agents }) {
    const result = { ms: {}, hits: 0 }
    indexMs = 0
    for (const [kind, requests] of Object.entries(queriesOf(round, count, agents))) {
      const startedAt = performance.now()
      for (const request of requests) {
        const { items } = await searcher.search(request)
        if (items.length === 0 && kind !== 'filters') throw new Error(`nothing was found for ${request.text}`)
        result.hits += items.length
      }
      result.ms[kind] = performance.now() - startedAt
    }
    return { ...result, indexMs }
  },

  memory() {
    const servingMegabytes = megabytes(process.memoryUsage.rss())
    collectGarbage()
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    return { servingMegabytes, liveMegabytes: megabytes(heapUsed + arrayBuffers) }
  },
})
