// Keeps a caller's connection open while its task runs.
import { isFinal } from '../../../protocol/task.ts'
import type { Core } from '../../core/core.ts'
import { accountOf, type Caller, type WorkerTask } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'

/** The Python SDKs hang up after 5 or 10 seconds of silence. */
const HEARTBEAT_MS = 4000
const SHARE_OF_ONE = 0.25

/** The callers who wait. They have left the lobby, so that a long task keeps no request out. */
export class Seats {
  readonly #most: number
  readonly #taken = new Map<string, number>()
  #all = 0

  constructor({ settings }: Core) {
    this.#most = settings.limits.openRequests
  }

  /** Returns how to leave, if there is a seat. Strangers count as one caller. */
  take(caller: Caller): (() => void) | undefined {
    const account = accountOf(caller)
    if (this.#all >= this.#most || (this.#taken.get(account) ?? 0) >= this.#most * SHARE_OF_ONE)
      return undefined
    this.#count(account, 1)
    return () => this.#count(account, -1)
  }

  #count(account: string, change: number): void {
    this.#all += change
    const count = (this.#taken.get(account) ?? 0) + change
    if (count === 0) this.#taken.delete(account)
    else this.#taken.set(account, count)
  }
}

export interface Vigil {
  caller: Caller
  signal: AbortSignal
  /** Whether the caller may still hear of the task. */
  mayGoOn(): boolean
}

export const needsCaller = ({ state }: WorkerTask): boolean => isFinal(state) || state === 'input_required'

/** The task after each change, and as it stands after each heartbeat, for as long as the caller has a seat. */
export async function* watch(
  { core, tasks, seats }: Bridges,
  first: WorkerTask,
  vigil: Vigil,
  forMs = Number.POSITIVE_INFINITY,
): AsyncGenerator<WorkerTask> {
  const leave = seats.take(vigil.caller)
  if (leave === undefined) return
  const until = core.clock.monotonic() + forMs
  try {
    for (let task = first; !isFinal(task.state); ) {
      const leftMs = Math.min(HEARTBEAT_MS, until - core.clock.monotonic())
      if (leftMs <= 0 || vigil.signal.aborted || core.jobs.signal.aborted) return
      const { id, seq } = task
      const next = await tasks.open.wait(id, (now) => now.seq > seq, leftMs, vigil.signal)
      if (next === undefined || !vigil.mayGoOn()) return
      task = next as WorkerTask
      yield task
    }
  } finally {
    leave()
  }
}

/** The JSON text that `write` makes of the task once it needs its caller. Until then it is spaces. */
export async function* whenNeeded(
  bridges: Bridges,
  first: WorkerTask,
  vigil: Vigil,
  write: (task: WorkerTask) => Promise<string>,
  forMs?: number,
): AsyncGenerator<string> {
  const { clock } = bridges.core
  let latest = first
  let wroteAt = clock.monotonic()
  if (!needsCaller(first)) {
    for await (latest of watch(bridges, first, vigil, forMs)) {
      if (needsCaller(latest)) break
      if (clock.monotonic() - wroteAt < HEARTBEAT_MS / 8) continue
      wroteAt = clock.monotonic()
      yield ' '
    }
  }
  yield await write(latest)
}
