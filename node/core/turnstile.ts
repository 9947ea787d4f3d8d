import { pause, resume } from './pace.ts'

const PER_TURN = 4
// Under a flood nothing more is held back, so that what is to be refused is refused at once.
const MAX_WAITING = 128

/**
 * Lets a few arrivals through in each turn of the event loop. Without it a burst is verified whole before
 * any finished write is noticed, and so stays one lump that keeps each node waiting on the other in turn.
 */
export class Turnstile {
  readonly #waiting: (() => void)[] = []
  #passed = 0

  /** Whether this turn has had its share. */
  get isFull(): boolean {
    return this.#passed >= PER_TURN
  }

  /** `undefined` if the caller may go on at once. */
  enter(): Promise<void> | undefined {
    if (this.#passed === 0) setImmediate(() => this.#turn())
    if (this.#passed++ < PER_TURN || this.#waiting.length >= MAX_WAITING) return undefined
    pause()
    return new Promise((resolve) => this.#waiting.push(resolve))
  }

  #turn(): void {
    const next = this.#waiting.splice(0, PER_TURN)
    this.#passed = this.#waiting.length > 0 ? PER_TURN : next.length
    if (this.#passed > 0) setImmediate(() => this.#turn())
    for (const resolve of next) {
      resume()
      resolve()
    }
  }
}
