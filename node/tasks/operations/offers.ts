import { statSync } from 'node:fs'
import { isAbsolute } from 'node:path'
import { z } from 'zod'
import { formatDuration, formatSize } from '../../../config/units.ts'
import { canonicalize, type Json } from '../../../did/json.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { FREE, TypedPrice } from '../../../protocol/price.ts'
import { compileSchema } from '../../../protocol/schema/index.ts'
import { AnyJson, Name } from '../../../protocol/shape.ts'
import { ENVELOPE_RESERVE_BYTES } from '../../../protocol/task.ts'
import { count, defineOperation, listOf, Paging, PositiveDuration, pageOf } from '../../core/api/operation.ts'
import { Who } from '../../identity/index.ts'
import { createWebhookSecret } from '../handlers/webhook.ts'
import { lookUpUser } from '../handlers/workspace.ts'
import { deriveOffer, type HandlerSpec, type OfferRecord } from '../offers.ts'
import type { Tasks } from '../tasks.ts'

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

const OfferInput = z.strictObject({
  name: Name,
  handler: z.discriminatedUnion('type', [Exec, Webhook, ...Plain]),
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

export type OfferOptions = Omit<z.input<typeof OfferInput>, 'name' | 'handler'>

const OfferView = z.object({
  name: z.string(),
  handler: z.discriminatedUnion('type', [Exec, Webhook.extend({ secret: z.string().optional() }), ...Plain]),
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

const DAY_MS = 86_400_000
const LONGEST_DEADLINE_MS = 3650 * DAY_MS
// A command is a process, so few run at once unless the operator says otherwise.
const DEFAULT_CONCURRENCY = { exec: 4, webhook: 32, pull: 256, function: 256 }
// In the answer to anp.negotiate a schema lies this deep.
const SCHEMA_NESTING = 4

function viewOffer(offer: OfferRecord, withSecret: boolean): OfferView {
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
  const handler =
    offer.handler.type === 'webhook' && !withSecret ? { ...offer.handler, secret: undefined } : offer.handler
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

async function readHandler(
  given: z.output<typeof OfferInput>,
  { core, offers, runner }: Tasks,
): Promise<HandlerSpec> {
  const { handler, name } = given
  if (handler.type === 'function' && !runner.functions.has(name)) {
    throw new Refusal('invalid_input', 'only a program that embeds the node can offer a function', {
      hint: 'Use exec, webhook or pull.',
    })
  }
  if (handler.type === 'webhook') {
    const before = offers.get(name)?.handler
    // The secret is kept, so that changing a price does not lock the node out of its agent.
    const secret = before?.type === 'webhook' ? before.secret : createWebhookSecret(core.random)
    return { ...handler, url: new URL(handler.url).href, secret }
  }
  if (handler.type !== 'exec') return handler
  if (process.platform === 'win32') {
    throw new Refusal('unsupported', 'commands need a POSIX shell', {
      hint: 'Use a webhook or pull offer, or WSL.',
    })
  }
  if (handler.cwd !== undefined && !statSync(handler.cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal('not_found', `the node has no folder ${handler.cwd}`, {
      hint: 'Name one that it has, with --cwd.',
    })
  }
  const uid = handler.user === undefined ? undefined : (await lookUpUser(handler.user)).uid
  if (uid !== undefined && process.getuid?.() !== 0) {
    throw new Refusal('forbidden', 'only a node that runs as root can run a command as another user', {
      hint: 'Leave out --user.',
    })
  }
  return handler
}

function checkOfferSchema(kind: string, schema: Json | undefined, maxDepth: number): void {
  if (schema === undefined) return
  try {
    canonicalize(schema, maxDepth - SCHEMA_NESTING)
    compileSchema(schema)
  } catch (error) {
    throw new Refusal('invalid_schema', `the ${kind} schema cannot be used: ${messageOf(error)}`)
  }
}

function checkDescriptionFits(record: OfferRecord, { core, offers, description }: Tasks): void {
  const { limits } = core.settings
  const all = [...offers.all().filter(({ name }) => name !== record.name), deriveOffer(record)]
  const room = Math.min(limits.description, limits.envelope)
  if (description.sizeWith(all.map(({ capability }) => capability)) + ENVELOPE_RESERVE_BYTES <= room) return
  throw new Refusal(
    'too_large',
    `with this offer the node's description would pass ${formatSize(room)} (limits.description)`,
    {
      hint: 'Shorten its schemas, or remove other offers.',
    },
  )
}

function noSuchOffer(name: string): Refusal {
  return new Refusal('not_found', `there is no offer named ${quote(name)}`, {
    hint: 'See "anp-node offer list".',
  })
}

export const offerOperations = {
  'offers.add': defineOperation({
    route: 'POST /v1/offers',
    summary: 'Offer a capability, in place of any offer of that name',
    scope: 'admin',
    input: OfferInput,
    output: OfferView,
    async handle(given, { principal }, tasks: Tasks) {
      const { core, offers, peers } = tasks
      const { timeout, deadline, ...rest } = given
      checkOfferSchema('input', given.inputSchema, core.settings.limits.depth)
      checkOfferSchema('output', given.outputSchema, core.settings.limits.depth)
      const record: OfferRecord = {
        ...rest,
        handler: await readHandler(given, tasks),
        allow: [...new Set(await Promise.all(given.allow.map((who) => peers.readRule(who, principal))))],
        timeoutMs: timeout,
        deadlineMs: deadline ?? Math.min(Math.max(DAY_MS, timeout * given.attempts), LONGEST_DEADLINE_MS),
        concurrency: given.concurrency ?? DEFAULT_CONCURRENCY[given.handler.type],
      }
      checkDescriptionFits(record, tasks)
      await core.transact((work) => {
        const { name, allow, price, handler } = record
        work.put(offers.table.keyOf(name), record)
        work.audit('offer.added', { name, allow, price, handler: handler.type, by: principal.name })
      })
      return viewOffer(record, true)
    },
  }),

  'offers.list': defineOperation({
    route: 'GET /v1/offers',
    summary: 'List the offers',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(OfferView),
    handle: (paging, _asker, { offers }: Tasks) =>
      pageOf(
        offers.all().map((offer) => viewOffer(offer, false)),
        ({ name }) => name,
        paging,
      ),
  }),

  'offers.show': defineOperation({
    route: 'GET /v1/offers/{name}',
    summary: "One offer, with its webhook's secret",
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: OfferView,
    handle({ name }, _asker, { offers }: Tasks) {
      const offer = offers.get(name)
      if (offer === undefined) throw noSuchOffer(name)
      return viewOffer(offer, true)
    },
  }),

  'offers.remove': defineOperation({
    route: 'DELETE /v1/offers/{name}',
    summary: 'Withdraw an offer. Running tasks finish, and waiting ones fail',
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: OfferView,
    handle: ({ name }, { principal }, { core, offers }: Tasks) =>
      core.transact(async (work) => {
        const record = await work.get<OfferRecord>(offers.table.keyOf(name))
        if (record === undefined) throw noSuchOffer(name)
        work.delete(offers.table.keyOf(name))
        work.audit('offer.removed', { name, by: principal.name })
        return viewOffer(record, false)
      }),
  }),
}
