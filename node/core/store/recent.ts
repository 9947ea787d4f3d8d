// Enough for the requests in flight, and so little that most of it dies before the collector must copy it.
const GENERATION_CHARS = 2 ** 17
const MAX_VALUE_CHARS = 16 * 1024
const ENTRY_CHARS = 100
const MIN_RECORD_CHARS = 128

/**
 * The values that were lately read or written, absent ones too. A request reads most keys twice, once to
 * decide and once as its commit is checked, and each trip into LevelDB searches every level.
 *
 * Two generations take the place of an LRU list, whose upkeep would cost about as much as it saves.
 */
export class Recent {
  #young = new Map<string, string | null>()
  #old = new Map<string, string | null>()
  #chars = 0
  readonly #generationChars: number

  constructor(generationChars: number = GENERATION_CHARS) {
    this.#generationChars = generationChars
  }

  /** `null` is a key known to be absent, and `undefined` one that is not known. */
  get(key: string): string | null | undefined {
    const young = this.#young.get(key)
    return young === undefined ? this.#old.get(key) : young
  }

  set(key: string, value: string | undefined): void {
    if (value !== undefined && value.length > MAX_VALUE_CHARS) return this.forget(key)
    this.#young.set(key, value ?? null)
    this.#chars += ENTRY_CHARS + (value?.length ?? 0)
    if (this.#chars < this.#generationChars) return
    this.#old = this.#young
    this.#young = new Map()
    this.#chars = 0
  }

  /** Takes a write. What is short and was not read before is an index entry or a nonce, and is not read after. */
  note(key: string, value: string | undefined): void {
    if ((value?.length ?? 0) >= MIN_RECORD_CHARS || this.get(key) !== undefined) this.set(key, value)
  }

  forget(key: string): void {
    this.#young.delete(key)
    this.#old.delete(key)
  }

  clear(): void {
    this.#young.clear()
    this.#old.clear()
  }
}
