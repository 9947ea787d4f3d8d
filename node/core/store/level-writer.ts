import type { ClassicLevel } from 'classic-level'

/** What abstract-level documents for the makers of a database, beneath its checks. So package.json pins the version. */
interface NativeBatch {
  _put(key: string, value: string): void
  _del(key: string): void
  _clear(): void
  _write(options: { sync: boolean }): Promise<void>
  close(): Promise<void>
}

// A batch never gives back the room that it has once needed.
const MAX_KEPT_CHARS = 2 ** 20
const SYNCED = { sync: true }

/**
 * Makes one synced write at a time, and all from one native batch. A batch's memory is freed only by a full
 * collection, which does not know its size, so with one for each write a busy node held all that it had lately written.
 */
export class LevelWriter {
  readonly #db: ClassicLevel<string, string>
  #batch: NativeBatch | undefined

  constructor(db: ClassicLevel<string, string>) {
    this.#db = db
  }

  /** A value of `undefined` deletes its key. */
  async write(writes: Map<string, string | undefined>): Promise<void> {
    // Nothing below checks this, and the process would end.
    if (this.#db.status !== 'open') throw new Error('the database is not open')
    const batch = (this.#batch ??= this.#db.batch() as unknown as NativeBatch)
    let chars = 0
    try {
      writes.forEach((value, key) => {
        chars += key.length + (value?.length ?? 0)
        if (value === undefined) batch._del(key)
        else batch._put(key, value)
      })
      await batch._write(SYNCED)
    } finally {
      batch._clear()
      if (chars > MAX_KEPT_CHARS) {
        this.#batch = undefined
        await batch.close()
      }
    }
  }
}
