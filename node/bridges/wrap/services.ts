import { digestOf } from '../../../did/digest.ts'
import type { Core } from '../../core/core.ts'
import { readAuthorities } from '../../core/egress/create.ts'
import { DeliveryFailure, type Egress } from '../../core/egress/egress.ts'
import { HttpEgress } from '../../core/egress/http.ts'
import type { Cancel } from '../../core/world.ts'
import { CutOff, type Tasks } from '../../tasks/index.ts'
import type { McpPlace, Session } from './mcp-session.ts'

const IDLE_MS = 5 * 60_000

interface Kept {
  session: Promise<Session>
  users: number
  cancelIdle?: Cancel
}

/** The ways to the services that the operator wrapped. A caller chooses nothing of their addresses. */
export class Services {
  readonly #core: Core
  readonly #tasks: Tasks
  readonly #kept = new Map<string, Kept>()
  #egress: Egress | undefined

  constructor(tasks: Tasks) {
    this.#core = tasks.core
    this.#tasks = tasks
  }

  /** As a webhook's URL is, a service's is the operator's own word. So it may be plain http, and private. */
  get egress(): Egress {
    const { policy, settings, home } = this.#core
    this.#egress ??= new HttpEgress({ policy, ca: readAuthorities(settings, home), isUnguarded: true })
    return this.#egress
  }

  /** The tasks of one MCP server share a session, which ends once none has used it for a while. */
  async withSession<T>(place: McpPlace, use: (session: Promise<Session>) => Promise<T>): Promise<T> {
    const key = digestOf(place)
    const kept = this.#kept.get(key) ?? this.#open(key, place)
    kept.cancelIdle?.()
    kept.users++
    try {
      return await use(kept.session)
    } finally {
      if (--kept.users === 0 && this.#kept.get(key) === kept)
        kept.cancelIdle = this.#core.clock.after(IDLE_MS, () => void this.#end(key, kept))
    }
  }

  async close(): Promise<void> {
    await Promise.all([...[...this.#kept].map(([key, kept]) => this.#end(key, kept)), this.#egress?.close()])
  }

  #open(key: string, place: McpPlace): Kept {
    const gone = (): void => void this.#end(key, kept)
    const session = import('./mcp-session.ts').then(({ openSession }) =>
      openSession(this.#tasks, place, gone),
    )
    const kept: Kept = { session, users: 0 }
    session.catch(gone)
    this.#kept.set(key, kept)
    return kept
  }

  async #end(key: string, kept: Kept): Promise<void> {
    if (this.#kept.get(key) !== kept) return
    this.#kept.delete(key)
    kept.cancelIdle?.()
    await kept.session.then((session) => session.close()).catch(() => {})
  }
}

/** A request that brought no answer, as the end of an attempt. The reason names the service, so only the log has it. */
export function cutOff({ log }: Core, task: string, error: unknown): unknown {
  if (!(error instanceof DeliveryFailure) || !error.retryable) return error
  log.warn('service.unreachable', { task, reason: error.message })
  return new CutOff(error.mayHaveArrived)
}
