import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { Digest } from '../../protocol/shape.ts'
import { ArtifactBody } from '../../protocol/spaces/record.ts'
import { defineOperation, type Principal, Wait } from '../core/api/operation.ts'
import { Peer } from '../identity/index.ts'
import { Fetching } from './bytes/reader.ts'
import { screen } from './bytes/screen.ts'
import { outgoingTo } from './bytes/shipper.ts'
import { findLender } from './grants/held.ts'
import { Key } from './operations/inputs.ts'
import { findOneBorrowed, mayDo, whyNot } from './remote/borrowed.ts'
import { authorize, DEFAULT_SPACE, type Space, SpaceName } from './space.ts'
import type { Spaces } from './spaces.ts'

async function placeFor(spaces: Spaces, by: Principal, to: string, name: string | undefined): Promise<Space> {
  const space = await findOneBorrowed(spaces, await findLender(spaces, by, to), name, 'write')
  if (!mayDo(spaces, space, 'write')) throw whyNot(spaces, space, 'write')
  return outgoingTo(space.id)
}

/** They take bytes and never paths, so that a token is no way to read the node's own files. */
export function addArtifactRoutes(spaces: Spaces): void {
  const { core, artifacts, copies } = spaces
  const { api, blobs, intake } = core
  api.addBytes('artifacts.upload', {
    route: 'PUT /v1/artifacts',
    summary: 'Upload bytes, which a record artifact/<id> can then name',
    scope: 'attempt',
    input: z.strictObject({
      space: SpaceName.optional(),
      to: Peer.optional().describe(
        "The bytes are for this peer's space, and go there with the proposal that names them",
      ),
    }),
    output: ArtifactBody,
    async receive({ space: name, to }, by, { size = 0, chunks }) {
      const space =
        to === undefined ? authorize(by, name ?? DEFAULT_SPACE) : await placeFor(spaces, by, to, name)
      intake.check()
      blobs.checkSize(size)
      return artifacts.upload(space, screen(chunks), by.name)
    },
  })
  api.addBytes('artifacts.download', {
    route: 'GET /v1/artifacts/{digest}',
    summary: 'Download the bytes that have a digest',
    scope: 'attempt',
    input: z.strictObject({
      digest: Digest,
      space: SpaceName.optional(),
      from: Peer.optional().describe(
        "Read a peer's space, under its grant. It answers once all the bytes have come",
      ),
      key: Key.optional().describe('With from: the record that names them'),
    }),
    async send({ space, digest, from, key }, principal) {
      if (from !== undefined && key !== undefined)
        return spaces.artifactReader.download({ principal, from, space }, key, digest)
      if (from !== undefined)
        throw new Refusal('invalid_input', "a peer's artifact is found by its record, so from needs key")
      const place = authorize(principal, space ?? DEFAULT_SPACE)
      const isCopy = copies.get(place.name) !== undefined
      copies.checkOpen(place.name)
      return artifacts.download(place, digest).catch((error: unknown) => {
        if (!isCopy || !(error instanceof Refusal)) throw error
        throw new Refusal('not_found', `those bytes have not come to the copy ${place.name}`, {
          hint: `"anp-node space show ${place.name}" says how far they are.`,
        })
      })
    },
  })
}

export const artifactOperations = {
  'artifacts.fetch': defineOperation({
    route: 'POST /v1/artifacts/fetch',
    summary: "Bring the bytes of a peer's artifact to this node for a download, and say how far they are",
    scope: 'attempt',
    input: z.strictObject({ from: Peer, space: SpaceName.optional(), key: Key, wait: Wait }),
    output: Fetching,
    handle: ({ from, space, key, wait = 0 }, { principal }, { artifactReader }: Spaces) =>
      artifactReader.fetch({ principal, from, space }, key, wait),
  }),
}
