import type { Range } from './store.ts'

/** The keys from `start` to `end`, both included. */
export interface Span {
  start: string
  end: string
}

/** One of LevelDB's sorted files. */
export interface TableFile extends Span {
  number: number
  level: number
  bytes: number
}

// Each compaction has a fixed cost of about this much rewriting, so a smaller gap is cheaper to include.
const MAX_GAP_BYTES = 16 * 2 ** 20
const LINE = /^(?:--- level (\d+) ---| (\d+):(\d+)\['(.*)' @ \d+ : \d+ \.\. '(.*)' @ \d+ : \d+\])$/gm

export const overlaps = (a: Span, b: Span): boolean => a.start <= b.end && b.start <= a.end

/** A range as the options of an iterator. */
export function bounds({ prefix, after, before, reverse = false, limit }: Range): object {
  const end = `${prefix}\x7f`
  const lower = after !== undefined && after >= prefix ? { gt: after } : { gte: prefix }
  return { ...lower, lt: before !== undefined && before < end ? before : end, reverse, limit }
}

const unescapeKey = (key: string): string =>
  key.replace(/\\x([01][\da-f]|7f)/g, (_match, code: string) =>
    String.fromCharCode(Number.parseInt(code, 16)),
  )

/** Reads the property `leveldb.sstables`. */
export function parseTables(listing: string): TableFile[] {
  const files: TableFile[] = []
  let level = 0
  for (const [, heading, number, bytes, start = '', end = ''] of listing.matchAll(LINE)) {
    if (heading !== undefined) level = Number(heading)
    else
      files.push({
        number: Number(number),
        level,
        bytes: Number(bytes),
        start: unescapeKey(start),
        end: unescapeKey(end),
      })
  }
  return files
}

/** The prefixes in order, in runs that are each worth one compaction. */
export function toRuns(prefixes: string[], files: TableFile[]): Span[][] {
  const runs: Span[][] = []
  let last: Span | undefined
  for (const start of [...prefixes].sort()) {
    if (last !== undefined && start.startsWith(last.start)) continue
    let gapBytes = 0
    for (const file of files)
      if (file.start > (last?.end ?? start) && file.end < start) gapBytes += file.bytes
    if (last === undefined || gapBytes > MAX_GAP_BYTES) runs.push([])
    last = { start, end: `${start}\x7f` }
    runs.at(-1)?.push(last)
  }
  return runs
}
