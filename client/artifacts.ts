import { downloadChecked } from './attachments.ts'
import { type Connection, open, readJson } from './http.ts'

export interface ArtifactOptions {
  space?: string | undefined
  signal?: AbortSignal | undefined
}

/** The bytes of artifacts. Their records are written and read like any other. */
export interface ArtifactCalls {
  /** The result is the body for a record `artifact/<id>`. Bytes that no record names are erased after a day. */
  upload(
    bytes: Uint8Array | AsyncIterable<Uint8Array>,
    /** With `to`, they are for that peer's space, and go there with the proposal that names them. */
    options?: ArtifactOptions & { to?: string | undefined },
  ): Promise<{ digest: string; size: number }>
  /** It throws at the end unless the bytes match the digest, so use them only once it has ended. */
  download(
    digest: string,
    /** A peer's artifact needs `from`, and the `key` of its record. */
    options?: ArtifactOptions & { from?: string | undefined; key?: string | undefined },
  ): AsyncGenerator<Uint8Array>
}

function queryOf(members: Record<string, string | undefined>): string {
  const given = Object.entries(members).filter((entry): entry is [string, string] => entry[1] !== undefined)
  return given.length === 0 ? '' : `?${new URLSearchParams(given).toString()}`
}

export function artifactCalls(connect: () => Connection): ArtifactCalls {
  return {
    async upload(body, { space, to, signal } = {}) {
      const connection = connect()
      const headers = { 'content-type': 'application/octet-stream' }
      const path = `/v1/artifacts${queryOf({ space, to })}`
      const response = await open(connection, { method: 'PUT', path, headers, body, signal })
      return (await readJson(response, connection.url)) as { digest: string; size: number }
    },
    async *download(digest, { space, from, key, signal } = {}) {
      const path = `/v1/artifacts/${encodeURIComponent(digest)}${queryOf({ space, from, key })}`
      yield* downloadChecked(connect(), path, digest, signal)
    },
  }
}
