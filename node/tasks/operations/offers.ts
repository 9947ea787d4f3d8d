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
import type { Principal } from '../../core/api/operation.ts'
import { count, defineOperation, listOf, Paging, PositiveDuration, pageOf } from '../../core/api/operation.ts'
import type { Work } from '../../core/work.ts'
import { Who } from '../../identity/index.ts'
import { createWebhookSecret } from '../handlers/webhook.ts'
import { lookUpUser } from '../handlers/workspace.ts'
import { deriveOffer, type HandlerSpec, isWrapped, type Offer, type OfferRecord } from '../offers.ts'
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

const OfferInput = OfferTerms.extend({ handler: z.discriminatedUnion('type', [Exec, Webhook, ...Plain]) })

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

const DAY_MS = 86_400_000
const LONGEST_DEADLINE_MS = 3650 * DAY_MS
// A command is a process, so few run at once unless the operator says otherwise.
const DEFAULT_CONCURRENCY = { exec: 4, mcp: 4, webhook: 32, openapi: 32, a2a: 32, pull: 256, function: 256 }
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
  if (handler.type === 'exec') await checkCommand(handler)
  return handler
}

export async function checkCommand(handler: {
  cwd?: string | undefined
  user?: string | undefined
}): Promise<void> {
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
}

export function checkOfferSchema(kind: string, schema: Json | undefined, maxDepth: number): void {
  if (schema === undefined) return
  try {
    canonicalize(schema, maxDepth - SCHEMA_NESTING)
    compileSchema(schema)
  } catch (error) {
    throw new Refusal('invalid_schema', `the ${kind} schema cannot be used: ${messageOf(error)}`)
  }
}

function checkDescriptionFits(all: Offer[], { core, description }: Tasks): void {
  const { limits } = core.settings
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

const inGroup = ({ offers }: Tasks, group: string | undefined): Offer[] =>
  offers.all().filter(({ handler }) => isWrapped(handler) && handler.group === group)

function withdraw({ offers }: Tasks, work: Work, name: string, by: Principal): void {
  work.delete(offers.table.keyOf(name))
  work.audit('offer.removed', { name, by: by.name })
}

/** Stores offers that admit the same callers, in one write. They replace those of their names, and all of `group`. */
export async function putOffers(
  tasks: Tasks,
  wanted: (z.output<typeof OfferTerms> & { handler: HandlerSpec })[],
  by: Principal,
  group?: string,
): Promise<OfferView[]> {
  const { core, offers, peers } = tasks
  for (const { inputSchema, outputSchema } of wanted) {
    checkOfferSchema('input', inputSchema, core.settings.limits.depth)
    checkOfferSchema('output', outputSchema, core.settings.limits.depth)
  }
  const allow = [...new Set(await Promise.all(wanted[0]?.allow.map((who) => peers.readRule(who, by)) ?? []))]
  const records = wanted.map(
    ({ timeout, deadline, ...rest }): OfferRecord => ({
      ...rest,
      allow,
      timeoutMs: timeout,
      deadlineMs: deadline ?? Math.min(Math.max(DAY_MS, timeout * rest.attempts), LONGEST_DEADLINE_MS),
      concurrency: rest.concurrency ?? DEFAULT_CONCURRENCY[rest.handler.type],
    }),
  )
  const isReplaced = ({ name }: Offer): boolean => records.some((record) => record.name === name)
  const going = inGroup(tasks, group).filter((offer) => !isReplaced(offer))
  const staying = offers.all().filter((offer) => !isReplaced(offer) && !going.includes(offer))
  checkDescriptionFits([...staying, ...records.map(deriveOffer)], tasks)
  await core.transact((work) => {
    for (const { name } of going) withdraw(tasks, work, name, by)
    for (const record of records) {
      const { name, price, handler } = record
      work.put(offers.table.keyOf(name), record)
      work.audit('offer.added', { name, allow, price, handler: handler.type, by: by.name })
    }
  })
  return records.map((record) => viewOffer(record, true))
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
      const [view] = await putOffers(
        tasks,
        [{ ...given, handler: await readHandler(given, tasks) }],
        principal,
      )
      return view as OfferView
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
    summary:
      'Withdraw an offer, or all that were wrapped under a name. Running tasks finish, and waiting ones fail',
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: OfferView,
    handle: ({ name }, { principal }, tasks: Tasks) =>
      tasks.core.transact(async (work) => {
        const named = await work.get<OfferRecord>(tasks.offers.table.keyOf(name))
        const all = named === undefined ? inGroup(tasks, name) : [named]
        if (all[0] === undefined) throw noSuchOffer(name)
        for (const one of all) withdraw(tasks, work, one.name, principal)
        return viewOffer(all[0], false)
      }),
  }),
}
