import { familyOf, type Watcher } from './store.ts'

interface Entry {
  prefix: string
  watcher: Watcher
}

/** Those who watch a store. A node has about eighty, so each key is shown only to those of its own family. */
export class Watchers {
  // A prefix that ends before its first slash spans families, and is filed under the empty name.
  readonly #families = new Map<string, Set<Entry>>()

  get prefixes(): string[] {
    return [...this.#families.values()].flatMap((entries) => [...entries].map(({ prefix }) => prefix))
  }

  /** Returns what removes it. */
  add(prefix: string, watcher: Watcher): () => void {
    const entry = { prefix, watcher }
    const entries = this.#families.get(familyOf(prefix)) ?? new Set()
    this.#families.set(familyOf(prefix), entries.add(entry))
    return () => void entries.delete(entry)
  }

  tell(key: string, value: string | undefined): void {
    const family = familyOf(key)
    if (family !== '') this.#tell(family, key, value)
    this.#tell('', key, value)
  }

  #tell(family: string, key: string, value: string | undefined): void {
    const entries = this.#families.get(family)
    if (entries === undefined) return
    for (const { prefix, watcher } of entries) if (key.startsWith(prefix)) watcher(key, value)
  }
}
