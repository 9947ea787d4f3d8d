import type { Base } from './core.ts'
import { pages, sortable } from './store/store.ts'
import { EXPIRY_PREFIX, keptBy, type Work } from './work.ts'

/** Removes what ended before `cutoffMs`, which is the start of the retention period. */
export type Pruner = (cutoffMs: number, nowMs: number) => Promise<void>

const SWEEP_PAUSE_MS = 60_000
const JUMP_MS = 5 * 60_000
// Long enough for a wrong clock to be noticed and set right before it costs any data.
const DISTRUST_MS = 3_600_000
const LONGEST_LIKELY_DOWNTIME_MS = 86_400_000
const LAST_SWEEP = 'retention/last-sweep'

/** Operations first sent at or before this time may have lost their stored result. */
export const OPERATION_WATERMARK = 'retention/operations'

export async function raiseWatermark(work: Work, key: string, to: number): Promise<void> {
  if (to > ((await work.get<number>(key)) ?? 0)) work.put(key, to)
}

/** Prunes old data, but never by a clock that has just jumped. */
export class Retention {
  readonly #base: Base
  readonly #pruners: Pruner[] = [(_cutoffMs, nowMs) => this.#pruneKept(nowMs)]
  #offsetMs: number
  #distrustUntil = Number.NEGATIVE_INFINITY

  constructor(base: Base) {
    this.#base = base
    this.#offsetMs = base.clock.now() - base.clock.monotonic()
  }

  add(pruner: Pruner): void {
    this.#pruners.push(pruner)
  }

  async start(): Promise<void> {
    const { store, clock, jobs, replicas } = this.#base
    const last = await store.get(LAST_SWEEP)
    if (last === undefined) await this.#base.transact((work) => work.put(LAST_SWEEP, work.now))
    // Across a restart, a long downtime and a jump look alike.
    const gapMs = clock.now() - Number(last ?? clock.now())
    if (gapMs < -JUMP_MS || gapMs > LONGEST_LIKELY_DOWNTIME_MS) this.#distrust(gapMs)
    jobs.every('retention', SWEEP_PAUSE_MS, async () => replicas.isKeeper && this.#sweep())
  }

  /** Whether wall time has lately run in step with the monotonic clock. */
  clockIsSteady(): boolean {
    const { clock } = this.#base
    const offsetMs = clock.now() - clock.monotonic()
    if (Math.abs(offsetMs - this.#offsetMs) > JUMP_MS) this.#distrust(offsetMs - this.#offsetMs)
    this.#offsetMs = offsetMs
    return clock.monotonic() >= this.#distrustUntil
  }

  #distrust(jumpMs: number): void {
    this.#distrustUntil = this.#base.clock.monotonic() + DISTRUST_MS
    this.#base.log.warn('clock.jumped', {
      seconds: Math.round(jumpMs / 1000),
      effect: 'pruning pauses for an hour',
    })
  }

  async #sweep(): Promise<void> {
    if (!this.clockIsSteady()) return
    const { clock, settings, transact } = this.#base
    const now = clock.now()
    for (const prune of this.#pruners) await prune(now - settings.limits.retention, now)
    await transact((work) => work.put(LAST_SWEEP, now))
  }

  async #pruneKept(nowMs: number): Promise<void> {
    const { store, transact, jobs } = this.#base
    const before = EXPIRY_PREFIX + sortable(nowMs)
    for await (const page of pages(store, { prefix: EXPIRY_PREFIX, before })) {
      if (jobs.signal.aborted) return
      await transact(async (work) => {
        for (const [key] of page) {
          work.delete(key)
          work.delete(keptBy(key))
        }
        // The mark follows what was really pruned, not the clock, so a wrong clock cannot push it ahead.
        await raiseWatermark(work, OPERATION_WATERMARK, Math.max(...page.map(([, note]) => Number(note))))
      })
    }
  }
}
