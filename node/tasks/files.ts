// What both sides do with a task's attachments.
import { z } from 'zod'
import { MAX_FILES } from '../../protocol/attachment.ts'
import { FileInput, type StoredFile } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Work } from '../core/work.ts'
import type { Cargo, TaskRecord } from './record.ts'
import type { Tasks } from './tasks.ts'

/** One place is kept for an input or output that travels with them. */
export const MAX_TASK_FILES = MAX_FILES - 1

export const FileInputs = z
  .array(FileInput)
  .max(MAX_TASK_FILES, `must be at most ${MAX_TASK_FILES} files; pack more in an archive`)

export const HOLDER_PREFIX = 'task/'

/** In the order in which they are listed on the wire. */
export function allOf(cargo: Cargo | undefined): StoredFile[] {
  if (cargo === undefined) return []
  return cargo.value === undefined ? cargo.files : [...cargo.files, cargo.value]
}

export function toCargo(all: StoredFile[], endsWithValue: boolean): Cargo | undefined {
  if (all.length === 0) return undefined
  return endsWithValue ? { files: all.slice(0, -1), value: all.at(-1) } : { files: all }
}

export const sizeOf = (files: StoredFile[]): number => files.reduce((sum, { size }) => sum + size, 0)

/** The room that the files' manifests and digests take in an envelope. */
export function listedBytes({ attachments }: Tasks, files: StoredFile[]): number {
  if (files.length === 0) return 0
  return Buffer.byteLength(JSON.stringify(files.map((file) => [attachments.manifestOf(file), file.digest])))
}

/** The files as a claim would give them, or its refusal. Nothing is held. */
export async function inspect(
  { core, attachments }: Tasks,
  uploads: FileInput[],
  by?: Principal,
): Promise<StoredFile[]> {
  if (uploads.length === 0) return []
  return core.transact(async (work) => {
    const files = await attachments.claim(work, uploads, by)
    work.discard()
    return files
  })
}

/** Erases those of the uploads that nothing holds, which would otherwise take up room for a day. */
export async function dropUnheld({ attachments }: Tasks, work: Work, uploads: FileInput[]): Promise<void> {
  if (uploads.length > 0) await attachments.release(work, await attachments.claim(work, uploads))
}

/** Lets the files go. The task still lists them. */
export async function letGo({ attachments }: Tasks, work: Work, cargo: Cargo | undefined): Promise<void> {
  if (cargo === undefined || cargo.released) return
  cargo.released = true
  await attachments.release(work, cargo.files)
}

/** For a task that is being pruned. */
export async function letAllGo(tasks: Tasks, work: Work, { inputs, outputs }: TaskRecord): Promise<void> {
  for (const cargo of [inputs, outputs]) {
    await letGo(tasks, work, cargo)
    if (cargo?.value !== undefined) await tasks.attachments.release(work, [cargo.value])
  }
}

export async function* untilAborted(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  signal: AbortSignal | undefined,
): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    signal?.throwIfAborted()
    yield chunk
  }
}
