import type { Calls, InputOf, OutputOf } from './calls.ts'
import { ApiError } from './http.ts'
import {
  type FileSource,
  prepareFolder,
  type TaskFileCalls,
  type Uploads,
  withUploads,
} from './task-files.ts'

export type Task = OutputOf<'tasks.get'>

/** With `out`, a completed task has `saved`: the paths of its `outputFiles`. */
export type Delegated = Task & { saved?: string[] }

export interface DelegateOptions
  extends Pick<
    InputOf<'tasks.create'>,
    'maxPrice' | 'deadline' | 'key' | 'require' | 'share' | 'bridge' | 'traceparent' | 'tracestate'
  > {
  /** Paths that this process reads, or names with their bytes. */
  files?: readonly FileSource[] | undefined
  /** A folder for the task's `outputFiles`, which `files.save` writes once it has completed. */
  out?: string | undefined
  /** Told about once a second how far the attachments have come. */
  onTransfer?: ((transfer: NonNullable<Task['transfer']>) => void) | undefined
  /** Returns as soon as the task is stored. */
  detach?: boolean | undefined
  /** Answers the worker's questions. Without it, a question ends the wait, and the task is `input_required`. */
  answer?: ((question: string) => unknown) | undefined
  /** Ends the wait. The task goes on. */
  signal?: AbortSignal | undefined
}

export type HireOptions = Omit<DelegateOptions, 'bridge'> &
  Pick<InputOf<'tasks.hire'>, 'capability' | 'tags' | 'directories'>

const WAIT = '30s'

export function hasEnded({ state }: Task): boolean {
  return !['queued', 'accepted', 'working', 'input_required'].includes(state)
}

export async function delegateWith(
  { tasks, attachments, files }: Calls & { files: TaskFileCalls },
  request: ({ peer: string; capability: string } | { query: string }) & { input: unknown },
  { detach, answer, signal, files: sources, out, onTransfer, ...terms }: DelegateOptions = {},
): Promise<Delegated> {
  if (out !== undefined) {
    if (detach)
      throw new ApiError(
        'invalid_input',
        'out needs the task to be waited for',
        'Leave out detach, or call files.save later.',
      )
    await prepareFolder(out)
  }
  const wait = onTransfer === undefined ? WAIT : '1s'
  const wanted = { wait: detach ? undefined : wait, ...request, ...terms } as InputOf<'tasks.create'>
  const create = (uploads: Uploads | undefined): Promise<Task> =>
    tasks['peer' in request ? 'create' : 'hire']({ ...wanted, files: uploads }, { signal })
  let task = await withUploads({ attachments, files }, sources, create, { signal })
  while (!detach && !hasEnded(task)) {
    signal?.throwIfAborted()
    const { id, question, transfer } = task
    if (transfer !== undefined) onTransfer?.(transfer)
    if (question !== undefined) {
      if (answer === undefined) break
      const given = (await answer(question)) as InputOf<'tasks.answer'>['answer']
      await tasks.answer({ id, answer: given }, { signal }).catch((error: { code?: string }) => {
        // The task may have ended, or been answered by another, while this one thought.
        if (error.code !== 'conflict') throw error
      })
    }
    task = await tasks.get({ id, wait }, { signal })
  }
  if (out === undefined || task.state !== 'completed') return task
  return { ...task, saved: await files.save(task.id, task.outputFiles ?? [], out, { signal }) }
}
