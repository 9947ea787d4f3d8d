import { isAbsolute } from 'node:path'
import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import { defineOperation } from '../../core/api/operation.ts'
import {
  checkCommand,
  checkOfferSchema,
  OfferTerms,
  OfferView,
  putOffers,
  shorten,
  type Wrapped,
} from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { toName } from '../outward/remote.ts'
import { listSkills } from './a2a.ts'
import { listTools } from './mcp.ts'
import { listOperations } from './openapi.ts'
import type { Piece } from './service.ts'

const Url = z
  .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
  .refine(
    (url) => !URL.parse(url)?.username && !URL.parse(url)?.password,
    'must not hold a password; send that in a header',
  )
const Headers = z
  .record(
    z.string().regex(/^[\w-]{1,100}$/, 'must be the name of a header'),
    z.string().regex(/^[ -~]{0,8192}$/, 'must be printable ASCII'),
  )
  .default({})
  .describe('Sent with each request to the service, and shown to nobody')
const Server = Url.optional().describe('Where requests go, in place of what the description says')

const Service = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('mcp'),
    source: z
      .string()
      .trim()
      .min(1)
      .max(32_000)
      .regex(/^[^\0]*$/, 'must be text')
      .describe('A shell line that starts the server, or its URL'),
    cwd: z.string().refine(isAbsolute, 'must be an absolute path').optional(),
    user: z.string().min(1).optional(),
    headers: Headers,
  }),
  z.strictObject({
    type: z.literal('openapi'),
    source: z.string().min(1).max(4096).describe("The document's URL, or with `text`, its name"),
    text: z.string().optional().describe('The document, in JSON or YAML'),
    server: Server,
    headers: Headers,
  }),
  z.strictObject({
    type: z.literal('a2a'),
    source: Url.describe("The agent's card"),
    server: Server,
    headers: Headers,
  }),
])

const Input = OfferTerms.extend({
  service: Service,
  only: z
    .array(z.string().min(1).max(500))
    .max(1000)
    .default([])
    .describe('The tools, operations or skills to offer. An API needs some; otherwise all are'),
})
type Input = z.output<typeof Input>

const isUrl = (source: string): boolean => /^https?:\/\//i.test(source)
const withoutQuery = (url: string): string => url.replace(/\?.*/, '')

async function piecesOf(bridges: Bridges, { service, only }: Input): Promise<Piece[]> {
  const { source } = service
  const headers = Object.fromEntries(
    Object.entries(service.headers).map(([name, value]) => [name.toLowerCase(), value]),
  )
  if (isUrl(source) || (service.type === 'openapi' && service.text === undefined))
    readShape(Url, source, 'the source')
  if (service.type === 'openapi') return listOperations(bridges, { ...service, headers }, only)
  if (service.type === 'a2a')
    return listSkills(bridges, { url: source, server: service.server, headers }, only)
  if (isUrl(source)) return listTools(bridges, { url: source, headers }, only)
  if (Object.keys(headers).length > 0)
    throw new Refusal('invalid_input', 'a command is sent no headers', {
      hint: 'Set variables in its shell line instead.',
    })
  const { cwd, user } = service
  await checkCommand(service)
  return listTools(bridges, { command: source, ...(cwd && { cwd }), ...(user && { user }) }, only)
}

export const wrapOperations = {
  'offers.wrap': defineOperation({
    route: 'POST /v1/offers/wrap',
    summary:
      "Offer an MCP server's tools, an API's operations or an A2A agent's skills, in place of all that were wrapped under that name",
    scope: 'admin',
    input: Input,
    output: z.object({
      items: z.array(OfferView),
      notes: z.array(z.string()).describe('What could not be carried over'),
    }),
    carriesValue: true,
    async handle(given, { principal }, bridges: Bridges) {
      const { core, tasks } = bridges
      const { service, only, name: group, ...terms } = given
      const isOne = only.length === 1
      if (!isOne && (terms.inputSchema ?? terms.outputSchema) !== undefined)
        throw new Refusal('invalid_input', 'a schema of your own fits one offer only', {
          hint: 'Choose that with one --only.',
        })
      const notes: string[] = []
      const usable = (
        kind: 'input' | 'output',
        { name }: Piece,
        schema: Json | undefined,
      ): Json | undefined => {
        try {
          checkOfferSchema(kind, schema, core.settings.limits.depth)
          return schema
        } catch (error) {
          notes.push(`The ${kind} of ${quote(name)} is left for the service to check: ${messageOf(error)}`)
          return kind === 'input' && service.type !== 'a2a' ? { type: 'object' } : undefined
        }
      }
      const offers = (await piecesOf(bridges, given)).map((piece) => {
        const { url, call } = piece
        const source = isUrl(service.source) ? withoutQuery(service.source) : service.source
        const handler: Wrapped = { type: service.type, group, source, operation: piece.name, url, call }
        const tags = piece.tags.filter((tag) => tag !== '').map((tag) => shorten(tag, 64))
        return {
          ...terms,
          name: isOne ? group : toName(`${group}.${toName(piece.name)}`),
          description:
            (isOne && terms.description) || shorten(`${terms.description} ${piece.description}`.trim(), 2000),
          tags: [...new Set([...terms.tags, ...tags])].slice(0, 32),
          inputSchema: terms.inputSchema ?? usable('input', piece, piece.inputSchema),
          outputSchema: terms.outputSchema ?? usable('output', piece, piece.outputSchema),
          handler,
        }
      })
      const twin = offers.find((offer, at) => offers.findIndex(({ name }) => name === offer.name) !== at)
      if (twin !== undefined)
        throw new Refusal('conflict', `two of them would both be named ${twin.name}`, {
          hint: 'Add each under a name of its own, with one --only.',
        })
      for (const { name } of isOne ? [] : offers) {
        const { handler } = tasks.offers.get(name) ?? {}
        if (handler === undefined || ('group' in handler && handler.group === group)) continue
        throw new Refusal('conflict', `there is already another offer named ${name}`, {
          hint: `Choose another name, or first run "anp-node offer remove ${name}".`,
        })
      }
      return { items: await putOffers(tasks, offers, principal, group), notes }
    },
  }),
}
