import { logPrefix, pages } from '../core/store/store.ts'
import type { Messages } from './messages.ts'
import { erase, isPending, type Listed, LOG, type MessageRecord, messageKey, tell } from './record.ts'

const PRUNED_AT_ONCE = 50

/** Removes the messages that were stored before `cutoffMs`. */
export async function prune(messages: Messages, cutoffMs: number): Promise<void> {
  const { store, transact, jobs } = messages.core
  for await (const page of pages(store, { prefix: logPrefix(LOG) })) {
    const entries = page.map(([key, text]) => ({ key, ...(JSON.parse(text) as Listed) }))
    const kept = entries.findIndex(({ createdAtMs }) => createdAtMs >= cutoffMs)
    const old = kept < 0 ? entries : entries.slice(0, kept)
    // A work holds all that it has read, and each message may be as large as an envelope.
    for (let at = 0; at < old.length; at += PRUNED_AT_ONCE) {
      if (jobs.signal.aborted) return
      await transact(async (work) => {
        for (const { key, id } of old.slice(at, at + PRUNED_AT_ONCE)) {
          const message = await work.get<MessageRecord>(messageKey(id))
          work.delete(key)
          if (message === undefined) continue
          await erase(messages, work, message)
          // The outbox gives up earlier, but only when it next tries, and nothing may be dropped unannounced.
          if (isPending(message))
            tell(work, { ...message, state: 'failed', error: { code: 'gone', message: '' } })
        }
      })
    }
    if (kept >= 0) return
  }
}
