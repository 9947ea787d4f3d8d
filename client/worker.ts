// Serves a pull offer: claims its tasks, keeps their leases, and ends them.
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Calls, InputOf, OutputOf } from './calls.ts'
import { ApiError } from './http.ts'
import type { TaskFileCalls, Uploads } from './task-files.ts'

type Assignment = OutputOf<'work.claim'>['items'][number]
type Json = InputOf<'work.complete'>['output']
type Node = Pick<Calls, 'work'> & { files: TaskFileCalls }

/** Fails a task with a message for the requester. Any other error's text stays in the worker's log. */
export class TaskFailure extends Error {
  override name = 'TaskFailure'
}

export interface ClaimedTask
  extends Pick<Assignment, 'id' | 'caller' | 'attempt' | 'deadline' | 'traceparent' | 'tracestate'> {
  /** Spaces of the caller's, to read with `from` until the task ends. */
  grants: NonNullable<Assignment['grants']>
  files: (NonNullable<Assignment['files']>[number] & {
    stream(): AsyncGenerator<Uint8Array>
    bytes(): Promise<Buffer>
  })[]
  /** Aborts once the task has been canceled or has run out of time. */
  signal: AbortSignal
  /** Stores a file that goes back with the output. A string is written as UTF-8. */
  attach(
    name: string,
    bytes: string | Uint8Array | AsyncIterable<Uint8Array>,
    mediaType?: string,
  ): Promise<void>
  progress(message: string): Promise<void>
  /** Asks the requester, and resolves to its answer. */
  ask(question: string): Promise<unknown>
}

/** What it returns is the output, and `undefined` is `null`. */
export type Handler<Input> = (input: Input, task: ClaimedTask) => unknown

export interface ServeOptions {
  /** How many tasks run at once. By default one. */
  concurrency?: number | undefined
  /** Ends the claiming. Tasks that are running are finished first. */
  signal?: AbortSignal | undefined
  /** Told of a handler's errors, and when the node cannot be reached. By default they go to standard error. */
  onError?: ((error: unknown) => void) | undefined
}

const WAIT = '30s'
const RETRY_MS = 500
/** A heartbeat is also how a worker learns of a cancellation. */
const LONGEST_BEAT_MS = 2000

const codeOf = (error: unknown): string => (error instanceof ApiError ? error.code : '')
const isPassing = (error: unknown): boolean =>
  ['node_unreachable', 'unavailable', 'rate_limited'].includes(codeOf(error))

/** Work that is done must not be lost to a restart of the node. */
async function insist<T>(
  call: () => Promise<T>,
  signal: AbortSignal,
  onPause?: (error: unknown) => void,
): Promise<T> {
  for (let isFirst = true; ; isFirst = false) {
    try {
      return await call()
    } catch (error) {
      if (!isPassing(error)) throw error
      if (isFirst) onPause?.(error)
      await sleep(RETRY_MS, undefined, { signal })
    }
  }
}

/** Rejects once the lease is lost, or `signal` aborts. */
async function keepLease(
  { work }: Node,
  { lease, leaseExpiresAt }: Assignment,
  signal: AbortSignal,
): Promise<never> {
  const every = Math.max(50, Math.min(LONGEST_BEAT_MS, (Date.parse(leaseExpiresAt) - Date.now()) / 4))
  for (;;) {
    await sleep(every, undefined, { signal })
    await insist(() => work.heartbeat({ lease }, { signal }), signal)
  }
}

function taskOf(
  { work, files }: Node,
  assignment: Assignment,
  uploads: Uploads,
  signal: AbortSignal,
): ClaimedTask {
  const { id, lease, caller, attempt, deadline, grants = [], traceparent, tracestate } = assignment
  return {
    ...{ id, caller, attempt, deadline, grants, signal },
    ...(traceparent && { traceparent }),
    ...(tracestate && { tracestate }),
    files: (assignment.files ?? []).map((file) => {
      const stream = (): AsyncGenerator<Uint8Array> => files.read(id, file, { signal })
      return { ...file, stream, bytes: () => insist(() => buffer(stream()), signal) }
    }),
    async attach(name, given, mediaType) {
      const bytes = typeof given === 'string' ? Buffer.from(given) : given
      const upload = (): Promise<Uploads> => files.upload([{ name, bytes, mediaType }], { signal })
      // A stream cannot be read twice.
      uploads.push(...(await (bytes instanceof Uint8Array ? insist(upload, signal) : upload())))
    },
    async progress(message) {
      await insist(() => work.progress({ lease, message }, { signal }), signal)
    },
    async ask(question) {
      let { answer } = await insist(() => work.ask({ lease, question }, { signal }), signal)
      while (answer === undefined)
        ({ answer } = await insist(() => work.heartbeat({ lease, wait: WAIT }, { signal }), signal))
      return answer
    },
  }
}

async function run<Input>(
  node: Node,
  assignment: Assignment,
  handler: Handler<Input>,
  onError: (error: unknown) => void,
): Promise<void> {
  const [held, uploads, { lease }] = [new AbortController(), [] as Uploads, assignment]
  const { signal } = held
  const report = (error: unknown): void => {
    if (!signal.aborted && codeOf(error) !== 'lease_lost') onError(error)
  }
  keepLease(node, assignment, signal).catch((error: unknown) => {
    report(error)
    held.abort(error)
  })
  try {
    const output = ((await handler(assignment.input as Input, taskOf(node, assignment, uploads, signal))) ??
      null) as Json
    await insist(
      () => node.work.complete({ lease, output, files: uploads.length === 0 ? undefined : uploads }),
      signal,
    )
  } catch (error) {
    if (!(error instanceof TaskFailure)) report(error)
    const message = (error instanceof TaskFailure && error.message) || undefined
    await insist(() => node.work.fail({ lease, message }), signal).catch(report)
  } finally {
    held.abort()
  }
}

export async function serveWith<Input>(
  node: Node,
  capability: string,
  handler: Handler<Input>,
  { concurrency = 1, signal: given, onError = console.error }: ServeOptions = {},
): Promise<void> {
  if (!Number.isInteger(concurrency) || concurrency < 1)
    throw new ApiError('invalid_input', 'concurrency must be a whole number, 1 or more')
  const signal = given ?? new AbortController().signal
  const running = new Set<Promise<void>>()
  try {
    while (!signal.aborted) {
      const wanted = {
        capabilities: [capability],
        limit: Math.min(concurrency - running.size, 100),
        wait: WAIT,
      }
      for (const assignment of (await insist(() => node.work.claim(wanted, { signal }), signal, onError))
        .items) {
        const one = run(node, assignment, handler, onError).finally(() => running.delete(one))
        running.add(one)
      }
      if (running.size >= concurrency) await Promise.race(running)
    }
  } catch (error) {
    if (!signal.aborted) throw error
  } finally {
    await Promise.all(running)
  }
}
