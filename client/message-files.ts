import { attachmentCalls, downloadChecked } from './attachments.ts'
import type { Connection } from './http.ts'
import { type TaskFileCalls, taskFileCalls } from './task-files.ts'

/** The calls for a task's files, which here take the id of a message. */
export function messageFileCalls(connect: () => Connection): TaskFileCalls {
  return taskFileCalls(attachmentCalls(connect), (messageId, { id, digest }, { signal } = {}) => {
    const path = `/v1/messages/${encodeURIComponent(messageId)}/files/${encodeURIComponent(id)}`
    return downloadChecked(connect(), path, digest, signal)
  })
}
