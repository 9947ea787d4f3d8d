// ANP's direct messages (P3).
import { z } from 'zod'
import type { JsonObject } from '../did/json.ts'
import { messageOf, quote } from '../did/refusal.ts'
import { MANIFEST_TYPE, Manifests, safeMediaType, WireId } from './attachment.ts'
import { WireRefusal } from './errors.ts'
import { AnyObject, readShape, Time } from './shape.ts'

export const DIRECT_PROFILE = 'anp.direct.base.v1'
export const DIRECT_SEND = 'direct.send'
export const CONTENT_TYPES = ['text/plain', 'application/json', MANIFEST_TYPE] as const
export type ContentType = (typeof CONTENT_TYPES)[number]

export const POLICY_VIOLATION = [2001, 'direct.policy_violation'] as const
export const INVALID_PAYLOAD = [2002, 'direct.invalid_payload_shape'] as const

const Absent = z.never({ error: 'is not for this content type' }).optional()
const Body = z.object({
  conversation_id: WireId.optional(),
  reply_to_message_id: WireId.optional(),
  annotations: AnyObject.optional(),
  text: Absent,
  payload: Absent,
  payload_b64u: Absent,
})
const TextBody = Body.extend({ text: z.string() })
const JsonBody = Body.extend({ payload: AnyObject })
const FilesBody = Body.extend({
  payload: z.object({
    attachments: Manifests.refine((all) => all.length > 0, 'must not be empty'),
    caption: z.string().optional(),
  }),
})

export interface Content {
  contentType: ContentType
  /** With files, their caption. */
  text?: string | undefined
  json?: JsonObject | undefined
  manifests?: z.output<typeof Manifests> | undefined
  conversation?: string | undefined
  replyTo?: string | undefined
  annotations?: JsonObject | undefined
}

export const Accepted = z.object({
  accepted: z.literal(true),
  message_id: z.string(),
  accepted_at: Time,
  /** The receiver waits to be sent the files, as `meta.x_push` offered. */
  x_push: z.boolean().optional(),
})

/** What a body says, under the content type of its envelope. */
export function readContent(type: string, body: JsonObject): Content {
  const contentType = CONTENT_TYPES.find((one) => one === safeMediaType(type))
  if (contentType === undefined) {
    const message = `the content type ${quote(type)} is none of ${CONTENT_TYPES.join(', ')}`
    throw new WireRefusal('unsupported', message, { rpc: [1009, 'anp.unsupported_content_type'] })
  }
  if (contentType === MANIFEST_TYPE) {
    const { payload, ...rest } = readBody(FilesBody, body)
    return { contentType, text: payload.caption, manifests: payload.attachments, ...threadOf(rest) }
  }
  const { text, payload, ...rest } = readBody(contentType === 'text/plain' ? TextBody : JsonBody, body)
  return { contentType, text, json: payload, ...threadOf(rest) }
}

export function writeBody({ text, json, manifests, conversation, replyTo }: Content): JsonObject {
  const body: JsonObject = {}
  if (manifests !== undefined) body.payload = { attachments: manifests, ...(text && { caption: text }) }
  else if (json !== undefined) body.payload = json
  else body.text = text ?? ''
  if (conversation !== undefined) body.conversation_id = conversation
  if (replyTo !== undefined) body.reply_to_message_id = replyTo
  return body
}

function threadOf(body: z.output<typeof Body>): Pick<Content, 'conversation' | 'replyTo' | 'annotations'> {
  return {
    conversation: body.conversation_id,
    replyTo: body.reply_to_message_id,
    annotations: body.annotations,
  }
}

function readBody<Schema extends z.ZodType>(schema: Schema, body: JsonObject): z.output<Schema> {
  try {
    return readShape(schema, body, 'the body')
  } catch (error) {
    throw new WireRefusal('invalid_input', messageOf(error), { rpc: INVALID_PAYLOAD })
  }
}
