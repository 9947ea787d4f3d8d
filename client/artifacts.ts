import { createHash } from 'node:crypto'
import { ApiError, type Connection, open, readJson } from './http.ts'

export interface ArtifactOptions {
  space?: string | undefined
  signal?: AbortSignal | undefined
}

/** The bytes of artifacts. Their records are written and read like any other. */
export interface ArtifactCalls {
  /** The result is the body for a record `artifact/<id>`. Bytes that no record names are erased after a day. */
  upload(
    bytes: Uint8Array | AsyncIterable<Uint8Array>,
    options?: ArtifactOptions,
  ): Promise<{ digest: string; size: number }>
  /** It throws at the end unless the bytes match the digest, so use them only once it has ended. */
  download(digest: string, options?: ArtifactOptions): AsyncGenerator<Uint8Array>
}

const queryOf = (space: string | undefined): string =>
  space === undefined ? '' : `?space=${encodeURIComponent(space)}`

export function artifactCalls(connect: () => Connection): ArtifactCalls {
  return {
    async upload(body, { space, signal } = {}) {
      const connection = connect()
      const headers = { 'content-type': 'application/octet-stream' }
      const path = `/v1/artifacts${queryOf(space)}`
      const response = await open(connection, { method: 'PUT', path, headers, body, signal })
      return (await readJson(response, connection.url)) as { digest: string; size: number }
    },
    async *download(digest, { space, signal } = {}) {
      const path = `/v1/artifacts/${encodeURIComponent(digest)}${queryOf(space)}`
      const response = await open(connect(), { method: 'GET', path, signal })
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
    },
  }
}
