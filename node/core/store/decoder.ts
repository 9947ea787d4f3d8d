import { BusyMap } from '../busy-map.ts'

const MAX_HELD = 256
const MAX_TEXT_LENGTH = 16 * 1024

/** Parses stored JSON, unless this process has only just written that very text and still has the value. */
export class Decoder {
  readonly #held = new BusyMap<{ text: string; value: unknown }>()

  /** The writer gives the value away, and must not change it once it is committed. */
  offer(key: string, text: string, value: unknown): void {
    if (this.#held.size >= MAX_HELD) this.#held.clear()
    if (text.length <= MAX_TEXT_LENGTH) this.#held.set(key, { text, value })
  }

  /** A value is handed over only once, so its reader owns it as if it had parsed it. */
  decode<Value>(key: string, text: string): Value {
    const held = this.#held.get(key)
    if (held?.text !== text) return JSON.parse(text) as Value
    this.#held.delete(key)
    return held.value as Value
  }
}
