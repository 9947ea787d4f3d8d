import { Refusal } from '../../../did/refusal.ts'
import { pace } from '../../core/pace.ts'
import { readHead, readRevision } from '../records.ts'
import type { Space } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Entry } from './catalogue.ts'
import { EndpointFault } from './embed-request.ts'
import type { Endpoint } from './endpoint.ts'
import type { Indexer } from './indexer.ts'
import { embeddedText, putVector, readVector, vectorKey } from './vector-cache.ts'
import { quantize, Vectors } from './vectors.ts'

interface Item {
  entry: Entry
  text: string
  /** Of its vector in the store. */
  key: string
}

// The most that common servers take by default, and what a processor gets through well within the time-out.
const BATCH_TEXTS = 32
const BATCH_LENGTH = 16_000
const MIN_CUT_LENGTH = 250

/** Gets a vector for each entry of one space, from the store or else from the endpoint. */
export class Embedder {
  readonly #spaces: Spaces
  readonly #space: Space
  readonly #indexer: Indexer
  readonly #endpoint: Endpoint
  /** The newest is taken first, so that a fresh write does not wait behind a backlog. */
  readonly #stack: Entry[] = []
  readonly #pending = new Set<Entry>()
  readonly #refused = new Set<Entry>()
  #vectors: Vectors | undefined
  #isRunning = false
  #rest: { promise: Promise<void>; resolve?: () => void } | undefined

  constructor(spaces: Spaces, indexer: Indexer, endpoint: Endpoint) {
    this.#spaces = spaces
    this.#space = indexer.space
    this.#indexer = indexer
    this.#endpoint = endpoint
    indexer.onEntry = (entry) => this.#want(entry)
  }

  get pending(): number {
    return this.#pending.size
  }

  /** How many records the endpoint would not take. They are tried again when they change, and at the next start. */
  get refused(): number {
    for (const entry of this.#refused) if (!this.#indexer.holds(entry)) this.#refused.delete(entry)
    return this.#refused.size
  }

  /** Resolves when nothing is pending, or a batch has failed. */
  atRest(): Promise<void> {
    if (!this.#isRunning) return Promise.resolve()
    if (this.#rest !== undefined) return this.#rest.promise
    let resolve: (() => void) | undefined
    const promise = new Promise<void>((given) => (resolve = given))
    this.#rest = { promise, resolve }
    return promise
  }

  /** The vectors that compare with one from the endpoint. Another length means another model under the old name. */
  vectorsLike({ length }: Float32Array): Vectors {
    if (this.#vectors?.dimensions === length) return this.#vectors
    const hadOthers = this.#vectors !== undefined
    this.#vectors = new Vectors(length)
    if (hadOthers) for (const entry of this.#indexer.entries) if (entry !== undefined) this.#want(entry)
    return this.#vectors
  }

  #want(entry: Entry): void {
    if (this.#vectors?.has(entry) || this.#pending.has(entry)) return
    this.#refused.delete(entry)
    this.#pending.add(entry)
    this.#stack.push(entry)
    if (this.#isRunning) return
    this.#isRunning = true
    this.#spaces.core.jobs.run('search.embed', () => this.#run())
  }

  async #run(): Promise<void> {
    try {
      while (this.#stack.length > 0 && !this.#spaces.core.jobs.signal.aborted)
        await this.#endpoint.inTurn(() => this.#step())
    } finally {
      this.#isRunning = false
      this.#wake()
    }
  }

  #wake(): void {
    this.#rest?.resolve?.()
    this.#rest = undefined
  }

  async #step(): Promise<void> {
    const taken: Entry[] = []
    const items: Item[] = []
    try {
      let length = 0
      while (items.length < BATCH_TEXTS && length < BATCH_LENGTH && !this.#spaces.core.jobs.signal.aborted) {
        const entry = this.#stack.pop()
        if (entry === undefined) break
        taken.push(entry)
        const item = await this.#lookUp(entry)
        if (item === undefined) this.#pending.delete(taken.pop() as Entry)
        else items.push(item)
        length += item?.text.length ?? 0
        await pace()
      }
      await this.#embed(items)
      for (const entry of taken) this.#pending.delete(entry)
    } catch (error) {
      this.#stack.push(...taken)
      if (!(error instanceof EndpointFault)) throw error
      this.#endpoint.noteFailedBatch(error)
      this.#wake()
    }
  }

  /** Takes the entry's vector from the store if it is there, and otherwise says what to ask for. */
  async #lookUp(entry: Entry): Promise<Item | undefined> {
    const { store } = this.#spaces.core
    if (!this.#indexer.holds(entry)) return undefined
    const { content } = (await readRevision(store, this.#space, entry.key, entry.revision)) ?? {}
    const text = content && embeddedText(content)
    if (!text) return undefined
    const key = vectorKey(this.#spaces, this.#space, text)
    const cached = await readVector(store, key, this.#endpoint.model)
    if (cached === undefined) return { entry, text, key }
    const vectors = (this.#vectors ??= new Vectors(cached.length))
    if (cached.length !== vectors.dimensions) return { entry, text, key }
    if (this.#indexer.holds(entry)) vectors.set(entry, cached)
    return undefined
  }

  async #maySend({ entry }: Item): Promise<boolean> {
    const head = await readHead(this.#spaces.core.store, this.#space, entry.key)
    return head?.state === 'live' && head.revision === entry.revision && !head.isWithheld
  }

  async #embed(offered: Item[]): Promise<void> {
    const items: Item[] = []
    for (const item of offered) if (await this.#maySend(item)) items.push(item)
    if (items.length === 0) return
    const texts = [...new Set(items.map(({ text }) => text))]
    let answers: Float32Array[]
    try {
      answers = await this.#endpoint.embedBatch(texts)
    } catch (error) {
      const isInput =
        (error as EndpointFault).mayBeInput && !((await this.#endpoint.probe()) instanceof Error)
      if (!isInput) throw error
      return this.#embedSmaller(items)
    }
    const vectors = this.vectorsLike(answers[0] as Float32Array)
    const pairs = items.map(
      (item) => [item, quantize(answers[texts.indexOf(item.text)] as Float32Array)] as const,
    )
    for (const [{ entry }, vector] of pairs) if (this.#indexer.holds(entry)) vectors.set(entry, vector)
    try {
      await this.#spaces.core.transact(async (work) => {
        for (const [item, vector] of pairs)
          await putVector(work, this.#space, item, this.#endpoint.model, vector)
      })
    } catch (error) {
      // It is only a cache: what a full disk cannot take is asked for again after the next start.
      if (!(error instanceof Refusal)) throw error
    }
  }

  /** One text that the model cannot take must not hold up the others. */
  async #embedSmaller(items: Item[]): Promise<void> {
    const first = items[0] as Item
    if (items.length > 1) {
      await this.#embed(items.slice(0, items.length >> 1))
      await this.#embed(items.slice(items.length >> 1))
    } else if (first.text.length > MIN_CUT_LENGTH)
      await this.#embed([{ ...first, text: first.text.slice(0, first.text.length >> 1) }])
    else this.#refused.add(first.entry)
  }
}
