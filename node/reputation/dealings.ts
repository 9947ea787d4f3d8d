import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { isFinal } from '../../protocol/task.ts'
import type { Core } from '../core/core.ts'
import { memoize } from '../core/memo.ts'
import { pages, readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { type Ended, partKey, TASK_PREFIX, type TaskRecord, type Tasks } from '../tasks/index.ts'
import { OUTCOMES, type Outcome, outcomeOf } from './outcome.ts'

export type Counts = Record<Outcome, number>

const PEER_PREFIX = 'dealing-peer/'
const BEGUN = 'dealing-begun'
const MAX_NOTED = 10_000

const hashOf = memoize(hashText)
const countKey = (did: string, outcome: Outcome): string => `dealing/${hashOf(did)}/${outcome}`

/** This node's own record of those whom it hired. It is counters, so tasks that end together never conflict. */
export class Dealings {
  readonly #core: Core
  readonly #upSinceMs: number
  /** The peers whose DID is known to be stored. */
  readonly #noted = new Set<string>()

  constructor(core: Core) {
    this.#core = core
    this.#upSinceMs = core.clock.now()
  }

  async load(tasks: Tasks): Promise<void> {
    if ((await this.#core.store.get(BEGUN)) === undefined) await this.#countEarlier()
    tasks.onEnd.push((work, ended) =>
      ended.task.role === 'requester' ? this.#count(work, ended) : undefined,
    )
  }

  notePeer(work: Work, did: string): void {
    if (this.#noted.has(did)) return
    if (this.#noted.size >= MAX_NOTED) this.#noted.clear()
    work.put(PEER_PREFIX + hashOf(did), did)
    work.onEnd((committed) => committed && this.#noted.add(did))
  }

  /** Under all the DIDs that the party has had. */
  async of(did: string): Promise<Counts> {
    const { lineage, store } = this.#core
    const counts: Counts = { completed: 0, late: 0, failed: 0, invalid: 0 }
    for (const name of lineage.namesOf(did))
      for (const outcome of OUTCOMES)
        counts[outcome] += Number((await store.get(countKey(name, outcome))) ?? 0)
    return counts
  }

  /** The present DID of each party that has a record or a rating here. */
  async peers(): Promise<string[]> {
    const { lineage, store } = this.#core
    const all = new Set<string>()
    for await (const page of pages(store, { prefix: PEER_PREFIX }))
      for (const [, text] of page) all.add(lineage.latest(JSON.parse(text) as string))
    return [...all]
  }

  async #count(work: Work, ended: Ended): Promise<void> {
    // A URL is nobody whom a score could be of.
    if (ended.task.bridge !== undefined) return
    const outcome = await outcomeOf(this.#core, ended, this.#upSinceMs)
    if (outcome === undefined) return
    this.notePeer(work, ended.task.peer)
    work.add(countKey(ended.task.peer, outcome), 1)
  }

  /** The tasks that a home held before it kept a record. No task can end meanwhile, since nothing runs yet. */
  #countEarlier(): Promise<void> {
    const { store, transact } = this.#core
    return transact(async (work) => {
      for await (const page of pages(store, { prefix: TASK_PREFIX })) {
        for (const [, text] of page) {
          const task = JSON.parse(text) as TaskRecord
          const readReceipt = async (): Promise<JsonObject | undefined> =>
            (await readJson<{ receipt: JsonObject }>(store, partKey(task.id, 'result')))?.receipt
          if (task.role === 'requester' && isFinal(task.state)) await this.#count(work, { task, readReceipt })
        }
      }
      work.put(BEGUN, true)
    })
  }
}
