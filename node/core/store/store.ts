import type { Bucket } from '../buckets/bucket.ts'
import { memoize } from '../memo.ts'

export type Entry = [key: string, value: string]

/** The keys that begin with `prefix` and lie strictly between `after` and `before`. Keys are ASCII. */
export interface Range {
  prefix: string
  after?: string | undefined
  before?: string | undefined
  reverse?: boolean
  limit: number
}

export interface Reader {
  get(key: string): Promise<string | undefined>
  scan(range: Range): Promise<Entry[]>
}

export interface Snapshot extends Reader {
  close(): Promise<void>
}

export interface Change {
  /** The value that each key must still have; `undefined` means that it must be absent. */
  expect?: Iterable<[key: string, value: string | undefined]>
  put?: Iterable<Entry>
  delete?: Iterable<string>
  /** Adds to counters, which unlike a read and a put cannot conflict. A counter at zero is absent. */
  add?: Iterable<[key: string, amount: number]>
  /**
   * As `add`, for whole numbers of any size, with each key at most once. The change fails as an expectation does
   * if it would take a tally above its `most`.
   */
  tally?: Iterable<[key: string, amount: bigint, most?: bigint | undefined]>
  /** Adds to logs. The store numbers each log from 1, in commit order and without gaps. */
  append?: Iterable<[log: string, value: string]>
}

export type Watcher = (key: string, value: string | undefined) => void

/** What a node needs of a database. test/support/store-contract.ts holds any store to it. */
export interface Store extends Reader {
  /**
   * Applies all of the change or none. It resolves to `true` only when the change is on disk, and to
   * `false` if an expectation failed. If it rejects, the change may or may not have been made; watchers
   * are told which.
   */
  commit(change: Change): Promise<boolean>
  /** As `get`, where that needs no waiting: `null` is an absent key, and `undefined` one that must be waited for. */
  peek?(key: string): string | null | undefined
  snapshot(): Promise<Snapshot>
  /** Tells of each committed write under the prefix, in order, before its `commit` resolves. */
  watch(prefix: string, watcher: Watcher): () => void
  /**
   * Once it resolves, no file of the store holds a value that was deleted or overwritten under the prefixes before
   * the call. Commits go on meanwhile. It waits for the snapshots that are open, so the caller must hold none.
   * A database server has files that no client can reach, so there it does what it can.
   */
  purge(prefixes: string[]): Promise<void>
  /** Why commits are being refused, if they are. */
  readonly fault: string | undefined
  /** Given where other processes may have the store open too. */
  readonly shared?: Shared | undefined
  close(): Promise<void>
}

/** Finds the keys that have all the words of one of the choices. A word that ends in `*` is a prefix. */
export type Choices = string[][]

export interface WordSearch {
  /** Each must hold of a key. */
  among: Choices[]
  /** A key must have one of these, and ranks by how many it has, and how rare they are. */
  wanted: Choices[]
  limit: number
}

export interface WordsFound {
  entries: Entry[]
  /** How many keys there are to find among. */
  total: number
  /** For each of the wanted: how many keys have it, and how many of those are not among `entries`. */
  counts: [all: number, beyond: number][]
}

/**
 * What a store has more that several processes share. Their commits are checked against each other's, and watchers
 * hear of them all. A read may lag behind another's commit, but never behind anything that this process has seen.
 */
export interface Shared {
  /** Resolves once reads and watchers have all that was committed, anywhere, before the call. */
  sync(): Promise<void>
  /** Once this key is gone, no commit of this process is made. */
  fence(key: string): void
  /** Aborts when this process is fenced off, or has missed commits. It can then only close the store. */
  readonly lost: AbortSignal
  search(search: WordSearch): Promise<WordsFound>
  /** Large bytes, in the same database. */
  readonly bucket: Bucket
}

const SLASH = 0x2f
const FAMILY_SLOTS = 1024
const families = Array.from({ length: FAMILY_SLOTS }, () => '/')

/** The start of a key, up to and with its first slash. The same string is given again, so that maps need not hash it. */
export function familyOf(key: string): string {
  let slot = 0
  for (let at = 0; at < key.length; at++) {
    const char = key.charCodeAt(at)
    if (char !== SLASH) slot = (slot * 31 + char) & (FAMILY_SLOTS - 1)
    else if (key.startsWith(families[slot] as string)) return families[slot] as string
    else return (families[slot] = key.slice(0, at + 1))
  }
  return ''
}

/** A number as part of a key, so that keys sort as the numbers do. */
export function sortable(number: number): string {
  return String(Math.max(0, Math.floor(number))).padStart(16, '0')
}

export const LOG_PREFIX = 'log/'
export const logPrefix = (log: string): string => `${LOG_PREFIX}${log}/`
export const logKey = (log: string, seq: number): string => logPrefix(log) + sortable(seq)
/** Holds the number of the log's last entry. */
export const logHeadKey = memoize((log) => `log-head/${log}`)
export const seqOf = (key: string): number => Number(key.slice(-16))

export async function readJson<T>(reader: Pick<Reader, 'get'>, key: string): Promise<T | undefined> {
  const text = await reader.get(key)
  return text === undefined ? undefined : (JSON.parse(text) as T)
}

export async function readTally(reader: Pick<Reader, 'get'>, key: string): Promise<bigint> {
  return BigInt((await reader.get(key)) ?? 0)
}

const PAGE = 500

/** Every entry of a range, a page at a time. */
export async function* pages(reader: Reader, range: Omit<Range, 'limit'>): AsyncGenerator<Entry[]> {
  const next: Range = { ...range, limit: PAGE }
  for (;;) {
    const page = await reader.scan(next)
    const last = page.at(-1)
    if (last === undefined) return
    yield page
    next[range.reverse ? 'before' : 'after'] = last[0]
  }
}

export async function* each(reader: Reader, range: Omit<Range, 'limit'>): AsyncGenerator<Entry, undefined> {
  for await (const page of pages(reader, range)) yield* page
}
