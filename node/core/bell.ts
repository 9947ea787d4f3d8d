import type { Base } from './core.ts'
import { sleep } from './world.ts'

/** Wakes those who wait for something to change. */
export class Bell {
  readonly #base: Pick<Base, 'clock' | 'jobs'>
  readonly #waiters = new Set<() => void>()

  constructor(base: Pick<Base, 'clock' | 'jobs'>) {
    this.#base = base
  }

  readonly ring = (): void => {
    for (const wake of this.#waiters) wake()
  }

  /** Asks now and after each ring. It gives up when the time is over, the signal aborts or the node stops. */
  async until(isDone: () => Promise<boolean> | boolean, ms: number, signal?: AbortSignal): Promise<boolean> {
    const { clock, jobs } = this.#base
    const untilMs = clock.monotonic() + ms
    let news = new AbortController()
    const wake = (): void => news.abort()
    this.#waiters.add(wake)
    for (const one of [signal, jobs.signal]) one?.addEventListener('abort', wake)
    try {
      for (; !(await isDone()); news = new AbortController()) {
        const leftMs = untilMs - clock.monotonic()
        if (leftMs <= 0 || signal?.aborted || jobs.signal.aborted) return false
        await sleep(clock, leftMs, news.signal)
      }
      return true
    } finally {
      this.#waiters.delete(wake)
      for (const one of [signal, jobs.signal]) one?.removeEventListener('abort', wake)
    }
  }
}

/** Waits until `isDone`, which only a write under the prefix can bring about. */
export function untilWritten(
  base: Base,
  prefix: string,
  isDone: () => Promise<boolean> | boolean,
  ms: number,
): Promise<boolean> {
  const bell = new Bell(base)
  return bell.until(isDone, ms).finally(base.store.watch(prefix, bell.ring))
}
