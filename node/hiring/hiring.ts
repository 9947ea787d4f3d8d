import { Refusal } from '../../did/refusal.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { within } from '../core/world.ts'
import type { Directory } from '../directory/index.ts'
import type { Reputation } from '../reputation/index.ts'
import type { Tasks } from '../tasks/index.ts'

export interface Hiring {
  core: Core
  tasks: Tasks
  directory: Directory
  reputation: Reputation
}

/** What is sought, and by whom. */
export interface Quest {
  query?: string | undefined
  capability?: string | undefined
  tags?: string[] | undefined
  maxPrice?: string | undefined
  /** Rules, each of which the agent must meet. */
  require?: string[] | undefined
  /** PEERs. Without any, the directories that this node uses are asked. */
  directories?: string[] | undefined
  principal: Principal
}

/** How much of `find.timeout` may have passed when each step ends. So one that is stalled leaves the next its time. */
const SHARES = { search: 0.5, verify: 0.75, all: 1 }

type Step = keyof typeof SHARES

/** The one deadline of a search. */
export class Deadline {
  readonly #core: Core
  readonly #startedAt: number

  constructor(core: Core) {
    this.#core = core
    this.#startedAt = core.clock.monotonic()
  }

  leftMs(step: Step): number {
    const { clock, settings } = this.#core
    return Math.max(0, this.#startedAt + settings.find.timeout * SHARES[step] - clock.monotonic())
  }

  /** What the promise gives, or why it gave nothing in time. `who` is the one that was waited for. */
  async outcome<T extends object>(step: Step, who: string, promise: Promise<T>): Promise<T | Refusal> {
    const late = (): Refusal => new Refusal('unreachable', `${who} gave no answer in time (find.timeout)`)
    try {
      return (await within(this.#core.clock, this.leftMs(step), promise)) ?? late()
    } catch (error) {
      if (error instanceof Refusal) return error
      throw error
    }
  }
}
