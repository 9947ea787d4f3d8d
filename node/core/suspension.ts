import { Table } from './store/table.ts'
import type { Work } from './work.ts'

const NAME = 'restore'

/** After a restore that could not learn what was revoked since its backup, grants and status lists wait for an operator. */
export class Suspension {
  readonly table = new Table<{ backupAt: string }>('suspension/')

  get isOn(): boolean {
    return this.table.some(() => true)
  }

  /** When the backup was made. */
  get since(): string | undefined {
    return this.table.get(NAME)?.backupAt
  }

  begin(work: Work, backupAt: string): void {
    work.put(this.table.keyOf(NAME), { backupAt })
  }

  end(work: Work): void {
    work.delete(this.table.keyOf(NAME))
  }
}
