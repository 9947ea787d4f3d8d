import { hashText } from '../../../did/digest.ts'
import { isFinal } from '../../../protocol/task.ts'
import { BusyMap } from '../../core/busy-map.ts'
import type { Work } from '../../core/work.ts'
import { randomHex, sleep } from '../../core/world.ts'
import { Alarms } from '../alarms.ts'
import type { FunctionHandler } from '../handlers/handler.ts'
import type { Offer } from '../offers.ts'
import { maxValueBytes } from '../payload.ts'
import { advance, readOpen, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { Attempt } from './attempt.ts'
import { dueAt, handleDue } from './due.ts'
import { attemptToken, type Leased, leaseId } from './leases.ts'
import { Slots } from './slots.ts'

const DRAIN_POLL_MS = 20
const STORE_FAULT_PAUSE_MS = 500

/** Decides which accepted task runs when. It follows the store, so a restart only replays the open tasks. */
export class Runner {
  /** The handlers of function offers. Until one is given again after a restart, its tasks wait. */
  readonly functions = new Map<string, FunctionHandler>()
  readonly #tasks: Tasks
  readonly #slots = new Slots()
  /** The attempts of this process, by lease. A claimed task is here only while its lease is being stored. */
  readonly #attempts = new BusyMap<Attempt | undefined>()
  readonly #alarms: Alarms
  #news = new AbortController()
  #startedAt: number | undefined

  constructor(tasks: Tasks) {
    this.#tasks = tasks
    this.#alarms = new Alarms(tasks.core, (id) => this.#ring(id))
  }

  start(): void {
    const { open, offers, core } = this.#tasks
    const reviewAll = (): void => {
      for (const task of open.all()) if (task.role === 'worker') this.#review(task, undefined)
    }
    this.#startedAt = core.clock.now()
    open.onChange(
      (task, previous) => task.role === 'worker' && this.#review(task, previous as WorkerTask | undefined),
    )
    offers.table.onChange(reviewAll)
    core.replicas.onChange(reviewAll)
    reviewAll()
  }

  /** Lets running handlers finish for a time, then cuts them off. Intake must have stopped. */
  async drain(forMs: number): Promise<void> {
    const { clock } = this.#tasks.core
    this.#announce()
    const until = clock.monotonic() + forMs
    while (this.#attempts.size > 0 && clock.monotonic() < until) await sleep(clock, DRAIN_POLL_MS)
    for (const attempt of this.#attempts.values()) attempt?.stop()
    this.#alarms.stop()
  }

  /** Starts a task in the very commit that accepts it, if nothing stands before it. */
  beginIfFree(work: Work, task: WorkerTask, offer: Offer): void {
    const isFree = this.#slots.hasRoom(offer) && this.#slots.waiting(offer.name).size === 0
    if (isFree && this.#canRun(offer)) this.#begin(work, task, offer, this.#reserve(task.id, offer))
  }

  /** Leases up to `limit` waiting tasks to the agent, waiting up to `waitMs` for the first. */
  async claim(
    by: string,
    names: string[],
    limit: number,
    waitMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Leased[]> {
    const { core, offers, open } = this.#tasks
    const until = core.clock.monotonic() + waitMs
    while (!signal?.aborted && !core.intake.draining) {
      const news = this.#news.signal
      const starts: Promise<Leased | undefined>[] = []
      // One answer holds all their inputs.
      let room = maxValueBytes(core.settings.limits)
      while (starts.length < limit && room > 0) {
        const offer = this.#longestWaiting(names.flatMap((name) => offers.get(name) ?? []))
        if (offer === undefined) break
        const id = this.#slots.next(offer) as string
        room -= open.get(id)?.inputs?.value?.size ?? 0
        starts.push(this.#start(id, offer, by))
      }
      const claimed = (await Promise.all(starts)).filter((task) => task !== undefined)
      const leftMs = until - core.clock.monotonic()
      if (claimed.length > 0 || leftMs <= 0) return claimed
      // Waking every claim is harmless, and rare.
      const wake = (): void => this.#announce()
      signal?.addEventListener('abort', wake)
      if (!signal?.aborted) await sleep(core.clock, leftMs, news)
      signal?.removeEventListener('abort', wake)
    }
    return []
  }

  /** Starts what can be started of one offer. */
  pump(name: string): void {
    const { offers, core } = this.#tasks
    const offer = offers.get(name)
    if (offer?.handler.type === 'pull' && this.#slots.waiting(name).size > 0) this.#announce()
    if (offer === undefined || !this.#canRun(offer)) return
    for (let id = this.#slots.next(offer); id !== undefined; id = this.#slots.next(offer)) {
      const started = this.#start(id, offer)
      core.jobs.run('start task', () => started)
    }
  }

  #longestWaiting(offers: Offer[]): Offer | undefined {
    const since = ({ name }: Offer): number => {
      const [id = ''] = this.#slots.waiting(name)
      return this.#tasks.open.get(id)?.createdAt ?? Number.POSITIVE_INFINITY
    }
    return offers
      .filter(
        (offer) =>
          offer.handler.type === 'pull' && this.#slots.hasRoom(offer) && Number.isFinite(since(offer)),
      )
      .sort((a, b) => since(a) - since(b))[0]
  }

  #announce(): void {
    this.#news.abort()
    this.#news = new AbortController()
  }

  #canRun({ name, handler: { type } }: Offer): boolean {
    const ready = this.#startedAt !== undefined && !this.#tasks.core.intake.draining
    return ready && type !== 'pull' && (type !== 'function' || this.functions.has(name))
  }

  // The place is taken before anything is awaited, or two tasks could both find it free.
  #reserve(id: string, offer: Offer): string {
    const lease = leaseId(id, randomHex(this.#tasks.core.random, 12))
    this.#slots.taken(offer.name).add(lease)
    this.#attempts.set(lease, undefined)
    return lease
  }

  /** Whether the stored task is under this lease. */
  #isHeld(id: string, lease: string): boolean {
    return (this.#tasks.open.get(id) as WorkerTask | undefined)?.lease?.id === lease
  }

  #release(id: string, capability: string, lease: string): void {
    if (!this.#isHeld(id, lease) && !this.#attempts.has(lease) && this.#slots.taken(capability).delete(lease))
      this.pump(capability)
  }

  async #start(id: string, offer: Offer, claimedBy?: string): Promise<Leased | undefined> {
    const { core, reporter } = this.#tasks
    let reserved: string | undefined = this.#reserve(id, offer)
    try {
      return await core.transact(async (work) => {
        const task = await readOpen<WorkerTask>(work, id)
        // After a conflict the place has been given up, and the task is reviewed afresh below.
        if (
          reserved === undefined ||
          task?.state !== 'accepted' ||
          task.unsigned ||
          task.deadline <= work.now
        )
          return undefined
        task.claimedBy = claimedBy
        this.#begin(work, task, offer, reserved)
        reserved = undefined
        reporter.report(work, task)
        return task as Leased
      })
    } catch (error) {
      await sleep(core.clock, STORE_FAULT_PAUSE_MS, core.jobs.signal)
      throw error
    } finally {
      if (reserved !== undefined) this.#end(id, offer.name, reserved)
      this.#reviewById(id)
    }
  }

  /** The handler starts only once its lease is on disk: that is what makes it at most once. */
  #begin(work: Work, task: WorkerTask, offer: Offer, lease: string): void {
    const { core } = this.#tasks
    const { type } = offer.handler
    const token =
      type === 'exec' || type === 'webhook' ? attemptToken(task.id, randomHex(core.random, 24)) : undefined
    task.attempt++
    task.startedAt ??= work.now
    task.lease = {
      id: lease,
      holder: type === 'pull' ? 'agent' : 'node',
      replica: core.replicas.id,
      timeoutAt: work.now + offer.timeoutMs,
      expiresAt: type === 'pull' ? work.now + core.settings.tasks.lease : undefined,
    }
    task.token = token === undefined ? undefined : { lease, hash: hashText(token) }
    advance(work, task, 'working')
    work.onEnd((committed) => {
      const end = (): void => this.#end(task.id, offer.name, lease)
      if (!committed || !this.#isHeld(task.id, lease) || type === 'pull' || core.jobs.signal.aborted)
        return end()
      const attempt = new Attempt(this.#tasks, task as Leased, offer, token)
      this.#attempts.set(lease, attempt)
      core.jobs.run('attempt', () => attempt.run().finally(end))
    })
  }

  #end(id: string, capability: string, lease: string): void {
    this.#attempts.delete(lease)
    this.#release(id, capability, lease)
    // If the attempt could not record how it ended, its lease is now an orphan.
    if (this.#isHeld(id, lease)) this.#reviewById(id)
  }

  #reviewById(id: string): void {
    const task = this.#tasks.open.get(id)
    if (task?.role === 'worker') this.#review(task, undefined)
  }

  #review(task: WorkerTask, previous: WorkerTask | undefined): void {
    const { id, capability, lease } = task
    const now = this.#tasks.core.clock.now()
    const waiting = this.#slots.waiting(capability)
    const isHeldBack = task.retry?.at || task.unsigned || task.awaits
    if (task.state === 'accepted' && !isHeldBack && task.deadline > now) waiting.add(id)
    else waiting.delete(id)
    // Each replica has places of its own, and the keeper sees to the tasks that are at none.
    const isOurs = this.#answersFor(task)
    if (lease !== undefined && isOurs) this.#slots.taken(capability).add(lease.id)
    if (previous?.lease !== undefined && previous.lease.id !== lease?.id) {
      this.#attempts.get(previous.lease.id)?.stop()
      this.#release(id, capability, previous.lease.id)
    }
    if (isFinal(task.state) || !isOurs) this.#alarms.clear(id)
    else this.#alarms.set(id, dueAt(task, this.#situation(task)))
    if (task.state === 'accepted') this.pump(capability)
  }

  #answersFor({ lease }: WorkerTask): boolean {
    return this.#tasks.core.replicas.answersFor(lease?.replica)
  }

  #situation({ lease, capability }: WorkerTask): Parameters<typeof dueAt>[1] {
    const { offers, core } = this.#tasks
    return {
      isOrphan: lease?.holder === 'node' && !this.#attempts.has(lease.id),
      isOffered: offers.get(capability) !== undefined,
      graceUntil: (this.#startedAt ?? 0) + core.settings.tasks.lease,
    }
  }

  async #ring(id: string): Promise<void> {
    await this.#tasks.core.transact(async (work) => {
      const task = await readOpen<WorkerTask>(work, id)
      if (task !== undefined && this.#answersFor(task))
        await handleDue(this.#tasks, work, task, this.#situation(task))
    })
    this.#reviewById(id)
  }
}
