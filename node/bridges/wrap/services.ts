import { digestOf } from '../../../did/digest.ts'
import type { RefusalCode } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { readAuthorities } from '../../core/egress/create.ts'
import { DeliveryFailure, type Egress } from '../../core/egress/egress.ts'
import { HttpEgress } from '../../core/egress/http.ts'
import type { Cancel } from '../../core/world.ts'
import { CutOff, TaskFailure, type Tasks } from '../../tasks/index.ts'
import type { McpPlace, Session } from './mcp-session.ts'

const IDLE_MS = 5 * 60_000

export const NOT_ADMITTED =
  "the service does not admit the worker's node, whose operator can add the offer again with a valid --header"

const FAULTS: Partial<Record<RefusalCode, string>> = {
  unauthorized: NOT_ADMITTED,
  too_large: "the request or the service's answer is too large (limits.value)",
}

interface Kept {
  key: string
  session: Promise<Session>
  users: number
  cancelIdle?: Cancel
}

/** The ways to the services that the operator wrapped. A caller chooses nothing of their addresses. */
export class Services {
  readonly #core: Core
  readonly #tasks: Tasks
  readonly #current = new Map<string, Kept>()
  readonly #all = new Set<Kept>()
  #egress: Egress | undefined

  constructor(tasks: Tasks) {
    this.#core = tasks.core
    this.#tasks = tasks
  }

  /** As a webhook's URL is, a service's is the operator's own word. So it may be plain http, and private. */
  get egress(): Egress {
    const { policy, settings, home, serviceEgress } = this.#core
    this.#egress ??=
      serviceEgress ?? new HttpEgress({ policy, ca: readAuthorities(settings, home), isUnguarded: true })
    return this.#egress
  }

  /**
   * The tasks of one MCP server share a session, which ends once none has used it for a while. After `retire`, later
   * tasks get a new one, and those under way keep theirs.
   */
  async withSession<T>(
    place: McpPlace,
    use: (session: Promise<Session>, retire: () => void) => Promise<T>,
  ): Promise<T> {
    const key = digestOf(place)
    const kept = this.#current.get(key) ?? this.#open(key, place)
    kept.cancelIdle?.()
    kept.users++
    try {
      return await use(kept.session, () => this.#retire(kept))
    } finally {
      const idleMs = this.#current.get(key) === kept ? IDLE_MS : 0
      if (--kept.users === 0 && this.#all.has(kept))
        kept.cancelIdle = this.#core.clock.after(idleMs, () => void this.#end(kept))
    }
  }

  async close(): Promise<void> {
    await Promise.all([...[...this.#all].map((kept) => this.#end(kept)), this.#egress?.close()])
  }

  #open(key: string, place: McpPlace): Kept {
    const gone = (): void => void this.#end(kept)
    const session = import('./mcp-session.ts').then(({ openSession }) =>
      openSession(this.#tasks, place, gone),
    )
    const kept: Kept = { key, session, users: 0 }
    session.catch(gone)
    this.#current.set(key, kept)
    this.#all.add(kept)
    return kept
  }

  #retire(kept: Kept): void {
    if (this.#current.get(kept.key) === kept) this.#current.delete(kept.key)
  }

  async #end(kept: Kept): Promise<void> {
    if (!this.#all.delete(kept)) return
    this.#retire(kept)
    kept.cancelIdle?.()
    await kept.session.then((session) => session.close()).catch(() => {})
  }
}

/** A request that brought no result, as the end of an attempt. The reason names the service, so only the log has it. */
export function cutOff({ log }: Core, task: string, error: unknown): unknown {
  if (!(error instanceof DeliveryFailure)) return error
  log.warn(error.retryable ? 'service.unreachable' : 'service.failed', { task, reason: error.message })
  if (error.retryable) return new CutOff(error.mayHaveArrived, error.retryAfterMs)
  return new TaskFailure(
    FAULTS[error.code] ?? "the service's answer cannot be used; the worker's log says why",
  )
}
