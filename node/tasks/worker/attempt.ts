import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { FileInput } from '../../attachments/index.ts'
import type { Work } from '../../core/work.ts'
import { dropUnheld, MAX_TASK_FILES } from '../files.ts'
import { runCommand } from '../handlers/command.ts'
import { runFunction } from '../handlers/function.ts'
import type { Bytes, FunctionHandler, Outcome, Run } from '../handlers/handler.ts'
import { runWebhook } from '../handlers/webhook.ts'
import { isWrapped, type Offer } from '../offers.ts'
import { advance, readOpen, save, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { nextRetry } from './due.ts'
import { completion, type Ending, failure, finish, interrupt } from './finish.ts'
import { assignmentOf, type Leased } from './leases.ts'

function failureFor(error: unknown): Ending {
  // A quota that is full has room again only when other files go, which may take as long as they are kept.
  if (error instanceof Refusal && ['too_large', 'rate_limited'].includes(error.code))
    return failure('too_large', `at the worker, ${error.message}`)
  if (error instanceof Refusal && !error.retryable) return failure('invalid_output', error.message)
  return failure('handler_failed', "the handler could not be run; the worker's log says why")
}

/** One run of a handler by this process, from its stored lease to its stored outcome. */
export class Attempt {
  readonly #tasks: Tasks
  readonly #task: Leased
  readonly #offer: Offer
  readonly #token: string | undefined
  // Made only when a handler asks for it: most never do, and aborting one builds an exception.
  #stopper: AbortController | undefined
  #onStop: (() => void) | undefined
  #stopped = false
  #returned = false
  /** What this node stored for the attempt. Only a completion holds on to it. */
  readonly #uploads: FileInput[] = []

  constructor(tasks: Tasks, task: Leased, offer: Offer, token: string | undefined) {
    this.#tasks = tasks
    this.#task = task
    this.#offer = offer
    this.#token = token
  }

  /** Tells the handler that its lease is over, or that the node is stopping. */
  stop(): void {
    if (this.#returned || this.#stopped) return
    this.#stopped = true
    this.#stopper?.abort()
    this.#onStop?.()
  }

  async run(): Promise<void> {
    const { jobs, transact, log } = this.#tasks.core
    let outcome: Outcome | Ending
    try {
      outcome = await this.#callHandler()
      this.#returned = true
      // Checked and made text at once, since a function could go on changing what it returned.
      if (outcome.kind === 'output') {
        const product = { ...outcome, files: outcome.files ?? [...this.#uploads] }
        const ending = await jobs.persist(() => completion(this.#tasks, this.#task, product))
        if (ending.state === 'completed' && ending.spilled) this.#uploads.push(ending.spilled)
        outcome = ending
      }
    } catch (error) {
      if (!(error instanceof Refusal))
        log.error('handler.broken', { task: this.#task.id, reason: messageOf(error) })
      outcome = failureFor(error)
    }
    this.#returned = true
    await jobs.persist(() =>
      transact(async (work) => {
        const task = await readOpen<WorkerTask>(work, this.#task.id)
        if (task?.lease?.id === this.#task.lease.id) await this.#record(work, task as Leased, outcome)
        await dropUnheld(this.#tasks, work, this.#uploads)
      }),
    )
  }

  async #attach(name: string, bytes: Bytes, mediaType: string | undefined): Promise<void> {
    if (this.#uploads.length >= MAX_TASK_FILES)
      throw new Refusal(
        'too_large',
        `a task gives back at most ${MAX_TASK_FILES} files; pack more in an archive`,
      )
    const { account, inputs } = this.#task
    const { id } = await this.#tasks.attachments.receive(bytes, { account, replaces: inputs?.files })
    this.#uploads.push({ id, name, mediaType })
  }

  async #callHandler(): Promise<Outcome> {
    const { core, runner } = this.#tasks
    const { handler, name } = this.#offer
    const run: Run = {
      tasks: this.#tasks,
      assignment: await core.jobs.persist(() => assignmentOf(this.#tasks, this.#task)),
      token: this.#token ?? '',
      wantsJson: this.#task.outputSchemaDigest !== undefined,
      attach: (name, bytes, mediaType) => this.#attach(name, bytes, mediaType),
      signal: () => {
        this.#stopper ??= new AbortController()
        if (this.#stopped) this.#stopper.abort()
        return this.#stopper.signal
      },
    }
    if (this.#stopped) return { kind: 'not_started', reason: 'the node was stopping' }
    if (handler.type === 'exec') return runCommand(handler, run)
    if (handler.type === 'webhook') return runWebhook(handler, run)
    const work: FunctionHandler | undefined = isWrapped(handler)
      ? (input, task) => this.#tasks.bridging.runWrapped(handler, input, task)
      : runner.functions.get(name)
    if (work === undefined) return { kind: 'not_started', reason: 'its function is not registered' }
    // A function cannot be killed. One that ignores its signal is left behind, so that it holds up nothing.
    return new Promise((resolve, reject) => {
      this.#onStop = () => resolve({ kind: 'cut_off', reason: 'its node stopped' })
      runFunction(work, run).then(resolve, reject)
    })
  }

  async #record(work: Work, task: Leased, outcome: Outcome | Ending): Promise<void> {
    const tasks = this.#tasks
    if (!('kind' in outcome)) return finish(tasks, work, task, outcome)
    if (outcome.kind === 'failed')
      return finish(tasks, work, task, failure('handler_failed', outcome.message))
    if (outcome.kind === 'cut_off') return interrupt(tasks, work, task, outcome.reason)
    if (outcome.kind === 'handed_over') {
      task.lease.holder = 'agent'
      return save(work, task)
    }
    if (outcome.kind !== 'not_started') return
    // Nothing ran, so this is not an attempt, and trying again cannot run the handler twice.
    const waiting: WorkerTask = {
      ...task,
      attempt: task.attempt - 1,
      startedAt: task.attempt === 1 ? undefined : task.startedAt,
      lease: undefined,
      retry: nextRetry(tasks, task, work.now + (outcome.retryAfterMs ?? 0)),
    }
    advance(work, waiting, 'accepted', `waiting to start: ${outcome.reason}`)
    tasks.reporter.report(work, waiting)
  }
}
