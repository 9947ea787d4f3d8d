import { constants } from 'node:fs'
import { copyFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { codeOf, Refusal } from '../../did/refusal.ts'
import type { Download } from '../core/api/bytes.ts'
import type { Core } from '../core/core.ts'
import { GrowingFile, noRoom, onDisk, readChecked } from '../core/disk.ts'
import { pages } from '../core/store/store.ts'
import { Work } from '../core/work.ts'
import { randomHex } from '../core/world.ts'
import type { Uploaded } from './attachments.ts'
import type { Book } from './book.ts'
import { Pieces } from './pieces.ts'
import { charge, checkSize, costOf, readRoom } from './quota.ts'
import { isId, type Row, TRASH_PREFIX, trashKey } from './rows.ts'

const UNCLAIMED_MS = 86_400_000

interface Upload {
  by?: string | undefined
  account?: string | undefined
  size?: number
  replaces?: readonly { size: number }[] | undefined
  /** Runs in the `Work` that stores it. */
  onStored?: (work: Work, id: string) => Promise<void> | undefined
}

/** The files themselves, each named by its id. Only its row says whether one is whole. */
export class Shelf {
  /** There are none where the files lie in the home. */
  readonly pieces: Pieces | undefined
  readonly #core: Core
  readonly #book: Book
  readonly #folder: string
  /** Files that are open for writing, and would come back if they were erased now. */
  readonly #busy = new Map<string, Promise<unknown>>()

  constructor(core: Core, book: Book) {
    this.#core = core
    this.#book = book
    this.#folder = join(core.blobs.root, 'attachments')
    this.pieces = core.blobs.remote && new Pieces(core.blobs.remote)
  }

  pathOf(id: string): string {
    if (!isId(id)) throw new Error('a file needs an id')
    return join(this.#folder, id)
  }

  lengthOf(id: string): Promise<number> {
    return this.#core.blobs.lengthAt(this.pathOf(id))
  }

  /** How much of an awaited file has come. */
  arrivedOf(id: string): Promise<number> {
    return (this.pieces ?? this).lengthOf(id)
  }

  async writing<T>(id: string, write: () => Promise<T>): Promise<T> {
    const written = Promise.resolve().then(write)
    this.#busy.set(
      id,
      written.catch(() => {}),
    )
    try {
      return await written
    } finally {
      this.#busy.delete(id)
      await this.erase(id).catch(() => {})
    }
  }

  receive(
    bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    { by, account, size: declared = 0, replaces = [], onStored }: Upload,
  ): Promise<Uploaded> {
    const core = this.#core
    const id = randomHex(core.random, 16)
    const freed = costOf(replaces.map(({ size }) => size))
    return this.writing(id, async () => {
      const checkRoom = await readRoom(core, new Work(core.store, core.clock.now()), account, freed)
      const check = (size: number): void => {
        checkSize(core, size)
        checkRoom(costOf([size]))
      }
      check(declared)
      const uploader = core.replicas.id
      await core.transact((work) =>
        uploader === undefined ? work.mark(trashKey(id)) : work.putText(trashKey(id), uploader),
      )
      const file = new GrowingFile(core, this.pathOf(id))
      await file.append(counted(bytes, check))
      await core.blobs.secure(this.pathOf(id), file)
      const { digest, size } = file
      await core.transact(async (work) => {
        const checkAgain = await readRoom(core, work, account, freed)
        checkAgain(costOf([size]))
        await onStored?.(work, id)
        await charge(work, account, costOf([size]))
        work.delete(trashKey(id))
        this.#book.put(
          work,
          id,
          { size, digest, state: 'here', holds: 0, account, by },
          work.now + UNCLAIMED_MS,
        )
        if (by !== undefined) work.audit('attachment.uploaded', { attachment: id, size, by })
      })
      return { id, digest, size }
    })
  }

  async read(id: string): Promise<Download> {
    const { size, digest } = await this.#requireHere(id)
    return {
      size,
      chunks: readChecked(this.#core.blobs.readWhole(this.pathOf(id)), digest, (code, how) =>
        damaged(code, digest, how),
      ),
    }
  }

  async copyTo(id: string, path: string): Promise<void> {
    const { size, digest } = await this.#requireHere(id)
    if ((await this.lengthOf(id)) !== size) throw damaged('not_found', digest, 'is missing or cut short')
    if (this.#core.intake.freeBytes - size < this.#core.settings.limits.freeSpace) throw noRoom(this.#core)
    const mode = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE
    const copying =
      this.pieces === undefined
        ? copyFile(this.pathOf(id), path, mode)
        : writeFile(path, (await this.read(id)).chunks, { flag: 'wx', mode: 0o600 })
    await onDisk(copying).catch((error: unknown) => {
      throw codeOf(error) === 'ENOSPC' ? noRoom(this.#core) : error
    })
  }

  /** Erases each file as soon as it is given up, beginning with those that the last run left. */
  start(): void {
    const { store, jobs, retention } = this.#core
    store.watch(TRASH_PREFIX, (key, value) => {
      if (value !== undefined) jobs.run('attachments', () => this.erase(key.slice(TRASH_PREFIX.length)))
    })
    const emptyTrash = async (): Promise<void> => {
      for await (const page of pages(store, { prefix: TRASH_PREFIX }))
        for (const [key] of page) await this.erase(key.slice(TRASH_PREFIX.length))
    }
    jobs.run('attachments', emptyTrash)
    retention.add(emptyTrash)
  }

  async erased(id: string): Promise<void> {
    await this.#busy.get(id)
    await this.#remove(id)
  }

  /** Does nothing to a file that is not in the trash. */
  async erase(id: string): Promise<void> {
    if (!this.#busy.has(id)) await this.#remove(id)
  }

  async #remove(id: string): Promise<void> {
    const { store, transact, blobs, replicas } = this.#core
    const uploader = await store.get(trashKey(id))
    if (uploader === undefined || replicas.isOther(uploader)) return
    await blobs.remove(this.pathOf(id))
    await this.pieces?.remove(id)
    await transact((work) => work.delete(trashKey(id)))
  }

  async #requireHere(id: string): Promise<Row> {
    const row = await this.#book.find(id)
    if (row?.state === 'here') return row
    if (row?.state === 'waiting')
      throw new Refusal('unavailable', 'the file has not all come yet', { hint: 'Try again when it has.' })
    const why = row?.error === undefined ? 'is no longer kept' : `did not come: ${row.error.message}`
    throw new Refusal('gone', `the file ${why}`, { hint: 'Have it sent again.' })
  }
}

async function* counted(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  check: (size: number) => void,
): AsyncGenerator<Uint8Array> {
  let size = 0
  for await (const chunk of chunks) {
    check((size += chunk.length))
    yield chunk
  }
}

function damaged(code: 'not_found' | 'internal', digest: string, how: string): Refusal {
  return new Refusal(code, `the file of ${digest} ${how}`, {
    hint: 'Check the disk, and have it sent again.',
  })
}
