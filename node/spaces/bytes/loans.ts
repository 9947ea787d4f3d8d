import { hashText } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import type { StoredFile } from '../../attachments/index.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import { Table } from '../../core/store/table.ts'
import { randomHex } from '../../core/world.ts'
import { allows } from '../grants/held.ts'
import type { Spaces } from '../spaces.ts'
import { manifestOf } from './manifest.ts'

export interface Loan {
  name: string
  owner: string
  /** The id of the owner's space. */
  space: string
  /** For a copy: the key of the row that wants it. Any other is for a reader. */
  want?: string | undefined
  file: Pick<StoredFile, 'id' | 'digest' | 'size'>
  at: number
}

/** How long a reader may take to come back for what it began to fetch. */
const READER_MS = 3_600_000

/** Bytes that are coming from an owner, or have come and wait to be used. They outlast a restart, so as to resume. */
export class Loans {
  readonly table = new Table<Loan>('artifact-loan/')
  readonly #spaces: Spaces
  readonly #users = new Map<string, number>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  start(): void {
    const { core, grants } = this.#spaces
    core.retention.add(() => this.sweep())
    grants.onChange(
      ({ role, ended }) => role === 'held' && ended && core.jobs.run('artifacts', () => this.sweep()),
    )
  }

  nameOf({ owner, space, want }: Pick<Loan, 'owner' | 'space' | 'want'>, { digest, size }: BlobInfo): string {
    return hashText(JSON.stringify([owner, space, want, digest, size]))
  }

  /** Resolves once the bytes are here and checked. Whatever comes of it, the caller ends with `giveBack`. */
  async fetch(
    from: Pick<Loan, 'owner' | 'space' | 'want'>,
    artifact: BlobInfo,
    askTicket: () => Promise<Json>,
    signal?: AbortSignal,
  ): Promise<Loan['file']> {
    const { core, attachments } = this.#spaces
    const name = this.nameOf(from, artifact)
    const key = this.table.keyOf(name)
    this.#users.set(name, (this.#users.get(name) ?? 0) + 1)
    const { file } = await core.transact(async (work) => {
      let file = (await work.get<Loan>(key))?.file
      if (file === undefined) {
        core.intake.check()
        core.blobs.checkSize(artifact.size)
        const { owner: peer } = from
        // The id is drawn here and never sent, so that the owner cannot push to it.
        const expected = {
          peer,
          messageId: randomHex(core.random, 16),
          account: peer,
          holder: key,
          hasOwnLimit: true,
        }
        const [{ id }] = (await attachments.expect(work, [manifestOf(name, artifact)], expected)) as [
          StoredFile,
        ]
        file = { id, digest: artifact.digest, size: artifact.size }
      }
      const loan: Loan = { ...from, name, file, at: work.now }
      work.put(key, loan)
      return loan
    })
    await attachments.fetch([file], signal, askTicket)
    return file
  }

  /** Unless they are to be kept for a later use, the bytes go with their last user. */
  async giveBack(name: string, isKept: boolean): Promise<void> {
    const users = (this.#users.get(name) ?? 1) - 1
    if (users > 0) return void this.#users.set(name, users)
    this.#users.delete(name)
    if (!isKept) await this.#drop(name)
  }

  /** Erases those that nothing wants any more, or that no grant allows. */
  async sweep(): Promise<void> {
    const { core, grants } = this.#spaces
    const now = core.clock.now()
    for (const { name, owner, space, want, at } of this.table.all()) {
      const isAllowed = (): boolean =>
        grants
          .with(core.lineage.latest(owner), 'held')
          .some(
            (row) => row.grant.space === space && (allows(row, 'read', now) || allows(row, 'export', now)),
          )
      const isOver =
        want === undefined
          ? !isAllowed() || (at < now - READER_MS && !this.#users.has(name))
          : (await core.store.get(want)) === undefined
      if (isOver) await this.#drop(name)
    }
  }

  async #drop(name: string): Promise<void> {
    const { core, attachments } = this.#spaces
    const file = await core.transact(async (work) => {
      const loan = await work.get<Loan>(this.table.keyOf(name))
      if (loan === undefined) return undefined
      work.delete(this.table.keyOf(name))
      await attachments.release(work, [loan.file])
      return loan.file
    })
    if (file !== undefined) await attachments.erased(file)
  }
}
