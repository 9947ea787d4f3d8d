import { messageOf, Refusal } from '../../../did/refusal.ts'
import { isCredentialRule } from '../../../protocol/credential-rule.ts'
import { Bell } from '../../core/bell.ts'
import { retryPauseMs } from '../../core/outbox/lane.ts'
import { isWithin } from '../../core/world.ts'
import type { GrantRow } from '../grants/book.ts'
import { allows, refresh } from '../grants/held.ts'
import { takeOver } from '../handoff/take.ts'
import { grantsOn, usingGrants } from '../remote/borrowed.ts'
import { callUnder, isEnd } from '../remote/call.ts'
import { spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Copy } from './copies.ts'
import { beginErasing, erase } from './erase.ts'
import { type Ask, Puller } from './pull.ts'

/** How one copy is being kept up. It can be lost, since the store has the cursor. */
export interface Following {
  phase: 'syncing' | 'current' | 'failed'
  puller: Puller
  trouble?: Refusal | undefined
  syncedAtMs?: number | undefined
  /** Set when what it waits for may no longer be what it needs. */
  isStirred: boolean
  wasEarly?: boolean
  doubtedAtMs?: number
}

/** Gives up on an answer as soon as the copy is stirred. */
export type Heeding = <Result>(answer: Promise<Result>) => Promise<Result>

// Short of the half minute after which many proxies drop a quiet request.
const POLL_MS = 25_000
// No commit marks a credential's revocation, so only asking again finds it.
const CREDENTIAL_POLL_MS = 5000
// An owner that answers a poll at once, and with nothing, must not be asked in a tight loop.
const IDLE_PAUSE_MS = 1000
const LONGEST_WAIT_MS = 86_400_000
const STIRRED = new Error('stirred')

/** Keeps each copy in step with its owner, and erases it once this node may no longer have it. */
export class Follower {
  /** Rings whenever a copy's standing changes. */
  readonly bell: Bell
  readonly #spaces: Spaces
  readonly #running = new Map<string, Following>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
    this.bell = new Bell(spaces.core)
  }

  start(): void {
    const { core, copies, grants, peers } = this.#spaces
    const kinds = new Map<string, Copy['kind']>()
    const notice = (copy: Copy | undefined): void => {
      this.bell.ring()
      if (copy === undefined || (this.#running.has(copy.name) && kinds.get(copy.name) === copy.kind)) return
      kinds.set(copy.name, copy.kind)
      if (copy.kind === 'replica') peers.trust(copy.owner)
      if (this.#running.has(copy.name)) return this.stir(copy.name)
      const following: Following = {
        phase: 'syncing',
        puller: new Puller(this.#spaces, copy.name),
        isStirred: false,
      }
      this.#running.set(copy.name, following)
      core.jobs.run('follow', () => this.#run(copy.name, following))
    }
    copies.table.onChange(notice)
    copies.table.all().forEach(notice)
    grants.onChange(({ role, grant }) => {
      const copy = role === 'held' ? copies.of(grant.owner, grant.space) : undefined
      if (copy?.kind === 'replica') this.stir(copy.name)
    })
  }

  standing(name: string): Following | undefined {
    return this.#running.get(name)
  }

  /** Has it look again now, whatever it is waiting for. */
  stir(name: string): void {
    const following = this.#running.get(name)
    if (following === undefined) return
    Object.assign(following, { isStirred: true, phase: 'syncing' })
    this.bell.ring()
  }

  /** The owner has refused this grant's credential. Another grant may keep the copy, so it is asked, though not at every refusal. */
  doubt(id: string): void {
    const { core, copies } = this.#spaces
    for (const copy of copies.table.all()) {
      const following = this.#running.get(copy.name)
      if (following === undefined || isWithin(core.clock, following.doubtedAtMs, CREDENTIAL_POLL_MS)) continue
      if (copy.kind !== 'replica' || !this.#liveGrants(copy).some((row) => row.id === id)) continue
      following.doubtedAtMs = core.clock.now()
      this.stir(copy.name)
    }
  }

  async #run(name: string, following: Following): Promise<void> {
    const { core, copies } = this.#spaces
    const heeding: Heeding = async (answer) => {
      let isSettled = false
      const settled = answer.finally(() => ((isSettled = true), this.bell.ring()))
      settled.catch(() => {})
      await this.bell.until(() => isSettled || following.isStirred, LONGEST_WAIT_MS)
      return isSettled ? settled : Promise.reject(STIRRED)
    }
    // The store is still telling its watchers of the commit that made the copy.
    await Promise.resolve()
    for (let failures = 0; !core.jobs.signal.aborted; ) {
      const copy = copies.get(name)
      if (copy === undefined) break
      following.isStirred = false
      let pauseMs = 0
      try {
        if (copy.kind === 'erasing') await erase(this.#spaces, copy)
        else if (copy.kind === 'incoming')
          pauseMs = await takeOver(this.#spaces, copy, following.puller, heeding)
        else pauseMs = await this.#follow(copy, following, heeding)
        failures = 0
        following.trouble = undefined
      } catch (error) {
        if (error === STIRRED) continue
        await this.#fail(copy, following, error)
        pauseMs = Math.min(retryPauseMs(core.random, ++failures), this.#leftMs(copy) ?? POLL_MS)
      }
      this.bell.ring()
      await this.bell.until(() => following.isStirred, pauseMs)
    }
    this.#running.delete(name)
    this.bell.ring()
  }

  #liveGrants(copy: Copy): GrantRow[] {
    const { core, copies } = this.#spaces
    return grantsOn(this.#spaces, copies.borrowedFor(copy), 'export').filter((row) =>
      allows(row, 'export', core.clock.now()),
    )
  }

  /** For how long this node may keep the replica, by the grants that it knows of. */
  #leftMs(copy: Copy): number | undefined {
    const now = this.#spaces.core.clock.now()
    const live = this.#liveGrants(copy)
    return live.length === 0
      ? undefined
      : Math.max(...live.map(({ grant }) => Date.parse(grant.expiresAt))) - now
  }

  /** One catching up, or one wait for news. Returns how long to pause. */
  async #follow(copy: Copy, following: Following, heeding: Heeding): Promise<number> {
    const spaces = this.#spaces
    const { core, copies, queue, peers } = spaces
    const source = copies.borrowedFor(copy)
    const ask: Ask = (body, shape) =>
      heeding(
        usingGrants(spaces, source, 'export', (row) => {
          peers.checkUnblocked(copy.owner)
          return callUnder(spaces, row, 'sync', body, shape)
        }),
      )
    if (this.#leftMs(copy) === undefined) await refresh(spaces, copy.owner).catch(() => {})
    const isByCredential = this.#liveGrants(copy).every(({ grant }) => grant.require?.some(isCredentialRule))
    const pollMs = isByCredential ? CREDENTIAL_POLL_MS : POLL_MS
    const waitMs = following.phase === 'current' ? Math.min(pollMs, this.#leftMs(copy) ?? 0) : undefined
    const startedMs = core.clock.monotonic()
    try {
      const hasNews = await following.puller.pull(copy, ask, { waitMs })
      if (copy.fault !== undefined && !hasNews) await this.#note(copy, undefined)
      if (following.isStirred) return 0
      Object.assign(following, { phase: 'current', syncedAtMs: core.clock.now() })
      // An early answer to a poll says that there is news. Twice with none in between, it was not true.
      const isEarly = waitMs !== undefined && !hasNews && core.clock.monotonic() - startedMs < IDLE_PAUSE_MS
      const pauseMs = isEarly && following.wasEarly ? IDLE_PAUSE_MS : 0
      following.wasEarly = isEarly
      return pauseMs
    } catch (error) {
      const isOver =
        error instanceof Refusal &&
        (isEnd(error.code) || error.code === 'credential_revoked' || this.#leftMs(copy) === undefined)
      if (!isOver) throw error
      // A new grant may have come while the last was being refused.
      if (isEnd(error.code) && this.#leftMs(copy) !== undefined) return 0
      const fault = { code: error.code, message: error.message }
      await queue.runAlone(spaceNamed(copy.name), async (turn) => {
        const current = await copies.read(turn.work, copy.name)
        if (current?.kind === 'replica') await beginErasing(spaces, turn, current, fault)
      })
      return 0
    }
  }

  async #fail(copy: Copy, following: Following, error: unknown): Promise<void> {
    const { log } = this.#spaces.core
    if (!(error instanceof Refusal))
      log.error('follow.failed', { reason: (error as Error).stack ?? messageOf(error) })
    const trouble =
      error instanceof Refusal ? error : new Refusal('internal', 'this node failed; its log says why')
    if (!trouble.retryable && copy.fault?.code !== trouble.code)
      await this.#note(copy, trouble).catch(() => {})
    following.trouble = trouble
    if (!following.isStirred) following.phase = 'failed'
  }

  /** What asking again will not mend is stored, so that it shows after a restart too. */
  #note({ name, owner }: Copy, trouble: Refusal | undefined): Promise<void> {
    const { core, copies } = this.#spaces
    return core.transact(async (work) => {
      const copy = await copies.read(work, name)
      if (copy === undefined || copy.kind === 'erasing') return
      copies.save(work, { ...copy, fault: trouble && { code: trouble.code, message: trouble.message } })
      if (trouble === undefined) return
      work.audit('copy.refused', { space: name, peer: owner, code: trouble.code, reason: trouble.message })
      work.event('copy.refused', { space: name, code: trouble.code })
      work.onEnd(
        (done) => done && core.log.warn('copy.refused', { space: name, peer: owner, code: trouble.code }),
      )
    })
  }
}
