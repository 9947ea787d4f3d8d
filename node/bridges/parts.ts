import type { FilePart } from '../../protocol/a2a/objects.ts'
import type { FileInput } from '../attachments/index.ts'
import { dropUnheld, type Tasks } from '../tasks/index.ts'

export const nameOf = ({ name }: FilePart, at: number): string => name ?? `file-${at + 1}`

/** Stores files that came inside a message, for `use` to claim. If that fails, they go again. */
export async function storeFiles<T>(
  tasks: Tasks,
  parts: FilePart[],
  account: string,
  use: (files: FileInput[]) => Promise<T>,
): Promise<T> {
  const files: FileInput[] = []
  try {
    for (const [at, part] of parts.entries()) {
      const { id } = await tasks.attachments.receive([part.bytes], { account })
      files.push({ id, name: nameOf(part, at), mediaType: part.mediaType })
    }
    return await use(files)
  } catch (error) {
    // What stays is erased after a day.
    await tasks.core.transact((work) => dropUnheld(tasks, work, files)).catch(() => {})
    throw error
  }
}
