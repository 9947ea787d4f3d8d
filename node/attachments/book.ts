import { quote, Refusal } from '../../did/refusal.ts'
import { fromWireDigest, MAX_FILES, type Manifest, safeMediaType } from '../../protocol/attachment.ts'
import { safeFileNames } from '../../protocol/file-name.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { noRoom } from '../core/disk.ts'
import { readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { randomHex } from '../core/world.ts'
import type { Exchange, Expected, FileFailure, FileInput, OnSettled, StoredFile } from './attachments.ts'
import { charge, checkSize, costOf, readRoom } from './quota.ts'
import { dueKey, fromKey, isId, type Row, rowKey, takenKey, trashKey } from './rows.ts'

/** Which files the node has or awaits, who holds them, and who may fetch them. It touches no file. */
export class Book {
  readonly onSettled: OnSettled[] = []
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
  }

  async find(id: string, work?: Work): Promise<Row | undefined> {
    if (!isId(id)) return undefined
    return work === undefined ? readJson<Row>(this.#core.store, rowKey(id)) : work.get<Row>(rowKey(id))
  }

  /** Writes a row, with the time at which the sweep is to look at it, if any. */
  put(work: Work, id: string, row: Row, dueAt?: number): void {
    if (row.dueAt !== undefined) work.delete(dueKey(id, row.dueAt))
    if (dueAt !== undefined) work.mark(dueKey(id, dueAt))
    work.put(rowKey(id), { ...row, dueAt })
  }

  async claim(work: Work, inputs: readonly FileInput[], by?: Principal): Promise<StoredFile[]> {
    if (inputs.length > MAX_FILES) {
      throw new Refusal('too_large', `at most ${MAX_FILES} files travel together`, {
        hint: 'Pack them into one archive.',
      })
    }
    if (new Set(inputs.map(({ id }) => id)).size < inputs.length)
      throw new Refusal('invalid_input', 'one upload is named twice', {
        hint: 'Upload it once for each name.',
      })
    const names = safeFileNames(inputs.map(({ name }) => name))
    const files: StoredFile[] = []
    for (const [index, { id, mediaType }] of inputs.entries()) {
      const row = await this.find(id, work)
      if (row?.state !== 'here' || (by !== undefined && row.by !== by.name)) {
        throw new Refusal('not_found', `this token has no upload ${quote(id)}`, {
          hint: 'Each upload is used once, and within a day. Upload the file with PUT /v1/attachments, and name the id that it answers.',
        })
      }
      this.put(work, id, { ...row, holds: row.holds + 1 })
      files.push(describe(id, row, names[index], mediaType))
    }
    return files
  }

  async share(work: Work, id: string, { peer, messageId }: Exchange): Promise<void> {
    const row = await this.find(id, work)
    if (row?.state !== 'here' || row.holds === 0) throw new Error(`the file ${id} is not held`)
    const shares = row.shares ?? []
    if (shares.some((one) => one.peer === peer && one.messageId === messageId)) return
    this.put(work, id, { ...row, shares: [...shares, { peer, messageId }] })
  }

  async unshare(work: Work, id: string, { peer, messageId }: Exchange): Promise<void> {
    const row = await this.find(id, work)
    if (row?.shares === undefined) return
    const shares = row.shares.filter((one) => one.peer !== peer || one.messageId !== messageId)
    this.put(work, id, { ...row, shares })
  }

  async expect(work: Work, manifests: readonly Manifest[], expected: Expected): Promise<StoredFile[]> {
    if (manifests.length === 0) return []
    const { peer, messageId, account, holder, hasOwnLimit, waitMs } = expected
    const core = this.#core
    const names = safeFileNames(manifests.map(({ filename }) => filename))
    const files: StoredFile[] = []
    const sizes: number[] = []
    // Kept back until nothing can refuse, for a caller that records the refusal in the same work.
    const writes: (() => void)[] = []
    for (const [index, manifest] of manifests.entries()) {
      const { attachment_id: attachmentId, access_info: access } = manifest
      const [size, digest] = [Number(manifest.size), fromWireDigest(manifest.digest)]
      if (!hasOwnLimit) checkSize(core, size)
      const key = fromKey(expected, attachmentId)
      const id = (await work.getText(key)) ?? randomHex(core.random, 16)
      const row = await this.find(id, work)
      if (row === undefined) {
        const from = { peer, messageId, attachmentId, uri: access.object_uri, holder }
        const dueAt = work.now + (waitMs ?? core.settings.attachments.wait)
        writes.push(() => {
          this.put(work, id, { size, digest, state: 'waiting', holds: 1, account, from, waitMs }, dueAt)
          work.putText(key, id)
        })
        sizes.push(size)
      } else if (row.digest === digest && row.size === size && row.from?.holder === holder) {
        writes.push(() => this.put(work, id, { ...row, holds: row.holds + 1 }, row.dueAt))
      } else
        throw new Refusal('conflict', `the attachment_id ${quote(attachmentId)} is in use for another file`)
      files.push(describe(id, { size, digest }, names[index], manifest.mime_type))
    }
    const bytes = costOf(sizes)
    const checkRoom = await readRoom(core, work, account)
    checkRoom(bytes)
    if (core.intake.freeBytes - bytes < core.settings.limits.freeSpace) throw noRoom(core)
    for (const write of writes) write()
    await charge(work, account, bytes)
    return files
  }

  /** Our id for what the caller names, also under one of its earlier DIDs. `row` is missing once it is released. */
  async findFrom(
    work: Work,
    from: Exchange,
    attachmentId: string,
  ): Promise<{ id: string; row?: Row } | undefined> {
    const { lineage } = this.#core
    for (const peer of lineage.namesOf(from.peer).filter((name) => lineage.leadsTo(name, from.peer))) {
      const id = await work.getText(fromKey({ ...from, peer }, attachmentId))
      if (id !== undefined) return { id, row: await this.find(id, work) }
      const taken = await work.get<string>(takenKey({ ...from, peer }, attachmentId))
      if (taken !== undefined) return { id: taken }
    }
    return undefined
  }

  /** Ends the wait for a peer's file, unless that is over already. */
  async settle(work: Work, id: string, error?: FileFailure): Promise<void> {
    const row = await this.find(id, work)
    if (row?.state !== 'waiting' || row.from === undefined) return
    const { peer, holder } = row.from
    this.put(work, id, { ...row, state: error === undefined ? 'here' : 'failed', error })
    if (error !== undefined) await this.#free(work, id, row)
    // With its name or digest, the log would confirm a guess at a file that is long gone.
    const facts = { attachment: id, peer, size: row.size, code: error?.code }
    work.audit(error === undefined ? 'attachment.received' : 'attachment.failed', facts)
    for (const tell of this.onSettled) await tell(work, holder, error)
  }

  async release(work: Work, id: string): Promise<void> {
    const row = await this.find(id, work)
    if (row === undefined) return
    if (row.holds > 1) return this.put(work, id, { ...row, holds: row.holds - 1 }, row.dueAt)
    work.delete(rowKey(id))
    if (row.dueAt !== undefined) work.delete(dueKey(id, row.dueAt))
    if (row.state !== 'failed') await this.#free(work, id, row)
    const { from } = row
    if (from === undefined) return
    work.delete(fromKey(from, from.attachmentId))
    if (row.state === 'here')
      work.keep(takenKey(from, from.attachmentId), id, this.#core.settings.attachments.wait)
  }

  #free(work: Work, id: string, { account, size }: Row): Promise<void> {
    work.mark(trashKey(id))
    return charge(work, account, -costOf([size]))
  }
}

function describe(
  id: string,
  { size, digest }: Pick<Row, 'size' | 'digest'>,
  name: string | undefined,
  mediaType: string | undefined,
): StoredFile {
  return { id, name: name as string, mediaType: safeMediaType(mediaType), size, digest }
}
