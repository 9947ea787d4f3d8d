import { messageOf } from '../../../did/refusal.ts'
import { shorten } from '../record.ts'
import { ask, awaitAnswer, noteProgress } from '../worker/leases.ts'
import { type FunctionHandler, type Outcome, type Run, type TaskContext, TaskFailure } from './handler.ts'

const WAIT_MS = 3_600_000
const MAX_LOGGED_LENGTH = 2000

export async function runFunction(handler: FunctionHandler, run: Run): Promise<Outcome> {
  const { tasks, assignment } = run
  const { id, caller, attempt, deadline, lease, input, grants = [] } = assignment
  const context: TaskContext = {
    id,
    caller,
    attempt,
    deadline,
    grants,
    get signal() {
      return run.signal()
    },
    // Progress is often not awaited, and losing it, as after a cancel, is no reason to end the process.
    progress: (message) => noteProgress(tasks, lease, message).then(noop, noop),
    async ask(question) {
      await tasks.core.jobs.persist(() => ask(tasks, lease, question))
      for (;;) {
        const { answer } = await awaitAnswer(tasks, lease, WAIT_MS, run.signal())
        if (answer !== undefined) return answer
        run.signal().throwIfAborted()
      }
    },
  }
  try {
    return { kind: 'output', value: (await handler(input, context)) ?? null }
  } catch (error) {
    if (error instanceof TaskFailure) return { kind: 'failed', message: error.message }
    tasks.core.log.warn('handler.threw', { task: id, reason: shorten(messageOf(error), MAX_LOGGED_LENGTH) })
    return { kind: 'failed', message: "the handler threw an error; the worker's log has it" }
  }
}

function noop(): void {}
