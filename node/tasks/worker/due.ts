import type { Work } from '../../core/work.ts'
import { backoffMs } from '../../core/world.ts'
import { findSilentUrl } from '../handlers/probe.ts'
import { save, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { checkInput } from './arrivals.ts'
import { failure, finish, interrupt } from './finish.ts'

const FIRST_RETRY_MS = 500
const LONGEST_RETRY_MS = 30_000

/** What the runner knows of a task beyond its record. */
interface Situation {
  /** Its lease is the node's, but no attempt of this process has it: an earlier process died. */
  isOrphan: boolean
  isOffered: boolean
  /** The agent could not send heartbeats while the node was down, so after a start it gets a whole lease. */
  graceUntil: number
}

type Cause = 'orphan' | 'withdrawn' | 'deadline' | 'timeout' | 'lapse' | 'retry' | 'unsigned' | 'check'

function schedule(
  { state, lease, deadline, retry, unsigned, awaits }: WorkerTask,
  situation: Situation,
): [Cause, number][] {
  if (unsigned !== undefined) return [['unsigned', unsigned.retryAt]]
  const due: [Cause, number][] = [['deadline', deadline]]
  if (situation.isOrphan) due.push(['orphan', 0])
  if (state === 'accepted' && !situation.isOffered) due.push(['withdrawn', 0])
  if (state === 'accepted' && retry?.at) due.push(['retry', retry.at])
  if (awaits === 'check') due.push(['check', 0])
  // While a question is open, only the deadline runs.
  if (state === 'working' && lease !== undefined) {
    due.push(['timeout', lease.timeoutAt])
    if (lease.expiresAt !== undefined) due.push(['lapse', Math.max(lease.expiresAt, situation.graceUntil)])
  }
  return due
}

/** When the task next needs looking at. */
export function dueAt(task: WorkerTask, situation: Situation): number {
  return Math.min(...schedule(task, situation).map(([, at]) => at))
}

/** When to look again at a task whose handler could not be started once more. */
export function nextRetry({ core }: Tasks, { retry }: WorkerTask, nowMs: number): WorkerTask['retry'] {
  const count = (retry?.count ?? 0) + 1
  return { count, at: nowMs + backoffMs(core.random, count, FIRST_RETRY_MS, LONGEST_RETRY_MS) }
}

/** Does what has come due for an open task, if anything has. */
export async function handleDue(
  tasks: Tasks,
  work: Work,
  task: WorkerTask,
  situation: Situation,
): Promise<void> {
  const [cause] =
    schedule(task, situation)
      .filter(([, at]) => at <= work.now)
      .sort((a, b) => a[1] - b[1])[0] ?? []
  switch (cause) {
    case 'unsigned':
      return finish(tasks, work, task)
    case 'check':
      return checkInput(tasks, work, task)
    case 'orphan':
      return interrupt(tasks, work, task, 'its node stopped')
    case 'lapse':
      return interrupt(tasks, work, task, 'the agent sent no heartbeat')
    case 'timeout':
      return finish(tasks, work, task, failure('handler_failed', "the handler ran past the offer's timeout"))
    case 'withdrawn':
      return finish(tasks, work, task, failure('not_found', 'the offer was removed before the task began'))
    case 'deadline': {
      const error = { code: 'expired', message: 'the deadline passed before the task was done' }
      return finish(tasks, work, task, { state: 'expired', error })
    }
    case 'retry': {
      // An agent that is still down is only probed, so that the task does not flap between two states.
      const isReady =
        (await findSilentUrl(tasks.core, tasks.offers.get(task.capability)?.handler)) === undefined
      task.retry = isReady ? { count: task.retry?.count ?? 0, at: 0 } : nextRetry(tasks, task, work.now)
      return save(work, task)
    }
    default:
  }
}
