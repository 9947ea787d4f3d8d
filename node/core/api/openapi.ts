import { z } from 'zod'
import type { Api } from './api.ts'

type Schema = { properties?: Record<string, object>; required?: string[] }

/** The routes on which `key` is the Idempotency-Key header. Elsewhere it is a member like any other. */
export const KEYED_ROUTES: string[] = ['POST /v1/tasks', 'POST /v1/hire', 'POST /v1/messages']

const Failure = z.object({
  error: z.object({ code: z.string(), message: z.string(), hint: z.string().optional() }),
})

function toSchema(type: z.ZodType, io: 'input' | 'output'): Schema {
  const { $schema: _dialect, ...schema } = z.toJSONSchema(type, { io, unrepresentable: 'any' })
  // Later versions add members to results, and a client must not take that for an error.
  const opened = JSON.stringify(schema, (key, value: unknown) =>
    io === 'output' && key === 'additionalProperties' && value === false ? undefined : value,
  )
  return JSON.parse(opened) as Schema
}

const json = (schema: object): object => ({ 'application/json': { schema } })
const BYTES = { 'application/octet-stream': {} }
const FAILURE = { description: 'A refusal', content: json({ $ref: '#/components/schemas/Failure' }) }
const probe = (operationId: string, summary: string): object => ({
  get: { operationId, summary, security: [], responses: { 200: { description: 'Yes' }, default: FAILURE } },
})

const FIXED_PATHS = {
  '/healthz': probe('health', 'Whether the process answers'),
  '/readyz': probe('ready', 'Whether the node takes new work'),
  '/metrics': probe('metrics', "Metrics, in Prometheus's text format"),
  '/v1/events': {
    get: {
      operationId: 'events',
      summary: 'Server-sent events, from now or from after a given one (agent token)',
      parameters: [
        { name: 'Last-Event-ID', in: 'header', schema: { type: 'string' } },
        { name: 'after', in: 'query', schema: { type: 'string' } },
      ],
      responses: {
        200: { description: 'The stream', content: { 'text/event-stream': {} } },
        default: FAILURE,
      },
    },
  },
}

/** The OpenAPI 3.1 document of the operations as they are defined. */
export function describeApi(api: Api, version: string): object {
  const paths: Record<string, object> = { ...FIXED_PATHS }
  for (const [name, defined] of [...api.operations, ...api.byteRoutes]) {
    const { route, summary, scope, input } = defined
    const takesBytes = 'receive' in defined
    const [method = '', path = ''] = route.split(' ')
    const { properties = {}, required = [] } = toSchema(input, 'input')
    const placeOf = (member: string): string => {
      if (path.includes(`{${member}}`)) return 'path'
      if (member === 'key' && KEYED_ROUTES.includes(route)) return 'header'
      return takesBytes || member === 'wait' || method === 'GET' || method === 'DELETE' ? 'query' : 'body'
    }
    const members = Object.entries(properties)
    const inBody = members.filter(([member]) => placeOf(member) === 'body')
    const body = {
      type: 'object',
      properties: Object.fromEntries(inBody),
      required: required.filter((member) => placeOf(member) === 'body'),
      additionalProperties: false,
    }
    const jsonBody =
      inBody.length === 0 ? undefined : { required: body.required.length > 0, content: json(body) }
    const operation = {
      operationId: name,
      summary: `${summary} (${scope} token)`,
      parameters: members
        .filter(([member]) => placeOf(member) !== 'body')
        .map(([member, schema]) => ({
          name: placeOf(member) === 'header' ? 'Idempotency-Key' : member,
          in: placeOf(member),
          required: required.includes(member),
          schema,
        })),
      requestBody: takesBytes ? { required: true, content: BYTES } : jsonBody,
      responses: {
        200: {
          description: 'Done',
          content: 'output' in defined ? json(toSchema(defined.output, 'output')) : BYTES,
        },
        default: FAILURE,
      },
    }
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation }
  }
  for (const { name, route, summary } of api.foreignRoutes) {
    const [method = '', path = ''] = route.split(' ')
    const parameters = [...path.matchAll(/\{(\w+)\}/g)].map(([, member]) => ({
      name: member,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    }))
    const responses = { '2XX': { description: 'As its own protocol says' }, default: FAILURE }
    paths[path] = {
      ...paths[path],
      [method.toLowerCase()]: {
        operationId: name,
        summary: `${summary} (agent token)`,
        parameters,
        responses,
      },
    }
  }
  return {
    openapi: '3.1.0',
    info: { title: 'anp-node local API', version },
    servers: [{ url: api.url.startsWith('unix:') ? 'http://localhost' : api.url }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      schemas: { Failure: toSchema(Failure, 'output') },
    },
  }
}
