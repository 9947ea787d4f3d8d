// The entry of the process that merges. Its channel is all that keeps it running, so it ends with its parent.
import { runInNewContext } from 'node:vm'
import { codeOf, messageOf, quote, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import type { Merged, MergeJob } from './job.ts'
import type { Limits } from './limits.ts'
import { merge } from './merge.ts'

export interface Request {
  job: MergeJob
  /** Whose the edits are. */
  actor: string | undefined
  limits: Limits
}

type Outcome = { merged: Merged } | { code: RefusalCode; message: string }
export type Reply = Outcome & { isSpent: boolean }

function answer({ job, actor, limits: { jobMs, keptMb } }: Request): Reply {
  const hasGrown = (): boolean => process.memoryUsage.rss() > keptMb * 2 ** 20
  try {
    // The limit is kept here, so that it holds even if the parent is killed meanwhile.
    const merged: Merged = runInNewContext('run()', { run: () => merge(job, actor) }, { timeout: jobMs })
    return { merged, isSpent: hasGrown() }
  } catch (error) {
    const { code, message } = error instanceof Refusal ? error : explain(error, jobMs)
    // After a failure inside Automerge, nothing says that its memory is still sound.
    return { code, message, isSpent: !(error instanceof Refusal) || hasGrown() }
  }
}

function explain(error: unknown, jobMs: number): Refusal {
  if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT') {
    return new Refusal('too_large', `the document takes more than ${jobMs / 1000} s to merge`)
  }
  // A failed allocation ends in a trap. A panic is thrown as an error of another name.
  if ((error as Error | undefined)?.name === 'RuntimeError') {
    return new Refusal('too_large', 'the document needs more memory to merge than is allowed')
  }
  return new Refusal('invalid_input', `Automerge cannot use these bytes: ${quote(messageOf(error))}`)
}

process.on('message', (request: Request) => process.send?.(answer(request), undefined, undefined, () => {}))
