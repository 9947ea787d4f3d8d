// ANP's attachments (P7): what a message says of a file, whose bytes travel beside it.
import { z } from 'zod'
import { Decimal } from './shape.ts'

export const ATTACHMENT_PROFILE = 'anp.attachment.v1'
export const MANIFEST_TYPE = 'application/anp-attachment-manifest+json'
export const OCTETS = 'application/octet-stream'
/** How many files one task or message may carry. */
export const MAX_FILES = 256

const DIGEST_PREFIX = 'sha-256:'

export const WireId = z.string().min(1).max(256)
export const WireUri = z.string().min(1).max(2048)

export const WireDigest = z.looseObject({
  alg: z.literal('sha-256', 'must be sha-256'),
  value_b64u: z.string().regex(/^[\w-]{43}$/, 'must be 43 characters of base64url'),
})

export const Manifest = z.looseObject({
  attachment_id: WireId,
  filename: z.string().max(1024).optional(),
  mime_type: z.string().max(256),
  size: Decimal,
  digest: WireDigest,
  access_info: z.looseObject({ object_uri: WireUri }),
  encryption_info: z.looseObject({ mode: z.literal('none', 'must be none') }),
})

export type Manifest = {
  attachment_id: string
  filename?: string
  mime_type: string
  size: string
  digest: { alg: 'sha-256'; value_b64u: string }
  access_info: { object_uri: string }
  encryption_info: { mode: 'none' }
}

export const Manifests = z
  .array(Manifest)
  .max(MAX_FILES, `must be at most ${MAX_FILES} files`)
  .refine(
    (all) => new Set(all.map((one) => one.attachment_id)).size === all.length,
    'must not repeat an attachment_id',
  ) as unknown as z.ZodType<Manifest[]>

/** A digest as ANP writes it, from `sha-256:<base64url>`. */
export function toWireDigest(digest: string): Manifest['digest'] {
  return { alg: 'sha-256', value_b64u: digest.slice(DIGEST_PREFIX.length) }
}

export function fromWireDigest({ value_b64u }: Manifest['digest']): string {
  return DIGEST_PREFIX + value_b64u
}

/** The type without its parameters. What is no media type becomes that of plain bytes. */
export function safeMediaType(text: string | undefined): string {
  const type = text?.split(';')[0]?.trim().toLowerCase() ?? ''
  return /^[a-z0-9][\w.+-]{0,126}\/[a-z0-9][\w.+-]{0,126}$/.test(type) ? type : OCTETS
}
