// The attachments of a task: its files, and an input or output that is too large for an envelope.
import { z } from 'zod'
import { Refusal } from '../did/refusal.ts'
import { fromWireDigest, type Manifest } from './attachment.ts'
import { Decimal } from './shape.ts'

/** A worker that takes attachments says so in a negotiation, with the bytes that it takes in each. */
export const AttachmentLimits = z.object({ max_size: Decimal, max_value_size: Decimal })
export type AttachmentLimits = z.output<typeof AttachmentLimits>

export const digestsOf = (manifests: readonly Manifest[] = []): string[] =>
  manifests.map(({ digest }) => fromWireDigest(digest))

/** The digest of the input or output that `id` names, if it names any. It must be the last attachment. */
export function valueDigestOf(
  manifests: readonly Manifest[] | undefined,
  id: string | undefined,
): string | undefined {
  if (id === undefined) return undefined
  const last = manifests?.at(-1)
  if (last?.attachment_id === id) return fromWireDigest(last.digest)
  throw new Refusal(
    'invalid_input',
    'the attachment that holds an input or output must be the last one listed',
  )
}
