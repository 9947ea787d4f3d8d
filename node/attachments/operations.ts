import { z } from 'zod'
import { Decimal } from '../../protocol/shape.ts'
import { defineOperation } from '../core/api/operation.ts'
import { FileInput, Uploaded } from './attachments.ts'
import type { Files } from './files.ts'

export const attachmentsOperations = {
  'attachments.discard': defineOperation({
    route: 'DELETE /v1/attachments/{id}',
    summary: "Erase this token's upload now, unless a task or a message has it",
    scope: 'attempt',
    input: z.strictObject({ id: FileInput.shape.id }),
    output: z.object({ id: z.string(), erased: z.boolean() }),
    handle: ({ id }, { principal }, { core, book }: Files) =>
      core.transact(async (work) => {
        await book.claim(work, [{ id, name: id }], principal)
        await book.release(work, id)
        return { id, erased: (await book.find(id, work)) === undefined }
      }),
  }),
}

export function addRoutes(files: Files): void {
  const { core, shelf } = files
  core.api.add(attachmentsOperations, files)
  core.api.addBytes('attachments.upload', {
    route: 'PUT /v1/attachments',
    summary: 'Upload a file, which a task or a message can then name',
    scope: 'attempt',
    input: z.strictObject({
      size: Decimal.optional().describe(
        'For a body of unstated length, so that too large a one is refused at once',
      ),
    }),
    output: Uploaded,
    receive(input, by, { size = Number(input.size ?? 0), chunks }) {
      if (by.scope !== 'attempt') {
        core.intake.check()
        return shelf.receive(chunks, { by: by.name, size })
      }
      // A handler may finish its work while the node stops.
      return shelf.receive(chunks, {
        by: by.name,
        size,
        replaces: files.attempts?.inputsOf(by.lease),
        onStored: (work, id) => files.attempts?.adopt(work, by.lease, id),
      })
    },
  })
}
