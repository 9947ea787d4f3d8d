import { Refusal } from '../../../did/refusal.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { sleep } from '../../core/world.ts'
import { allOf } from '../files.ts'
import { checkPeerValue } from '../payload.ts'
import { type RequesterTask, readOpen, save, type TaskRecord } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { askToCancel, conclude } from './letters.ts'

type Leg = NonNullable<RequesterTask['moving']>

const PAUSE_AFTER_FAULT_MS = 5000

/** What should be crossing now. A worker has room for the inputs only once it has accepted their task. */
function legOf({ moving, state, cancelRequested }: RequesterTask): Leg | undefined {
  return moving === 'inputs' && (state === 'queued' || cancelRequested) ? undefined : moving
}

/**
 * Pushes each task's inputs and fetches its outputs, so that a requester need not be reachable. It follows the
 * store, so a restart takes up every transfer again, and whatever ends a task stops its transfer.
 */
export class Mover {
  readonly #tasks: Tasks
  readonly #running = new Map<string, { leg: Leg; stopper: AbortController }>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
    tasks.core.outbox.addCourier('task.release', { deliver: (letter) => this.#release(letter) })
  }

  start(): void {
    const { open, core } = this.#tasks
    const review = (task: TaskRecord): void => {
      if (task.role === 'requester' && core.replicas.answersFor(task.replica)) this.#review(task)
    }
    open.onChange(review)
    core.replicas.onChange(() => open.all().forEach(review))
    open.all().forEach(review)
  }

  #review(task: RequesterTask): void {
    const { jobs, clock } = this.#tasks.core
    const leg = legOf(task)
    const running = this.#running.get(task.id)
    if (running?.leg === leg) return
    running?.stopper.abort()
    this.#running.delete(task.id)
    if (leg === undefined) return
    const stopper = new AbortController()
    const { signal } = stopper
    this.#running.set(task.id, { leg, stopper })
    const attempt = async (): Promise<void> => {
      try {
        await this.#move(task, leg, signal)
      } catch (error) {
        if (signal.aborted || jobs.signal.aborted) return
        // The fault is this node's own, such as its disk's, and nothing else would take the task up again.
        jobs.run('task files', () => sleep(clock, PAUSE_AFTER_FAULT_MS, jobs.signal).then(attempt))
        throw error
      }
    }
    jobs.run('task files', attempt)
  }

  async #move(known: RequesterTask, leg: Leg, signal: AbortSignal): Promise<void> {
    const { attachments, core } = this.#tasks
    if (signal.aborted || core.jobs.signal.aborted) return
    let fault: Refusal | undefined
    try {
      if (leg === 'outputs') await this.#fetch(known, signal)
      else await attachments.push(allOf(known.inputs), { peer: known.peer, messageId: known.id }, signal)
    } catch (error) {
      if (!(error instanceof Refusal) || error.retryable || error.code === 'interrupted') throw error
      fault = error
    }
    await core.transact(async (work) => {
      const task = await readOpen<RequesterTask>(work, known.id)
      if (task !== undefined && legOf(task) === leg) await this.#record(work, task, fault)
    })
  }

  async #fetch(task: RequesterTask, signal: AbortSignal): Promise<void> {
    const { outputs, outputSchemaDigest } = task
    await this.#tasks.attachments.fetch(allOf(outputs), signal)
    if (outputs?.value) await checkPeerValue(this.#tasks, task, 'output', outputs.value, outputSchemaDigest)
  }

  async #record(work: Work, task: RequesterTask, fault: Refusal | undefined): Promise<void> {
    if (task.moving === 'outputs') {
      if (fault === undefined) return conclude(this.#tasks, work, task, 'completed')
      const message = `the worker completed the task, but its result cannot be used: ${fault.message}`
      return conclude(this.#tasks, work, task, 'failed', { code: fault.code, message, hint: fault.hint })
    }
    task.moving = undefined
    if (fault === undefined) return save(work, task)
    // The worker would otherwise wait for the files until the deadline. If it has ended the task, its word stands.
    task.gaveUp = `its files could not be sent: ${fault.message}`
    work.audit('task.cancel_asked', { task: task.id, peer: task.peer, code: fault.code })
    askToCancel(this.#tasks, work, task, task.gaveUp)
  }

  async #release(letter: Letter): Promise<void> {
    const { wire, transact, outbox } = this.#tasks.core
    const { peer: to, stream: id, createdAtMs } = letter
    await wire.call({
      to,
      method: 'anpnode.task.release',
      profile: TASK_PROFILE,
      body: { task_id: id },
      operation: { id, createdAtMs },
    })
    await transact((work) => outbox.settle(work, letter))
  }
}
