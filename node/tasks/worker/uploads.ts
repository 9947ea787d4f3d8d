import type { Attempts } from '../../attachments/index.ts'
import { save } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { readLeased, taskIdOf } from './leases.ts'

/** Any before these are erased after a day, like other uploads. */
const MAX_REMEMBERED = 1024

export function attemptsOf({ open }: Tasks): Attempts {
  return {
    inputsOf: (lease) => open.get(taskIdOf(lease))?.inputs?.files,
    async adopt(work, lease, id) {
      const task = await readLeased(work, lease)
      task.lease.uploads = [...(task.lease.uploads ?? []), id].slice(-MAX_REMEMBERED)
      save(work, task)
    },
  }
}
