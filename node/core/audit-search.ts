import { z } from 'zod'
import { readStored } from './audit.ts'
import { type Entry, logHeadKey, logKey, logPrefix, pages, type Reader, seqOf } from './store/store.ts'

export const AuditEntry = z.looseObject({ seq: z.number(), at: z.string(), type: z.string() })
export type AuditEntry = z.output<typeof AuditEntry>

export interface AuditSearch {
  limit: number
  reverse: boolean
  /** The number of the entry after which to go on. */
  cursor?: number | undefined
  /** It ends at the first entry that is later. */
  untilMs?: number | undefined
  /** Is given the stored text, so that most entries need not be parsed. */
  mayMatch?: ((text: string) => boolean) | undefined
  matches?: ((entry: AuditEntry) => boolean) | undefined
}

// A page ends early rather than look through more than this for a rare match.
const MAX_SCANNED = 50_000

/** A damaged entry is shown as it is, since the log is most wanted when something has happened to it. */
function readEntry([key, text]: Entry): AuditEntry {
  const seq = seqOf(key)
  const { seq: _stored, at, type, ...facts } = readStored(text)
  if (typeof at === 'string' && typeof type === 'string') return { seq, at, type, ...facts }
  return { seq, at: '', type: 'unreadable', text }
}

export async function searchAudit(
  store: Reader,
  { limit, reverse, cursor, untilMs = Number.POSITIVE_INFINITY, mayMatch, matches }: AuditSearch,
): Promise<{ items: AuditEntry[]; next?: string }> {
  const bound = cursor === undefined ? {} : { [reverse ? 'before' : 'after']: logKey('audit', cursor) }
  const items: AuditEntry[] = []
  let [scanned, last] = [0, '']
  for await (const page of pages(store, { prefix: logPrefix('audit'), reverse, ...bound })) {
    if (Date.parse(readEntry(page[0] as Entry).at) > untilMs) break
    for (const stored of page) {
      if (items.length >= limit || scanned++ >= MAX_SCANNED) return { items, next: String(seqOf(last)) }
      last = stored[0]
      if (mayMatch?.(stored[1]) === false) continue
      const entry = readEntry(stored)
      if (matches?.(entry) !== false) items.push(entry)
    }
  }
  return { items }
}

/** The number of the last entry before a time. Entries are in the order of their times, as far as the clock was. */
export async function auditSeqBefore(store: Reader, ms: number): Promise<number> {
  let [low, high] = [0, Number((await store.get(logHeadKey('audit'))) ?? 0)]
  while (low < high) {
    const middle = Math.ceil((low + high) / 2)
    const key = logKey('audit', middle)
    if (Date.parse(readEntry([key, (await store.get(key)) ?? '']).at) < ms) low = middle
    else high = middle - 1
  }
  return low
}
