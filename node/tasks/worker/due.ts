import type { Work } from '../../core/work.ts'
import type { WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { failure, finish, interrupt } from './finish.ts'

/** What the runner knows of a task beyond its record. */
interface Situation {
  /** Its lease is the node's, but no attempt of this process has it: an earlier process died. */
  isOrphan: boolean
  isOffered: boolean
  /** The agent could not send heartbeats while the node was down, so after a start it gets a whole lease. */
  graceUntil: number
}

type Cause = 'orphan' | 'withdrawn' | 'deadline' | 'timeout' | 'lapse' | 'retry'

function schedule({ state, lease, deadline, retry }: WorkerTask, situation: Situation): [Cause, number][] {
  const due: [Cause, number][] = [['deadline', deadline]]
  if (situation.isOrphan) due.push(['orphan', 0])
  if (state === 'accepted' && !situation.isOffered) due.push(['withdrawn', 0])
  if (state === 'accepted' && retry !== undefined) due.push(['retry', retry.at])
  // While a question is open, only the deadline runs.
  if (state === 'working' && lease !== undefined) {
    due.push(['timeout', lease.timeoutAt])
    if (lease.expiresAt !== undefined) due.push(['lapse', Math.max(lease.expiresAt, situation.graceUntil)])
  }
  return due
}

/** When the task next needs looking at. */
export function dueAt(task: WorkerTask, situation: Situation, nowMs: number): number {
  const pending = schedule(task, situation).filter(([cause, at]) => cause !== 'retry' || at > nowMs)
  return Math.min(...pending.map(([, at]) => at))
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
      .filter(([what, at]) => what !== 'retry' && at <= work.now)
      .sort((a, b) => a[1] - b[1])[0] ?? []
  switch (cause) {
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
    default:
  }
}
