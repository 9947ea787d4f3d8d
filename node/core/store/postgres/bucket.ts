import { type Bucket, type Kept, missing } from '../../buckets/bucket.ts'
import type { Database } from './database.ts'

const PIECE_BYTES = 2 ** 20
const PAGE = 1000
const SIZE = 'max(start + octet_length(bytes))'

/** Large bytes as rows, so that replicas need no second service. */
export class TableBucket implements Bucket {
  readonly #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  async put(name: string, _size: number, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    const session = await this.#database.connect()
    let [held, heldBytes, start] = [[] as Uint8Array[], 0, 0]
    const flush = async (): Promise<void> => {
      await session.query(
        'insert into blobs values ($1, $2, $3)',
        [name, start, Buffer.concat(held)],
        'piece',
      )
      ;[held, start, heldBytes] = [[], start + heldBytes, 0]
    }
    try {
      // The lock has two who put the same name take turns, and the limit frees it from one that is paused.
      await session.query("begin; set local idle_in_transaction_session_timeout = '60s'")
      await session.query('select pg_advisory_xact_lock(hashtext(current_schema()), hashtext($1))', [name])
      await session.query('delete from blobs where name = $1', [name])
      for await (const chunk of chunks) {
        held.push(chunk)
        if ((heldBytes += chunk.length) >= PIECE_BYTES) await flush()
      }
      if (heldBytes > 0 || start === 0) await flush()
      await session.query('commit')
    } finally {
      await session.end()
    }
  }

  async *read(name: string, start: number, end: number): AsyncGenerator<Uint8Array> {
    const text = 'select start, bytes from blobs where name = $1 and start <= $2 order by start desc limit 1'
    for (let at = start; at < end || at === start; ) {
      const [row] = await this.#database.query<[string, Buffer]>(text, [name, at], 'read piece')
      if (row === undefined) throw missing(name)
      const chunk = row[1].subarray(at - Number(row[0]), Math.min(row[1].length, end - Number(row[0])))
      if (chunk.length === 0) return
      at += chunk.length
      yield chunk
    }
  }

  async sizeOf(name: string): Promise<number | undefined> {
    const [[size] = []] = await this.#database.query<[string | null]>(
      `select ${SIZE} from blobs where name = $1`,
      [name],
    )
    return size === null ? undefined : Number(size)
  }

  async *list(prefix: string): AsyncGenerator<Kept> {
    const text = `select name, ${SIZE} from blobs where name > $1 and name < $2 group by name order by name limit ${PAGE}`
    for (let after = prefix, isFull = true; isFull; ) {
      const rows = await this.#database.query<[string, string]>(text, [after, `${prefix}\x7f`])
      for (const [name, size] of rows) yield { name: (after = name), size: Number(size) }
      isFull = rows.length === PAGE
    }
  }

  async remove(name: string): Promise<void> {
    await this.#database.query('delete from blobs where name = $1', [name])
  }
}
