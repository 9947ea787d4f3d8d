import { pages, sortable } from '../core/store/store.ts'
import type { Files } from './files.ts'
import { stoodStill } from './persist.ts'
import { DUE_PREFIX } from './rows.ts'

/** Gives up uploads that nothing has claimed, and peers' files of which nothing more has come. */
export async function sweep(files: Files, nowMs: number): Promise<void> {
  const { core, book, shelf } = files
  const { wait } = core.settings.attachments
  for await (const page of pages(core.store, { prefix: DUE_PREFIX, before: DUE_PREFIX + sortable(nowMs) })) {
    for (const [key] of page) {
      if (core.jobs.signal.aborted) return
      const id = key.slice(key.lastIndexOf('/') + 1)
      const seen = await shelf.arrivedOf(id)
      await core.transact(async (work) => {
        const row = await book.find(id, work)
        if (row?.dueAt === undefined || row.dueAt > nowMs) return
        if (row.state === 'here') await book.release(work, id)
        else if (seen > (row.seen ?? 0)) book.put(work, id, { ...row, seen }, nowMs + (row.waitMs ?? wait))
        else await book.settle(work, id, { code: 'expired', message: stoodStill(files, row.waitMs) })
      })
    }
  }
}
