import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { pauseFor } from '../../core/pace.ts'
import { Serial } from '../../core/serial.ts'
import { randomHex } from '../../core/world.ts'
import type { Merged, MergeJob } from './job.ts'
import { LIMITS, type Limits } from './limits.ts'
import { MergeProcess } from './process.ts'

/** Merges documents one at a time, in a process that is started when needed and replaced when it is spent. */
export class Merger {
  readonly #core: Pick<Core, 'jobs' | 'random'>
  readonly #limits: Limits
  readonly #turns = new Serial()
  #queued = 0
  #process: MergeProcess | undefined
  #idle: NodeJS.Timeout | undefined

  constructor(core: Pick<Core, 'jobs' | 'random'>, limits: Partial<Limits> = {}) {
    this.#core = core
    this.#limits = { ...LIMITS, ...limits }
    core.jobs.signal.addEventListener('abort', () => this.#process?.end(stopping()))
  }

  async run(job: MergeJob): Promise<Merged> {
    if (this.#queued >= this.#limits.queued) {
      throw new Refusal('unavailable', 'too many merges are waiting', { retryAfterMs: 1000 })
    }
    // Drawn before any wait, so that real time has no say in the order of a seeded run's draws.
    const actor = job.edits?.length ? randomHex(this.#core.random, 16) : undefined
    this.#queued++
    clearTimeout(this.#idle)
    try {
      return await pauseFor(this.#turns.run(() => this.#merge(job, actor)))
    } finally {
      // Not on the node's clock, whose timers keep a program running.
      if (--this.#queued === 0)
        this.#idle = setTimeout(() => this.#process?.end(), this.#limits.idleMs).unref()
    }
  }

  #merge(job: MergeJob, actor: string | undefined): Promise<Merged> {
    if (this.#core.jobs.signal.aborted) throw stopping()
    if (this.#process === undefined || this.#process.hasEnded) this.#process = new MergeProcess(this.#limits)
    return this.#process.merge(job, actor)
  }
}

const stopping = (): Refusal => new Refusal('unavailable', 'the node is stopping')
