import { hashText } from '../../../did/digest.ts'
import type { Base } from '../core.ts'
import { pages } from '../store/store.ts'
import { NOTE_PREFIX } from './replicas.ts'

/** What each replica has in memory that the others should know too. It goes with its replica. Alone, it does nothing. */
export class Board<Value> {
  readonly #base: Base
  readonly #kind: string
  readonly #own = new Map<string, string>()
  /** By name, then by key, since several replicas may have one name. */
  readonly #others = new Map<string, Map<string, Value>>()
  readonly #names = new Map<string, string>()
  readonly #onNote: (name: string, value: Value) => void

  constructor(base: Base, kind: string, onNote: (name: string, value: Value) => void = () => {}) {
    this.#base = base
    this.#kind = kind
    this.#onNote = onNote
  }

  async load(): Promise<void> {
    const { store, replicas } = this.#base
    if (replicas.id === undefined) return
    store.watch(NOTE_PREFIX, (key, text) => this.#take(key, text))
    for await (const page of pages(store, { prefix: NOTE_PREFIX }))
      for (const entry of page) this.#take(...entry)
  }

  /** What another replica has put up. */
  get(name: string): Value | undefined {
    return this.#others.get(name)?.values().next().value
  }

  /** Puts it up, or with `undefined` takes it down. A note that cannot be stored is left out. */
  async set(name: string, value: Value | undefined): Promise<void> {
    const { store, replicas } = this.#base
    if (replicas.id === undefined) return
    const text = value === undefined ? undefined : JSON.stringify([name, value])
    if (this.#own.get(name) === text) return
    if (text === undefined) this.#own.delete(name)
    else this.#own.set(name, text)
    const key = `${NOTE_PREFIX}${replicas.id}/${this.#kind}/${hashText(name)}`
    await store
      .commit(text === undefined ? { delete: [key] } : { put: [[key, text]] })
      .catch(() => this.#own.set(name, ''))
  }

  #take(key: string, text: string | undefined): void {
    const [, replica, kind] = key.split('/')
    if (kind !== this.#kind || replica === this.#base.replicas.id) return
    if (text === undefined) {
      const name = this.#names.get(key) ?? ''
      this.#names.delete(key)
      if (this.#others.get(name)?.delete(key) && this.#others.get(name)?.size === 0) this.#others.delete(name)
      return
    }
    const [name, value] = JSON.parse(text) as [string, Value]
    this.#names.set(key, name)
    this.#others.set(name, (this.#others.get(name) ?? new Map<string, Value>()).set(key, value))
    this.#onNote(name, value)
  }
}
