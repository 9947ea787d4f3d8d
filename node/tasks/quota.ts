import { formatSize } from '../../config/units.ts'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { STRANGERS } from '../attachments/index.ts'
import { memoize } from '../core/memo.ts'
import type { Work } from '../core/work.ts'
import type { TaskRecord } from './record.ts'
import type { Tasks } from './tasks.ts'

/** About what a task's record, proof, receipt, events and audit entries take. */
export const TASK_OVERHEAD_BYTES = 5000

const TOTAL = 'task-usage/all'
const hashAccount = memoize(hashText)
const usageKey = (role: string, account: string): string => `task-usage/${role}/${hashAccount(account)}`

/** Refuses a new task for which there is no room. The same request may pass later. */
export async function checkRoom(
  { core, open }: Tasks,
  role: TaskRecord['role'],
  account: string,
): Promise<void> {
  const { store, settings, intake } = core
  intake.check()
  const isStranger = account === STRANGERS
  const uses = [
    ['openTasks', open.size],
    [isStranger ? 'strangerOpenTasks' : 'peerOpenTasks', open.count(role, account)],
    ['stored', Number((await store.get(TOTAL)) ?? 0)],
    [isStranger ? 'strangerStored' : 'peerStored', Number((await store.get(usageKey(role, account))) ?? 0)],
  ] as const
  for (const [name, used] of uses) {
    const limit = settings.limits[name]
    if (used < limit) continue
    const isCount = name.endsWith('Tasks')
    const what = isCount ? `${limit} unfinished tasks` : `${formatSize(limit)} of tasks`
    throw new Refusal('rate_limited', `the node already holds ${what} (limits.${name})`, {
      hint: 'Wait for tasks to finish or be pruned, or raise the limit.',
      retryAfterMs: isCount ? 1000 : 30_000,
      // Too many open tasks is a matter of pace.
      waitsAlone: !isCount,
    })
  }
}

/** Counts stored bytes against the task's account. A negative amount gives them back. */
export function charge(work: Work, task: TaskRecord, bytes: number): void {
  if (bytes === 0) return
  task.bytes += bytes
  work.add(TOTAL, bytes)
  work.add(usageKey(task.role, task.account), bytes)
}
