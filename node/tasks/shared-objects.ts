import { LRUCache } from 'lru-cache'
import type { Json } from '../../did/json.ts'
import { pages, type Store, sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { TaskRecord } from './record.ts'

const PREFIX = 'task-object/'
const DAY_MS = 86_400_000

const dayKey = (ms: number): string => PREFIX + sortable(ms / DAY_MS)

/**
 * Terms, schemas and DID documents, which many tasks have in common. Each is stored once for the day on
 * which its tasks were made, so that it can be pruned with them and needs no count of references.
 */
export class SharedObjects {
  readonly #store: Store
  /** Only what is known to be stored. */
  readonly #cache = new LRUCache<string, { value: Json }>({ maxSize: 16 * 2 ** 20 })

  constructor(store: Store) {
    this.#store = store
  }

  /** Stores the object unless it is there, and returns how many bytes that took. */
  keep(work: Work, task: TaskRecord, digest: string, value: Json): number {
    const key = `${dayKey(task.createdAt)}/${digest}`
    if (this.#cache.get(key) !== undefined) return 0
    const text = JSON.stringify(value)
    work.putText(key, text)
    work.onEnd((committed) => committed && this.#cache.set(key, { value }, { size: text.length }))
    return text.length
  }

  async get<Value extends Json>(task: TaskRecord, digest: string | undefined): Promise<Value | undefined> {
    if (digest === undefined) return undefined
    const key = `${dayKey(task.createdAt)}/${digest}`
    const cached = this.#cache.get(key)
    if (cached !== undefined) return cached.value as Value
    const text = await this.#store.get(key)
    if (text === undefined) throw new Error(`the store has lost ${key}`)
    const value = JSON.parse(text) as Value
    this.#cache.set(key, { value }, { size: text.length })
    return value
  }

  /** As `get`, for an object that this very work may have been the first to keep. */
  async getIn<Value extends Json>(work: Work, task: TaskRecord, digest: string): Promise<Value | undefined> {
    const key = `${dayKey(task.createdAt)}/${digest}`
    return (this.#cache.get(key)?.value as Value | undefined) ?? work.get<Value>(key)
  }

  /** Removes the objects of the days before that of `oldestMs`. */
  async prune(oldestMs: number): Promise<void> {
    for await (const page of pages(this.#store, { prefix: PREFIX, before: dayKey(oldestMs) })) {
      for (const [key] of page) this.#cache.delete(key)
      await this.#store.commit({ delete: page.map(([key]) => key) })
    }
  }
}
