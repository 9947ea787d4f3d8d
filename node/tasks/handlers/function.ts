import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { StoredFile } from '../../attachments/index.ts'
import { untilAborted } from '../files.ts'
import { readBytes } from '../payload.ts'
import { shorten } from '../record.ts'
import { ask, awaitAnswer, noteProgress } from '../worker/leases.ts'
import {
  CutOff,
  type FunctionHandler,
  type InputFile,
  type Outcome,
  type Run,
  type TaskContext,
  TaskFailure,
} from './handler.ts'

const WAIT_MS = 3_600_000
const MAX_LOGGED_LENGTH = 2000

const SIGNAL_OF = Symbol('signal')
// One getter for all tasks. V8 puts a new one straight into the old heap, where it would keep its whole task.
const SIGNAL = {
  enumerable: true,
  configurable: true,
  get(this: { [SIGNAL_OF]: Run['signal'] }): AbortSignal {
    return this[SIGNAL_OF]()
  },
}

export async function runFunction(handler: FunctionHandler, run: Run): Promise<Outcome> {
  const { tasks, assignment } = run
  const {
    id,
    caller,
    attempt,
    deadline,
    lease,
    input,
    files = [],
    grants = [],
    traceparent,
    tracestate,
  } = assignment
  let attached: Promise<void> = Promise.resolve()
  const members: Omit<TaskContext, 'signal'> & { [SIGNAL_OF]: Run['signal'] } = {
    id,
    caller,
    attempt,
    deadline,
    grants,
    traceparent,
    tracestate,
    [SIGNAL_OF]: run.signal,
    files: files.map((file) => inputFile(run, file)),
    attach(name, bytes, mediaType) {
      const chunks = typeof bytes === 'string' || bytes instanceof Uint8Array ? [Buffer.from(bytes)] : bytes
      attached = attached.then(() => run.attach(name, untilAborted(chunks, run.signal()), mediaType))
      // One that is not awaited still counts: its failure is the task's, and must not end the process.
      attached.catch(noop)
      return attached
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
  const context = Object.defineProperty(members, 'signal', SIGNAL) as typeof members & TaskContext
  try {
    const value = (await handler(input, context)) ?? null
    await attached
    return { kind: 'output', value }
  } catch (error) {
    const fault: unknown = await attached.catch((cause: unknown) => cause)
    if (fault instanceof Refusal && fault === error) throw fault
    if (error instanceof CutOff) {
      const { mayHaveRun, message: reason, retryAfterMs } = error
      return mayHaveRun ? { kind: 'cut_off', reason } : { kind: 'not_started', reason, retryAfterMs }
    }
    if (error instanceof TaskFailure) return { kind: 'failed', message: error.message }
    tasks.core.log.warn('handler.threw', { task: id, reason: shorten(messageOf(error), MAX_LOGGED_LENGTH) })
    return { kind: 'failed', message: "the handler threw an error; the worker's log has it" }
  }
}

function inputFile({ tasks }: Run, file: StoredFile): InputFile {
  async function* stream(): AsyncGenerator<Uint8Array> {
    yield* (await tasks.attachments.read(file)).chunks
  }
  return { ...file, stream, bytes: () => readBytes(tasks, file) }
}

function noop(): void {}
