import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { Digest } from '../../protocol/shape.ts'
import { ArtifactBody } from '../../protocol/spaces/record.ts'
import { SecretScanner } from '../../protocol/spaces/screen/index.ts'
import type { Core } from '../core/core.ts'
import type { Artifacts } from './artifacts.ts'
import { authorize, InSpace } from './space.ts'

/** They take bytes and never paths, so that a token is no way to read the node's own files. */
export function addArtifactRoutes({ api, blobs, intake }: Core, artifacts: Artifacts): void {
  api.addBytes('artifacts.upload', {
    route: 'PUT /v1/artifacts',
    summary: 'Upload bytes, which a record artifact/<id> can then name',
    scope: 'agent',
    input: z.strictObject({ space: InSpace }),
    output: ArtifactBody,
    receive(input, by, { size = 0, chunks }) {
      const space = authorize(by, input.space)
      intake.check()
      blobs.checkSize(size)
      return artifacts.upload(space, screened(chunks), by.name)
    },
  })
  api.addBytes('artifacts.download', {
    route: 'GET /v1/artifacts/{digest}',
    summary: 'Download the bytes that have a digest',
    scope: 'agent',
    input: z.strictObject({ digest: Digest, space: InSpace }),
    send: ({ space, digest }, by) => artifacts.download(authorize(by, space), digest),
  })
}

async function* screened(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const scanner = new SecretScanner()
  for await (const chunk of chunks) {
    refuse(scanner.take(chunk))
    yield chunk
  }
  refuse(scanner.take())
}

function refuse(kind: string | undefined): void {
  if (kind === undefined) return
  throw new Refusal('secret_detected', `the artifact holds what looks like ${kind}`, {
    hint: 'Take the secret out, or put the name of its variable in its place, and add the file again.',
  })
}
