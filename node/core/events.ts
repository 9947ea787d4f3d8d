import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Base } from './core.ts'
import { logHeadKey, logKey, logPrefix, pages, seqOf } from './store/store.ts'
import { sleep } from './world.ts'

const LOG = 'events'
const PAGE = 200
const QUIET_MS = 15_000

export type NodeEvent = JsonObject & { id: string; at: string; type: string }

/** The agent's news, numbered in commit order. A reader that knows its last number misses nothing. */
export class Events {
  readonly #base: Base

  constructor(base: Base) {
    this.#base = base
  }

  /** Where a reader starts: after the event that it names, or else now. `0` is the oldest that is kept. */
  async positionOf(lastId: string | undefined): Promise<number> {
    const { store } = this.#base
    const head = Number((await store.get(logHeadKey(LOG))) ?? 0)
    if (lastId === undefined) return head
    const position = /^\d{1,15}$/.test(lastId) ? Number(lastId) : Number.POSITIVE_INFINITY
    if (position > head) {
      throw new Refusal('invalid_input', `this node has sent no such event; its last is ${head}`, {
        hint: 'Resume from the id of an event that you received, or from 0.',
      })
    }
    if (position > 0 && position < head && (await store.get(logKey(LOG, position + 1))) === undefined) {
      throw new Refusal('stale', `the events after ${position} are older than limits.retention, and gone`, {
        hint: 'List the tasks to catch up, then read from 0.',
      })
    }
    return position
  }

  /** Pages of events until the signal aborts. An empty page comes after each quiet spell. */
  async *follow(position: number, signal: AbortSignal): AsyncGenerator<NodeEvent[]> {
    const { store, clock } = this.#base
    let news = new AbortController()
    const wake = (): void => news.abort()
    const unwatch = store.watch(logHeadKey(LOG), wake)
    signal.addEventListener('abort', wake)
    try {
      while (!signal.aborted) {
        if (news.signal.aborted) news = new AbortController()
        const page = await store.scan({ prefix: logPrefix(LOG), after: logKey(LOG, position), limit: PAGE })
        const last = page.at(-1)
        if (last === undefined) {
          await sleep(clock, QUIET_MS, news.signal)
          if (!news.signal.aborted) yield []
        } else {
          position = seqOf(last[0])
          yield page.map(([key, text]) => ({ id: String(seqOf(key)), ...JSON.parse(text) }) as NodeEvent)
        }
      }
    } finally {
      unwatch()
      signal.removeEventListener('abort', wake)
    }
  }

  async prune(cutoffMs: number): Promise<void> {
    const { store, jobs } = this.#base
    for await (const page of pages(store, { prefix: logPrefix(LOG) })) {
      const kept = page.findIndex(([, text]) => Date.parse((JSON.parse(text) as NodeEvent).at) >= cutoffMs)
      const old = kept < 0 ? page : page.slice(0, kept)
      if (old.length > 0) await store.commit({ delete: old.map(([key]) => key) })
      if (kept >= 0 || jobs.signal.aborted) return
    }
  }
}
