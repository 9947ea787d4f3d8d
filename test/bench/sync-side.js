// The three processes of `sync`: a space's writer, a node that follows it, and one that only verifies signatures.

import { once } from 'node:events'
import { createReadStream, createWriteStream } from 'node:fs'
import { createInterface } from 'node:readline'
import { ed25519 } from '../../dist/did/ed25519.js'
import { fromMultibase } from '../../dist/did/encoding.js'
import { signingInput } from '../../dist/did/proof.js'
import { readDocument } from '../../dist/protocol/spaces/signers.js'
import { start } from './anp.js'
import { recordAt } from './corpus.js'
import { obey } from './process.js'

const IN_FLIGHT = 64
const BATCH = 1000

let node

/** The milliseconds that `run` takes over all the commits in a file. Reading them is not counted. */
async function timeOver(path, prepare, run) {
  let [batch, ms] = [[], 0]
  const flush = () => {
    const startedAt = performance.now()
    for (const one of batch) run(one)
    ms += performance.now() - startedAt
    batch = []
  }
  for await (const line of createInterface({ input: createReadStream(path) }))
    if (batch.push(prepare(JSON.parse(line))) === BATCH) flush()
  flush()
  return ms
}

obey({
  /** Also writes the commits to a file, for the process that only verifies them. */
  async fill({ home, records, path }) {
    node = await start(home)
    let made = 0
    const loop = async () => {
      while (made < records) {
        const { disposition, message } = await node.api.state.put(recordAt(made++))
        if (disposition !== 'commit') throw new Error(`a proposal did not commit: ${message}`)
      }
    }
    await Promise.all(Array.from({ length: IN_FLIGHT }, loop))
    await node.api.memory.search({ query: 'indexed' })
    const { seq, documents } = await node.api.state.export({ records: false })
    const file = createWriteStream(path)
    for (let cursor, isFirst = true; isFirst || cursor !== undefined; isFirst = false) {
      const { items, next } = await node.api.state.exportCommits({ through: seq, limit: BATCH, cursor })
      if (!file.write(items.map((one) => `${JSON.stringify(one)}\n`).join(''))) await once(file, 'drain')
      cursor = next
    }
    await once(file.end(), 'finish')
    return { did: node.did, document: documents.at(-1), commits: seq + 1 }
  },
  async share({ peer }) {
    await node.api.memory.share({ space: 'default', peer, actions: ['export'] })
    return node.api.state.hash()
  },

  async open({ home, owner }) {
    node = await start(home)
    await node.api.peers.add({ name: 'owner', peer: owner })
    return { did: node.did, megabytes: process.memoryUsage.rss() / 1e6 }
  },
  async follow() {
    const startedAt = performance.now()
    const seen = []
    let view = await node.api.memory.follow({ peer: 'owner' })
    while (view.copy.state === 'syncing') {
      view = await node.api.spaces.show({ space: view.name, wait: '250ms' })
      seen.push({ seq: view.seq, megabytes: process.memoryUsage.rss() / 1e6 })
    }
    const ms = performance.now() - startedAt
    if (view.copy.state !== 'current') throw new Error(`the copy failed: ${view.copy.error?.message}`)
    const { hash } = await node.api.state.hash({ space: view.name })
    await node.close()
    return { ms, commits: view.seq + 1, hash, seen }
  },

  async verify({ path, document: json }) {
    const document = readDocument(json)
    const proofsMs = await timeOver(
      path,
      (commit) => commit,
      (commit) => document.verify(commit, 'a commit'),
    )
    const key = fromMultibase(json.verificationMethod[0].publicKeyMultibase).subarray(2)
    const bareMs = await timeOver(
      path,
      ({ proof: { proofValue, ...options }, ...commit }) => [
        fromMultibase(proofValue),
        signingInput(options, commit),
      ],
      ([signature, input]) => {
        if (!ed25519.verify(signature, input, key)) throw new Error('a signature does not hold')
      },
    )
    return { proofsMs, bareMs }
  },
})
