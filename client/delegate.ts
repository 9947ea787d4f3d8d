import type { Calls, InputOf, OutputOf } from './calls.ts'
import type { TaskFileCalls } from './task-files.ts'

export type Task = OutputOf<'tasks.get'>

export interface DelegateOptions
  extends Pick<InputOf<'tasks.create'>, 'maxPrice' | 'deadline' | 'key' | 'require' | 'share'> {
  /** Returns as soon as the task is stored. */
  detach?: boolean | undefined
  /** Answers the worker's questions. Without it, a question ends the wait, and the task is `input_required`. */
  answer?: ((question: string) => unknown) | undefined
  /** Ends the wait. The task goes on. */
  signal?: AbortSignal | undefined
}

const WAIT = '30s'

export function hasEnded({ state }: Task): boolean {
  return !['queued', 'accepted', 'working', 'input_required'].includes(state)
}

export async function delegateWith(
  { tasks }: Calls & { files?: TaskFileCalls },
  request: { peer: string; capability: string; input: unknown },
  { detach, answer, signal, ...terms }: DelegateOptions = {},
): Promise<Task> {
  const wanted = { wait: detach ? undefined : WAIT, ...request, ...terms } as InputOf<'tasks.create'>
  let task = await tasks.create(wanted, { signal })
  while (!detach && !hasEnded(task)) {
    signal?.throwIfAborted()
    const { id, question } = task
    if (question !== undefined) {
      if (answer === undefined) break
      const given = (await answer(question)) as InputOf<'tasks.answer'>['answer']
      await tasks.answer({ id, answer: given }, { signal }).catch((error: { code?: string }) => {
        // The task may have ended, or been answered by another, while this one thought.
        if (error.code !== 'conflict') throw error
      })
    }
    task = await tasks.get({ id, wait: WAIT }, { signal })
  }
  return task
}
