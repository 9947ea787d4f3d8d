import { availableParallelism } from 'node:os'
import { checkNow, type SignatureCheck } from '../../../did/public-key.ts'
import { type Claim, deferTo } from '../signatures/batch.ts'
import { backlog, holdInThread } from '../signatures/thread.ts'
import type { Clock } from '../world.ts'

// The thread takes as long to start as this many checks do, and megabytes. A mere burst is not worth that.
const RUSH = { requests: 500, withinMs: 1000 }
// Behind more than this, a request is served sooner by the event loop. So the two share the work.
const MAX_BACKLOG = 16

/** Checks the signatures of requests. While those queue up, another core takes some of that from the event loop. */
export class Prover {
  readonly #clock: Clock
  readonly #hasCore = availableParallelism() > 1
  #rush = { requests: 0, untilMs: 0 }
  #isRushed = false
  #batch: { claims: Claim[]; holds: Promise<boolean> } | undefined

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Runs `verify`, which throws for a bad signature. Where a promise is returned, nothing is proven until it resolves. */
  prove(verify: (check: SignatureCheck) => void, isQueued: boolean): Promise<void> | undefined {
    if (!isQueued || !this.#hasCore || !this.#mayHandOver()) {
      verify(checkNow)
      return undefined
    }
    const { claims, holds } = (this.#batch ??= this.#begin())
    const before = claims.length
    verify(deferTo(claims))
    if (claims.length === before) return undefined
    // One bad signature fails its whole batch, and each is then judged alone.
    return holds.then((doAll) => (doAll ? undefined : verify(checkNow)))
  }

  #mayHandOver(): boolean {
    const ahead = this.#isRushed ? backlog() : undefined
    if (ahead !== undefined) return ahead < MAX_BACKLOG
    const nowMs = this.#clock.monotonic()
    if (nowMs > this.#rush.untilMs) this.#rush = { requests: 0, untilMs: nowMs + RUSH.withinMs }
    if (++this.#rush.requests !== RUSH.requests) return false
    this.#isRushed = true
    void holdInThread([])
    return false
  }

  /** It leaves once all the requests of this turn have got as far. */
  #begin(): { claims: Claim[]; holds: Promise<boolean> } {
    const claims: Claim[] = []
    const holds = new Promise<boolean>((resolve) =>
      process.nextTick(() => {
        this.#batch = undefined
        resolve(holdInThread(claims))
      }),
    )
    return { claims, holds }
  }
}
