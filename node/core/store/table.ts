import { hashText } from '../../../did/digest.ts'
import { memoize } from '../memo.ts'
import { pages, type Store } from './store.ts'

/**
 * A small range of the store, mirrored in memory for the hot path. The store stays the truth: writes go
 * there, and come back as change notices.
 */
export class Table<Row> {
  readonly #prefix: string
  readonly #keyOf: (name: string) => string
  readonly #rows = new Map<string, Row>()
  readonly #listeners: ((row: Row | undefined) => void)[] = []

  constructor(prefix: string) {
    this.#prefix = prefix
    this.#keyOf = memoize((name) => this.keyOf(name))
  }

  async load(store: Store): Promise<void> {
    store.watch(this.#prefix, (key, value) => this.#take(key, value))
    for await (const page of pages(store, { prefix: this.#prefix }))
      for (const entry of page) this.#take(...entry)
  }

  /** The key of a name. It is a hash, since keys hold no users' text. */
  keyOf(name: string): string {
    return this.#prefix + hashText(name)
  }

  get(name: string): Row | undefined {
    return this.#rows.size === 0 ? undefined : this.#rows.get(this.#keyOf(name))
  }

  all(): Row[] {
    return [...this.#rows.values()]
  }

  some(test: (row: Row) => boolean): boolean {
    for (const row of this.#rows.values()) if (test(row)) return true
    return false
  }

  /** Tells of each row as it is loaded or written, and gives `undefined` for a removal. */
  onChange(listener: (row: Row | undefined) => void): void {
    this.#listeners.push(listener)
  }

  #take(key: string, value: string | undefined): void {
    const row = value === undefined ? undefined : (JSON.parse(value) as Row)
    if (row === undefined) this.#rows.delete(key)
    else this.#rows.set(key, row)
    for (const listener of this.#listeners) listener(row)
  }
}
