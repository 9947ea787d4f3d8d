import type { Json, JsonObject } from '../../../did/json.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { isFinal, TASK_PROFILE } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { readJson } from '../../core/store/store.ts'
import { backoffMs } from '../../core/world.ts'
import { Alarms } from '../alarms.ts'
import { advance, partKey, type RequesterTask, readOpen, save } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { abandon, conclude, letterFor, untilSettled } from './letters.ts'
import { takeAnswer } from './status.ts'

// Polling only backs up the worker's pushes, except on a node that has no address to push to, and by a bridge.
const POLLS = { pushed: { firstMs: 3000, maxMs: 30_000 }, unpushed: { firstMs: 200, maxMs: 5000 } }

/** Follows each delegated task to its end: expires it while unsent, polls, and carries answers and cancels. */
export class Follower {
  readonly #tasks: Tasks
  readonly #alarms: Alarms
  /** How many polls in a row have brought nothing new. */
  readonly #quiet = new Map<string, number>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
    this.#alarms = new Alarms(tasks.core, (id) => this.#ring(id))
    for (const kind of ['get', 'cancel', 'answer'] as const) {
      tasks.core.outbox.addCourier(`task.${kind}`, {
        deliver: (letter) => this.#deliver(kind, letter),
        giveUp: (work, letter, reason) => abandon(tasks, work, letter, reason),
      })
    }
  }

  start(): void {
    const { open, mover, core } = this.#tasks
    open.onChange((task) => task.role === 'requester' && this.#review(task, 0))
    core.replicas.onChange(() => this.#takeUp())
    this.#takeUp()
    mover.start()
  }

  #takeUp(): void {
    const { open, peers } = this.#tasks
    for (const task of open.all()) {
      if (task.role !== 'requester') continue
      if (task.reach === undefined) {
        if (task.choice === undefined) peers.trust(task.address)
        for (const rule of task.require ?? []) peers.trust(rule)
      }
      this.#review(task, 0)
    }
  }

  stop(): void {
    this.#alarms.stop()
  }

  #review(task: RequesterTask, quiet: number): void {
    const { random, self, replicas } = this.#tasks.core
    if (!replicas.answersFor(task.replica)) return
    this.#quiet.delete(task.id)
    const hasHeardAll = isFinal(task.state) || task.moving === 'outputs'
    if (hasHeardAll || (task.state === 'queued' && task.sent)) return this.#alarms.clear(task.id)
    if (task.state === 'queued') return this.#alarms.set(task.id, this.#sendBy(task))
    const { firstMs, maxMs } = self.url === undefined || task.bridge ? POLLS.unpushed : POLLS.pushed
    this.#quiet.set(task.id, quiet)
    this.#alarms.after(task.id, backoffMs(random, quiet + 1, firstMs, maxMs))
  }

  #sendBy({ deadline, createdAt }: RequesterTask): number {
    return deadline ?? createdAt + this.#tasks.core.settings.tasks.deliverWithin
  }

  async #ring(id: string): Promise<void> {
    const { core, open } = this.#tasks
    const known = open.get(id) as RequesterTask | undefined
    if (known !== undefined && known.state !== 'queued') {
      // Its age counts from the deadline, so that a long task is asked after for as long as a result is kept.
      return core.outbox.postUnstored({
        ...letterFor(known, 'get'),
        createdAtMs: known.deadline ?? known.createdAt,
      })
    }
    await core.transact(async (work) => {
      const task = await readOpen<RequesterTask>(work, id)
      if (task === undefined || task.sent) return
      const trouble = core.outbox.trouble(id)
      const why = trouble?.message
      const limit = task.deadline === undefined ? 'within tasks.deliverWithin' : 'before its deadline'
      const message = `the task could not be delivered ${limit}${why === undefined ? '' : `: ${why}`}`
      const code = trouble?.code === 'status_unknown' ? trouble.code : 'expired'
      await conclude(this.#tasks, work, task, 'expired', { code, message })
    })
  }

  async #deliver(kind: 'get' | 'cancel' | 'answer', letter: Letter): Promise<void> {
    const { core, open } = this.#tasks
    const task = open.get(letter.stream) as RequesterTask | undefined
    if (task === undefined || task.moving === 'outputs')
      return core.transact((work) => core.outbox.settle(work, letter))
    const body: JsonObject = { task_id: task.id }
    if (kind === 'answer') Object.assign(body, await readJson(core.store, partKey(task.id, 'answer')))
    const id = `${task.id}/${letter.revision ?? 0}`
    const operation = kind === 'get' ? undefined : { id, createdAtMs: letter.createdAtMs }
    let result: Json
    try {
      result = await core.wire.call({
        to: task.peer,
        method: `anpnode.task.${kind}`,
        profile: TASK_PROFILE,
        body,
        operation,
      })
    } catch (error) {
      // An answer that can never be taken must not stand in the way of the task's polls.
      const isRefused =
        error instanceof WireRefusal && (error.recorded || ['too_large', 'too_deep'].includes(error.code))
      if (kind === 'answer' && isRefused) return this.#answerRefused(letter, error)
      throw untilSettled(error)
    }
    await takeAnswer(this.#tasks, letter, result)
    this.heardOf(task)
  }

  /** Plans the next poll, if the answer to a letter about the task as it was brought nothing new. */
  heardOf({ id, seq }: RequesterTask): void {
    const after = this.#tasks.open.get(id) as RequesterTask | undefined
    if (after?.seq === seq) this.#review(after, (this.#quiet.get(id) ?? 0) + 1)
  }

  /** The task goes on waiting, and the agent may answer again. */
  #answerRefused(letter: Letter, { message }: WireRefusal): Promise<void> {
    const { transact, outbox } = this.#tasks.core
    return transact(async (work) => {
      await outbox.settle(work, letter)
      const task = await readOpen<RequesterTask>(work, letter.stream)
      if (task === undefined) return
      task.answered = undefined
      advance(work, task, task.state, `the worker refused the answer: ${message}`)
      save(work, task)
    })
  }
}
