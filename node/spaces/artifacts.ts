import { Refusal } from '../../did/refusal.ts'
import type { BlobInfo, Received } from '../core/blobs.ts'
import { pages, readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { Space } from './space.ts'
import type { Spaces } from './spaces.ts'

/** It exists only while the file does. */
interface Row {
  size: number
  /** How many revisions and review candidates name it. */
  holds: number
}

/** A file that nothing names. It is written before the file is, and deleted after, so a crash loses track of none. */
interface Idle {
  size: number
  /** Without one, it is due for erasing. */
  uploadedAt?: number
}

type Place = Pick<Space, 'sid'>

const IDLE_PREFIX = 'artifact-idle/'
const ORPHAN_AFTER_MS = 86_400_000

const rowKey = ({ sid }: Place, digest: string): string => `artifact/${sid}/${digest}`
const idleKey = ({ sid }: Place, digest: string): string => `${IDLE_PREFIX}${sid}/${digest}`

/** Which bytes each space has. A commit reads their row, so it conflicts with an erasure that overtakes it. */
export class Artifacts {
  readonly #spaces: Spaces
  /** The store cannot order what happens to a file, so those who place or erase one take turns. */
  readonly #turns = new Map<string, Promise<unknown>>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  /** `undefined` if the bytes have not been uploaded to this space. */
  async sizeOf(work: Work, space: Space, digest: string): Promise<number | undefined> {
    return (await work.get<Row>(rowKey(space, digest)))?.size
  }

  /** One more revision or review candidate names it. */
  async hold(work: Work, space: Space, digest: string): Promise<void> {
    const row = await work.get<Row>(rowKey(space, digest))
    if (row === undefined) throw notUploaded(space, digest)
    work.put(rowKey(space, digest), { ...row, holds: row.holds + 1 })
    if (row.holds === 0) work.delete(idleKey(space, digest))
  }

  /** One fewer names it. At none, it is due for erasing. */
  async release(work: Work, space: Space, digest: string): Promise<void> {
    const row = await work.get<Row>(rowKey(space, digest))
    if (row === undefined || row.holds === 0) return
    work.put(rowKey(space, digest), { ...row, holds: row.holds - 1 })
    if (row.holds === 1) work.put(idleKey(space, digest), { size: row.size })
  }

  async upload(space: Space, chunks: AsyncIterable<Uint8Array>, by: string): Promise<BlobInfo> {
    return this.keep(space, await this.#spaces.core.blobs.receive(chunks), by)
  }

  /** Without `by` they are due for erasing at once, unless something holds them first. */
  async keep(space: Space, received: Received, by?: string): Promise<BlobInfo> {
    const { transact } = this.#spaces.core
    const { digest, size } = received
    const [row, idle] = [rowKey(space, digest), idleKey(space, digest)]
    await this.#inTurn(row, async () => {
      await transact(async (work) => {
        if ((await work.get(row)) === undefined) work.put(idle, { size })
      })
      await received.keep(space.sid)
      await transact(async (work) => {
        const holds = (await work.get<Row>(row))?.holds ?? 0
        work.put(row, { size, holds })
        if (by === undefined) return
        if (holds === 0) work.put(idle, { size, uploadedAt: work.now })
        // With the digest, the log would confirm a guess at a file that has been forgotten.
        work.audit('artifact.uploaded', { space: space.name, size, by })
      })
    }).finally(() => received.discard())
    return { digest, size }
  }

  async download(
    space: Space,
    digest: string,
  ): Promise<{ size: number; chunks: AsyncGenerator<Uint8Array> }> {
    const { blobs, store } = this.#spaces.core
    const row = await readJson<Row>(store, rowKey(space, digest))
    if (row === undefined) throw notUploaded(space, digest)
    return { size: row.size, chunks: blobs.read(space.sid, digest) }
  }

  /** Erases the files that are due, also those that a crash left, and returns how many. */
  async eraseReleased(space: Space): Promise<number> {
    return (await this.#sweep(space, ({ uploadedAt }) => uploadedAt === undefined, true)).count
  }

  /** For a space that is being erased: makes each of its files due, however many revisions named it. */
  async releaseAll(space: Space): Promise<void> {
    const { store, transact } = this.#spaces.core
    const prefix = rowKey(space, '')
    for await (const page of pages(store, { prefix })) {
      await transact((work) => {
        for (const [key, text] of page)
          work.put(idleKey(space, key.slice(prefix.length)), { size: (JSON.parse(text) as Row).size })
      })
    }
  }

  /** Uploads that nothing has named for a day, and files that are due. Without a space, those of every one. */
  orphans(space: Space | undefined, erase: boolean): Promise<{ count: number; bytes: number }> {
    const cutoffMs = this.#spaces.core.clock.now() - ORPHAN_AFTER_MS
    return this.#sweep(space, ({ uploadedAt = cutoffMs }) => uploadedAt <= cutoffMs, erase)
  }

  async #sweep(
    space: Space | undefined,
    isDue: (idle: Idle) => boolean,
    erase: boolean,
  ): Promise<{ count: number; bytes: number }> {
    const found = { count: 0, bytes: 0 }
    const prefix = space === undefined ? IDLE_PREFIX : idleKey(space, '')
    for await (const page of pages(this.#spaces.core.store, { prefix })) {
      for (const [key, text] of page) {
        const [, sid = '', digest = ''] = key.split('/')
        const idle = JSON.parse(text) as Idle
        if (!isDue(idle) || (erase && !(await this.#erase({ sid }, digest, isDue)))) continue
        found.count++
        found.bytes += idle.size
      }
    }
    return found
  }

  #erase(place: Place, digest: string, isDue: (idle: Idle) => boolean): Promise<boolean> {
    const { blobs, transact } = this.#spaces.core
    const [row, key] = [rowKey(place, digest), idleKey(place, digest)]
    return this.#inTurn(row, async () => {
      const isClaimed = await transact(async (work) => {
        const idle = await work.get<Idle>(key)
        if (idle === undefined || !isDue(idle)) return false
        work.delete(row)
        work.put(key, { size: idle.size })
        return true
      })
      if (!isClaimed) return false
      await blobs.erase(place.sid, digest)
      await transact((work) => work.delete(key))
      return true
    })
  }

  #inTurn<T>(key: string, run: () => Promise<T>): Promise<T> {
    const alone = (): Promise<T> => this.#spaces.core.replicas.exclusively(key, run)
    const turn = (this.#turns.get(key) ?? Promise.resolve()).then(alone, alone)
    this.#turns.set(key, turn)
    return turn.finally(() => {
      if (this.#turns.get(key) === turn) this.#turns.delete(key)
    })
  }
}

function notUploaded({ name }: Space, digest: string): Refusal {
  return new Refusal('not_found', `the space ${name} has no bytes with the digest ${digest}`, {
    hint: 'Upload them with "anp-node artifact add", or choose another space.',
  })
}
