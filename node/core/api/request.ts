import type { HttpBindings } from '@hono/node-server'
import { type Context } from 'hono'
import { formatSize } from '../../../config/units.ts'
import { isObject, type JsonObject, parseJson } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { readBody } from '../http.ts'
import { KEYED_ROUTES } from './openapi.ts'

export type Env = { Bindings: Partial<HttpBindings> | undefined }

const TRACED_ROUTES = ['POST /v1/tasks', 'POST /v1/hire']
// A client may escape every character that is not ASCII, so a body can be larger than its value.
const BODY_ROOM = 3

export const headerOf = ({ env }: Pick<Context<Env>, 'env'>, name: string): string | undefined =>
  env?.incoming?.headers[name] as string | undefined

export function tokenOf(context: Context<Env>): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headerOf(context, 'authorization') ?? '')?.[1]
}

export async function readObject(
  { settings: { limits } }: Core,
  from: Pick<Context<Env>, 'req' | 'env'> | undefined,
  limit: 'value' | 'envelope',
): Promise<JsonObject> {
  const bytes = from
    ? await readBody(from.req.raw, from.env?.incoming, BODY_ROOM * limits[limit])
    : new Uint8Array()
  if (bytes === undefined) {
    throw new Refusal(
      'too_large',
      `the request is larger than ${formatSize(limits[limit])} (limits.${limit})`,
      {
        hint: 'Send less, or raise the limit on both nodes.',
      },
    )
  }
  const body = bytes.length === 0 ? {} : parseJson(bytes, limits.depth)
  if (!isObject(body)) throw new Refusal('invalid_input', 'the request body must be a JSON object')
  return body
}

export async function readInput(core: Core, name: string, { req, env }: Context<Env>): Promise<object> {
  const { limits } = core.settings
  const limit =
    core.api.operations.get(name)?.carriesValue && limits.value > limits.envelope ? 'value' : 'envelope'
  const body = await readObject(
    core,
    req.method === 'POST' || req.method === 'PUT' ? { req, env } : undefined,
    limit,
  )
  const route = `${req.method} ${req.routePath}`
  const key = KEYED_ROUTES.includes(route) ? headerOf({ env }, 'idempotency-key') : undefined
  const traceparent = TRACED_ROUTES.includes(route) ? headerOf({ env }, 'traceparent') : undefined
  const trace = traceparent === undefined ? {} : { traceparent, tracestate: headerOf({ env }, 'tracestate') }
  return { ...trace, ...body, ...req.query(), ...req.param(), ...(key === undefined ? {} : { key }) }
}
