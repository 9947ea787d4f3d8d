import { Refusal } from '../../did/refusal.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import type { Work } from '../core/work.ts'
import { type Space, type SpaceRow, stateKey } from './space.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

interface Job {
  run: (turn: Turn) => Promise<unknown>
  isAlone: boolean
  resolve: (result: never) => void
  reject: (error: unknown) => void
}

type Result = { value: unknown } | { refusal: Refusal }

/** A job failed after it may have written, so the work that it shares is given up. */
class Spoilt extends Error {
  readonly job: Job

  constructor(job: Job, cause: unknown) {
    super('a job of the batch failed', { cause })
    this.job = job
  }
}

const MAX_BATCH = 64
const MAX_WAITING = 10_000

/** One queue for each space decides its proposals in order, and commits those that wait together. */
export class Queue {
  readonly #spaces: Spaces
  readonly #waiting = new Map<string, Job[]>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  /**
   * Resolves once what the job wrote is on disk. A job may run more than once. It shares its work, so it writes
   * only by proposing.
   */
  run<T>(space: Space, job: (turn: Turn) => Promise<T>): Promise<T> {
    return this.#add(space, job, false)
  }

  /** For a job that scans the store, where it would miss what others of its batch wrote. It may refuse at any point. */
  runAlone<T>(space: Space, job: (turn: Turn) => Promise<T>): Promise<T> {
    return this.#add(space, job, true)
  }

  #add<T>(space: Space, run: (turn: Turn) => Promise<T>, isAlone: boolean): Promise<T> {
    const { jobs } = this.#spaces.core
    const waiting = this.#waiting.get(space.sid)
    return new Promise((resolve, reject) => {
      if (jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping; try again shortly')
      if (waiting !== undefined && waiting.length >= MAX_WAITING) {
        throw new Refusal('rate_limited', `${MAX_WAITING} changes of ${space.name} are waiting; slow down`, {
          retryAfterMs: 1000,
        })
      }
      const job: Job = { run, isAlone, resolve, reject }
      if (waiting !== undefined) return void waiting.push(job)
      const fresh = [job]
      this.#waiting.set(space.sid, fresh)
      jobs.run('space', () => this.#drain(space, fresh))
    })
  }

  async #drain(space: Space, waiting: Job[]): Promise<void> {
    // Lets the other proposals of this turn of the event loop join the first batch.
    await Promise.resolve()
    while (waiting.length > 0) {
      const firstAlone = waiting.slice(0, MAX_BATCH).findIndex(({ isAlone }) => isAlone)
      const batch = waiting.splice(0, firstAlone < 0 ? MAX_BATCH : Math.max(1, firstAlone))
      try {
        const results = await this.#spaces.core.transact((work) => this.#fill(space, work, batch))
        batch.forEach(({ resolve, reject }, at) => {
          const result = results[at] as Result
          if ('refusal' in result) reject(result.refusal)
          else resolve(result.value as never)
        })
      } catch (error) {
        if (error instanceof Spoilt) {
          error.job.reject(error.cause)
          waiting.unshift(...batch.filter((job) => job !== error.job))
        } else for (const { reject } of batch) reject(error)
      }
    }
    this.#waiting.delete(space.sid)
  }

  async #fill(space: Space, work: Work, batch: Job[]): Promise<Result[]> {
    const { table, purger } = this.#spaces
    const state = await work.get<SpaceState>(stateKey(space))
    const row = await work.get<SpaceRow>(table.keyOf(space.name))
    const turn: Turn = {
      space,
      work,
      from: { get: (key) => work.getText(key) },
      row,
      state,
      signings: [],
      purges: new Set(),
    }
    const results: Result[] = []
    for (const job of batch) {
      const signed = turn.signings.length
      try {
        results.push({ value: await job.run(turn) })
      } catch (error) {
        // A store that cannot be read may have stopped the job half way.
        const isClean =
          error instanceof Refusal && error.code !== 'unavailable' && turn.signings.length === signed
        if (job.isAlone || !isClean) throw new Spoilt(job, error)
        results.push({ refusal: error })
      }
    }
    await Promise.all(turn.signings.map((sign) => sign()))
    if (turn.state !== undefined && turn.state !== state) {
      work.put(stateKey(space), turn.state)
      work.event('space.changed', { space: space.name, seq: turn.state.seq })
    }
    purger.note(work, turn.purges)
    return results
  }
}
