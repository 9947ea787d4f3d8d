import { messageOf, Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { Bell } from '../core/bell.ts'
import type { Core } from '../core/core.ts'
import { backoffMs } from '../core/world.ts'

const RETRY_MS = 30_000
/** A directory may audit each refusal, and the cure is seldom quick. */
const REFUSED_RETRY_MS = 600_000

/** One round of dealings with a directory. It returns how long to pause, or `undefined` if that was the last. */
export type Round = () => Promise<number | undefined>

/** Runs the rounds with one directory, backing off after a failure. Each has its own, so a dead one delays no other. */
export class Link {
  /** Why the last round failed. */
  fault: Refusal | undefined
  /** Whether a round has succeeded since the node started. */
  hasAnswered = false
  readonly #core: Core
  readonly #bell: Bell
  #asked = 1
  #answered = 0

  constructor(core: Core, did: string, round: Round, onEnd: () => void) {
    this.#core = core
    this.#bell = new Bell(core)
    core.jobs.run('directory', () => this.#run(did, round, onEnd))
  }

  nudge(): void {
    this.#asked++
    this.#bell.ring()
  }

  /** Asks for a round, and says whether it was over in time. */
  settle(withinMs: number): Promise<boolean> {
    this.nudge()
    const asked = this.#asked
    return this.#bell.until(() => this.#answered >= asked, withinMs)
  }

  async #run(directory: string, round: Round, onEnd: () => void): Promise<void> {
    const { jobs, random, log } = this.#core
    for (let failures = 0; !jobs.signal.aborted; ) {
      const asked = this.#asked
      let pauseMs: number | undefined
      try {
        pauseMs = await round()
        if (this.fault !== undefined) log.info('directory.recovered', { directory })
        this.fault = undefined
        this.hasAnswered = true
        failures = 0
      } catch (error) {
        if (jobs.signal.aborted) return
        if (!(error instanceof Refusal))
          log.error('job.failed', { job: 'directory', reason: (error as Error).stack ?? messageOf(error) })
        const fault = error instanceof Refusal ? error : new Refusal('internal', 'the log says why')
        if (fault.code !== this.fault?.code)
          log.warn('directory.unavailable', { directory, reason: fault.message })
        this.fault = fault
        const mostMs = fault instanceof WireRefusal && !fault.retryable ? REFUSED_RETRY_MS : RETRY_MS
        pauseMs = Math.max(
          backoffMs(random, ++failures, 500, mostMs),
          Math.min(fault.retryAfterMs ?? 0, mostMs),
        )
      }
      this.#answered = asked
      this.#bell.ring()
      if (pauseMs === undefined && this.#asked === asked) return onEnd()
      await this.#bell.until(() => this.#asked > asked, pauseMs ?? 0)
    }
  }
}
