// The entry of the process that merges. Its channel is all that keeps it running, so it ends with its parent.
import { runInNewContext } from 'node:vm'
import { codeOf, messageOf, quote, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import type { Merged, MergeJob } from './job.ts'
import { merge } from './merge.ts'

export interface Request {
  job: MergeJob
  /** Whose the edits are. */
  actor: string | undefined
  jobMs: number
}

type Outcome = { merged: Merged } | { code: RefusalCode; message: string }
export type Reply = Outcome & { isSpent: boolean }

/** WebAssembly never gives memory back, so a process that has grown past this is not kept. */
const KEPT_BYTES = 192 * 1024 * 1024

// A panic and a failed allocation both end in a trap, but only a panic is reported here first.
let hasPanicked = false
console.error = () => {
  hasPanicked = true
}

function answer({ job, actor, jobMs }: Request): Reply {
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

const hasGrown = (): boolean => process.memoryUsage.rss() > KEPT_BYTES

function explain(error: unknown, jobMs: number): Refusal {
  if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT') {
    return new Refusal('too_large', `the document takes more than ${jobMs / 1000} s to merge`)
  }
  if (!hasPanicked && (error as Error | undefined)?.name === 'RuntimeError') {
    return new Refusal('too_large', 'the document needs more memory to merge than is allowed')
  }
  return new Refusal('invalid_input', `Automerge cannot use these bytes: ${quote(messageOf(error))}`)
}

process.on('message', (request: Request) => process.send?.(answer(request), undefined, undefined, () => {}))
