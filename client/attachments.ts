import { createHash } from 'node:crypto'
import { ApiError, type Connection, open, readJson } from './http.ts'

export interface AttachmentCalls {
  /** A task or message then names the result's `id`. Bytes that nothing names are erased after a day. */
  upload(
    bytes: Uint8Array | AsyncIterable<Uint8Array>,
    /** With `size`, a file that is too large is refused before it is sent. */
    options?: { size?: number | undefined; signal?: AbortSignal | undefined },
  ): Promise<{ id: string; digest: string; size: number }>
}

export function attachmentCalls(connect: () => Connection): AttachmentCalls {
  return {
    async upload(body, { size, signal } = {}) {
      const connection = connect()
      const headers = { 'content-type': 'application/octet-stream' }
      const path = `/v1/attachments${size === undefined ? '' : `?size=${size}`}`
      const response = await open(connection, { method: 'PUT', path, headers, body, signal })
      return (await readJson(response, connection.url)) as { id: string; digest: string; size: number }
    },
  }
}

/** The bytes of a route. It throws at the end unless they match the digest, so use them only once it has ended. */
export async function* downloadChecked(
  connection: Connection,
  path: string,
  digest: string,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const response = await open(connection, { method: 'GET', path, signal })
  const hash = createHash('sha256')
  let cause: unknown
  try {
    for await (const chunk of response) {
      hash.update(chunk as Buffer)
      yield chunk as Buffer
    }
  } catch (error) {
    signal?.throwIfAborted()
    cause = error
  }
  if (`sha-256:${hash.digest('base64url')}` === digest) return
  const hint = "Try again. If the node's log says that the file is damaged, add the same file again."
  throw new ApiError('interrupted', `the bytes of ${digest} did not arrive whole`, hint, cause)
}
