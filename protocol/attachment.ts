// ANP's attachments (P7): what a message says of a file, whose bytes travel beside it.
import { z } from 'zod'
import type { RefusalCode } from '../did/refusal.ts'
import { WireRefusal } from './errors.ts'
import { Decimal, Did } from './shape.ts'

export const ATTACHMENT_PROFILE = 'anp.attachment.v1'
export const MANIFEST_TYPE = 'application/anp-attachment-manifest+json'
export const OCTETS = 'application/octet-stream'
/** How many files one task or message may carry. */
export const MAX_FILES = 256

const DIGEST_PREFIX = 'sha-256:'

export const WireId = z.string().min(1).max(256)
const WireUri = z.string().min(1).max(2048)

const WireDigest = z.looseObject({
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

const Unencrypted = z.literal('none', 'must be none')
const Protected = z.literal('transport-protected', 'must be transport-protected')

export const SlotBody = z.object({
  attachment_id: WireId,
  intended_message_security_profile: Protected,
  object_encryption_mode: Unencrypted,
  expected_size: Decimal.optional(),
  /** The task or message whose manifest named the file. */
  x_message_id: WireId.optional(),
})

// They go into a header.
const Token = z.string().regex(/^[!-~]{1,4096}$/, 'must be printable ASCII')

export const Slot = z.object({
  slot_id: WireId,
  upload_uri: WireUri,
  commit_token: Token,
  upload_headers: z.object({ authorization: z.string().regex(/^[ -~]{1,4200}$/) }).optional(),
  /** How many bytes the receiver has. */
  x_offset: Decimal.default('0'),
  x_committed: z.boolean().default(false),
})

export const CommitBody = z.object({
  attachment_id: WireId,
  slot_id: WireId,
  commit_token: Token,
  size: Decimal,
  digest: WireDigest,
  object_encryption_mode: Unencrypted,
})

export const AbortBody = z.object({ attachment_id: WireId, slot_id: WireId })

export const TicketBody = z.object({
  attachment_id: WireId,
  object_uri: WireUri,
  requester_did: Did,
  message_security_profile: Protected,
  message_id: WireId,
  message_target_did: Did,
  one_time: z.boolean().optional(),
})

export const Ticket = z.object({
  download_ticket_b64u: Token,
  /** Where the file is now. A node's URL may have changed since its manifest. */
  x_object_uri: WireUri.optional(),
})

const FAULTS = {
  slot_not_found: [6000, 'not_found'],
  slot_expired: [6001, 'expired'],
  commit_token_invalid: [6002, 'unauthorized'],
  object_too_large: [6003, 'too_large'],
  grant_not_found: [6005, 'not_found'],
  unauthorized_requester: [6006, 'forbidden'],
  download_ticket_invalid: [6007, 'unauthorized'],
  ticket_binding_mismatch: [6008, 'forbidden'],
  ticket_expired: [6009, 'expired'],
  digest_mismatch: [6010, 'digest_mismatch'],
  object_unavailable: [6012, 'gone'],
} as const satisfies Record<string, [number, RefusalCode]>

/** A refusal under the number that P7 gives it. */
export function attachmentFault(
  name: keyof typeof FAULTS,
  message: string,
  options: { retryable?: boolean; hint?: string } = {},
): WireRefusal {
  const [number, code] = FAULTS[name]
  return new WireRefusal(code, message, { ...options, rpc: [number, `anp.attachment.${name}`] })
}
