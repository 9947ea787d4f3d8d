// An offer as the local API takes it and shows it.
import { isAbsolute } from 'node:path'
import { z } from 'zod'
import { formatDuration } from '../../../config/units.ts'
import { FREE, TypedPrice } from '../../../protocol/price.ts'
import { AnyJson, Name } from '../../../protocol/shape.ts'
import { count, PositiveDuration } from '../../core/api/operation.ts'
import { Who } from '../../identity/index.ts'
import { isWrapped, type OfferRecord } from '../offers.ts'

const Exec = z.strictObject({
  type: z.literal('exec'),
  command: z
    .string()
    .trim()
    .min(1, 'must not be empty')
    .max(32_000)
    .regex(/^[^\0]*$/, 'must be text'),
  cwd: z.string().refine(isAbsolute, 'must be an absolute path').optional(),
  user: z.string().min(1).optional(),
})
const Webhook = z.strictObject({
  type: z.literal('webhook'),
  url: z.url({ protocol: /^https?$/, error: 'must be an http or https URL' }),
})
const Plain = [
  z.strictObject({ type: z.literal('pull') }),
  z.strictObject({ type: z.literal('function') }),
] as const

const WrappedView = z.object({
  type: z.enum(['mcp', 'openapi', 'a2a']),
  group: z.string().describe('The name under which it was added, with the others of its service'),
  source: z.string(),
  operation: z.string(),
  url: z.string().optional(),
})

/** All of an offer but its handler. */
export const OfferTerms = z.strictObject({
  name: Name,
  allow: z.array(Who).max(1000).default([]).describe('Who may call. Nobody, unless given'),
  description: z.string().max(2000).default(''),
  tags: z.array(z.string().min(1).max(64)).max(32).default([]),
  inputSchema: AnyJson.optional(),
  outputSchema: AnyJson.optional(),
  price: TypedPrice.default(FREE),
  timeout: PositiveDuration.prefault('1h').describe('How long one attempt may run'),
  deadline: PositiveDuration.optional().describe('How long a task may take in all, as promised in the terms'),
  attempts: count(100).prefault(1).describe('More than 1 says that the handler is safe to repeat'),
  concurrency: count(10_000).optional(),
  unlisted: z.boolean().default(false),
})

export const OfferInput = OfferTerms.extend({
  handler: z.discriminatedUnion('type', [Exec, Webhook, ...Plain]),
})

export type OfferOptions = Omit<z.input<typeof OfferInput>, 'name' | 'handler'>

export const OfferView = z.object({
  name: z.string(),
  handler: z.discriminatedUnion('type', [
    Exec,
    Webhook.extend({ secret: z.string().optional() }),
    WrappedView,
    ...Plain,
  ]),
  allow: z.array(z.string()),
  description: z.string(),
  tags: z.array(z.string()),
  inputSchema: AnyJson.optional(),
  outputSchema: AnyJson.optional(),
  price: z.string(),
  timeout: z.string(),
  deadline: z.string(),
  attempts: z.number(),
  concurrency: z.number(),
  unlisted: z.boolean(),
})
export type OfferView = z.output<typeof OfferView>

export function viewOffer(offer: OfferRecord, withSecret: boolean): OfferView {
  const {
    name,
    allow,
    description,
    tags,
    inputSchema,
    outputSchema,
    price,
    attempts,
    concurrency,
    unlisted,
  } = offer
  let handler: OfferView['handler'] = isWrapped(offer.handler)
    ? WrappedView.parse(offer.handler)
    : offer.handler
  if (handler.type === 'webhook' && !withSecret) handler = { ...handler, secret: undefined }
  const times = { timeout: formatDuration(offer.timeoutMs), deadline: formatDuration(offer.deadlineMs) }
  return {
    name,
    handler,
    allow,
    description,
    tags,
    inputSchema,
    outputSchema,
    price,
    ...times,
    attempts,
    concurrency,
    unlisted,
  }
}
