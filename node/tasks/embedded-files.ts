import type { AttachmentCalls } from '../../client/attachments.ts'
import { type TaskFileCalls, taskFileCalls } from '../../client/task-files.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { untilAborted } from './files.ts'
import type { Tasks } from './tasks.ts'

/** The client's calls for files, made in this process as the operator. */
export function embeddedFiles(tasks: () => Tasks): TaskFileCalls {
  const upload: AttachmentCalls['upload'] = (bytes, { signal } = {}) =>
    tasks().attachments.receive(untilAborted(bytes instanceof Uint8Array ? [bytes] : bytes, signal), {
      by: OPERATOR.name,
    })
  return taskFileCalls({ upload }, async function* (_id, file, { signal } = {}) {
    yield* untilAborted((await tasks().attachments.read(file)).chunks, signal)
  })
}
