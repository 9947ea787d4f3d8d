import { readdir } from 'node:fs/promises'
import type { ClassicLevel } from 'classic-level'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { overlaps, parseTables, type Span, type TableFile, toRuns } from './level-files.ts'
import { Readers } from './readers.ts'

const MAX_PASSES = 10
const AFTER_ALL_KEYS = '\x7f\x7f'

/**
 * Drives dead values out of LevelDB's files. Its compaction reports no failure and leaves some files out, so each
 * step is checked against the files, and repeated until it has worked.
 */
export class Purger {
  readonly snapshots = new Readers()
  readonly iterators = new Readers()
  readonly #db: ClassicLevel
  readonly #path: string
  readonly #rewrite: (keys: string[]) => Promise<unknown>
  readonly #waits = new Set<() => void>()
  #last: Promise<unknown> = Promise.resolve()
  #stopped = false

  /** `rewrite` writes each key again just as it is, present or absent, in turn with the commits. */
  constructor(db: ClassicLevel, path: string, rewrite: (keys: string[]) => Promise<unknown>) {
    this.#db = db
    this.#path = path
    this.#rewrite = rewrite
  }

  async purge(prefixes: string[]): Promise<void> {
    if (prefixes.length === 0) return
    const earlier = Promise.all([this.#last, this.snapshots.ended(), this.iterators.ended()])
    const purging = this.#waitFor(earlier).then(() => this.#purge(prefixes))
    this.#last = purging.catch(() => {})
    try {
      await purging
    } catch (cause) {
      throw new Refusal('unavailable', `deleted data is still in the store's files: ${messageOf(cause)}`, {
        hint: `Check that the node is running and that there is free space under ${this.#path}, then try again.`,
        cause,
      })
    }
  }

  /** Makes each purge fail at its next step. */
  stop(): void {
    this.#stopped = true
    for (const wake of this.#waits) wake()
  }

  async #purge(prefixes: string[]): Promise<void> {
    const logs = (await readdir(this.#path)).filter((name) => name.endsWith('.log'))
    await this.#repeat('its write-ahead log could not be emptied', async () => {
      await this.#flush()
      return !(await readdir(this.#path)).some((name) => logs.includes(name))
    })
    for (const run of toRuns(prefixes, this.#tables())) await this.#compact(run)
    await this.#removeReplaced()
  }

  async #compact(run: Span[]): Promise<void> {
    const whole = { start: (run[0] as Span).start, end: (run.at(-1) as Span).end }
    const depthOf = (files: TableFile[]): number =>
      files.reduce((depth, file) => (overlaps(file, whole) ? Math.max(depth, file.level) : depth), 1)
    // The deepest files are rewritten only where something comes down on them, and they may hold a value beside
    // its own deletion. So each file is sent a key that lies within it.
    const suspects = new Map<number, string>()
    for (const file of this.#tables()) {
      const span = run.find((one) => overlaps(one, file))
      if (span !== undefined) suspects.set(file.number, span.start > file.start ? span.start : file.start)
    }
    if (suspects.size === 0) return
    await this.#repeat('its files could not be compacted', async () => {
      const before = this.#tables()
      await this.#rewrite(before.flatMap(({ number }) => suspects.get(number) ?? []))
      await this.#db.compactRange(whole.start, whole.end)
      const after = this.#tables()
      // LevelDB's own compactions may meanwhile have moved a value below the level at which this one stopped.
      return depthOf(after) <= depthOf(before) && !after.some(({ number }) => suspects.has(number))
    })
  }

  /** A replaced file stays while any iterator has it, and after that until the next flush. */
  async #removeReplaced(): Promise<void> {
    let replaced = await this.#unlisted()
    if (replaced.length === 0) return
    await this.#repeat('its old files could not be removed', async () => {
      await this.#waitFor(this.iterators.ended())
      await this.#flush()
      replaced = (await this.#unlisted()).filter((name) => replaced.includes(name))
      return replaced.length === 0
    })
  }

  async #unlisted(): Promise<string[]> {
    const names = await readdir(this.#path)
    const listed = new Set(this.#tables().map(({ number }) => number))
    return names.filter((name) => /\.(?:ldb|sst)$/.test(name) && !listed.has(Number.parseInt(name, 10)))
  }

  /** Turns the write-ahead log into a table, and waits for any compaction that is under way. */
  #flush(): Promise<void> {
    return this.#db.compactRange(AFTER_ALL_KEYS, AFTER_ALL_KEYS)
  }

  #tables(): TableFile[] {
    return parseTables(this.#db.getProperty('leveldb.sstables'))
  }

  async #repeat(failure: string, pass: () => Promise<boolean>): Promise<void> {
    for (let passes = 0; passes < MAX_PASSES; passes++) {
      if (this.#stopped) throw new Error('the node is stopping')
      if (await pass()) return
    }
    throw new Error(failure)
  }

  #waitFor(readers: Promise<unknown>): Promise<void> {
    return new Promise((resolve, reject) => {
      const wake = (): void => {
        this.#waits.delete(wake)
        if (this.#stopped) reject(new Error('the node is stopping'))
        else resolve()
      }
      this.#waits.add(wake)
      if (this.#stopped) wake()
      void readers.then(wake)
    })
  }
}
