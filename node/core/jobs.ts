import { setMaxListeners } from 'node:events'
import { messageOf, Refusal } from '../../did/refusal.ts'
import type { Log } from './log.ts'
import { type Clock, sleep } from './world.ts'

/** Work in the background. It is tracked, so that the store closes only when none is left. */
export class Jobs {
  readonly #clock: Clock
  readonly #log: Log
  readonly #running = new Set<Promise<void>>()
  readonly #stopper = new AbortController()
  /** Aborts when the node stops. */
  readonly signal: AbortSignal = this.#stopper.signal

  constructor(clock: Clock, log: Log) {
    this.#clock = clock
    this.#log = log
    setMaxListeners(0, this.signal)
  }

  run(name: string, job: () => Promise<unknown>): void {
    if (this.signal.aborted) return
    const running: Promise<void> = this.#attempt(name, job).then(() => void this.#running.delete(running))
    this.#running.add(running)
  }

  /** Runs the job again and again, with a pause after each run. */
  every(name: string, pauseMs: number, job: () => Promise<unknown>): void {
    this.run(name, async () => {
      await sleep(this.#clock, pauseMs, this.signal)
      while (!this.signal.aborted) {
        await this.#attempt(name, job)
        await sleep(this.#clock, pauseMs, this.signal)
      }
    })
  }

  /** Repeats a write for as long as the store cannot take it: what it records has already happened. */
  async persist<T>(write: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await write()
      } catch (error) {
        if (!(error instanceof Refusal && error.code === 'unavailable') || this.signal.aborted) throw error
        await sleep(this.#clock, 500, this.signal)
      }
    }
  }

  /**
   * Gives `run` a signal that aborts with the caller's, and when the node stops. On Node 20, one of AbortSignal.any
   * that has had a listener would stay in memory for as long as the node's own does.
   */
  async stoppable<T>(caller: AbortSignal | undefined, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const [either, sources] = [new AbortController(), caller ? [caller, this.signal] : [this.signal]]
    const abort = (): void => either.abort()
    for (const source of sources) source.addEventListener('abort', abort)
    if (sources.some(({ aborted }) => aborted)) abort()
    try {
      return await run(either.signal)
    } finally {
      for (const source of sources) source.removeEventListener('abort', abort)
    }
  }

  async stop(): Promise<void> {
    this.#stopper.abort()
    await Promise.all(this.#running)
  }

  async #attempt(name: string, job: () => Promise<unknown>): Promise<void> {
    try {
      await job()
    } catch (error) {
      if (error instanceof Refusal) this.#log.debug('job.refused', { job: name, code: error.code })
      else this.#log.error('job.failed', { job: name, reason: (error as Error).stack ?? messageOf(error) })
    }
  }
}
