import type { HttpBindings } from '@hono/node-server'
import { type Context, Hono } from 'hono'
import { streamSSE } from 'hono/streaming'
import { ConfigError } from '../../../config/error.ts'
import { formatSize } from '../../../config/units.ts'
import { isObject, type JsonObject, parseJson } from '../../../did/json.ts'
import { messageOf, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Core } from '../core.ts'
import { readBody } from '../http.ts'
import { createProbeApp } from '../probes.ts'
import { chunksOf } from '../transfer.ts'
import { requireRight, requireScope } from './api.ts'
import { type ByteRoute, headersOf, liftRequestTimeout, toResponse, whileMoving } from './bytes.ts'
import type { ForeignRoute } from './foreign.ts'
import { describeApi, KEYED_ROUTES } from './openapi.ts'

type Env = { Bindings: Partial<HttpBindings> | undefined }

const STATUSES: Partial<Record<RefusalCode, number>> = {
  unauthorized: 401,
  price_exceeded: 402,
  budget_exceeded: 402,
  forbidden: 403,
  credential_required: 403,
  credential_revoked: 403,
  grant_expired: 403,
  grant_revoked: 403,
  not_found: 404,
  conflict: 409,
  duplicate_effect: 409,
  fenced: 409,
  forked: 409,
  gate_failed: 409,
  idempotency_conflict: 409,
  lease_lost: 409,
  needs_review: 409,
  forgotten: 410,
  gone: 410,
  stale: 410,
  too_large: 413,
  secret_detected: 422,
  rate_limited: 429,
  internal: 500,
  unreachable: 502,
  did_unresolvable: 502,
  unavailable: 503,
  status_unknown: 503,
}

const TRACED_ROUTES = ['POST /v1/tasks', 'POST /v1/hire']
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i
// A client may escape every character that is not ASCII, so a body can be larger than its value.
const BODY_ROOM = 3

/** The local API over HTTP. */
export function createApiApp(core: Core, version: string): Hono<Env> {
  const { api } = core
  const app = new Hono<Env>()

  // A web page can aim a browser at loopback, under its own origin or under a name that it rebinds.
  app.use(async (context, next) => {
    const { host = '', origin } = context.req.header()
    if (!LOOPBACK_HOST.test(host) || (origin !== undefined && origin !== `http://${host}`)) {
      throw new Refusal('forbidden', 'the local API answers only to localhost, and to no other web page', {
        hint: `Call it at ${api.url}, with no Origin header.`,
      })
    }
    await next()
  })
  app.route('/', createProbeApp(core))
  app.get('/v1/openapi.json', (context) => context.json(describeApi(api, version)))
  app.get('/v1/events', (context) => streamEvents(core, context))

  const on = (route: string, name: string, handle: (context: Context<Env>) => Promise<Response>): void => {
    const [method = '', path = ''] = route.split(' ')
    app.on(method, path.replace(/\{(\w+)\}/g, ':$1'), async (context) => {
      const startedMs = core.clock.monotonic()
      await api.catchUp(name)
      const response = await handle(context)
      core.meters.requests.observe(
        { listener: 'local', method: name },
        (core.clock.monotonic() - startedMs) / 1000,
      )
      return response
    })
  }
  for (const [name, { route }] of api.operations) on(route, name, (context) => answer(core, name, context))
  for (const [name, bytes] of api.byteRoutes)
    on(bytes.route, name, (context) => transfer(core, bytes, context))
  for (const foreign of api.foreignRoutes)
    on(foreign.route, foreign.name, (context) => serveForeign(core, foreign, context))
  for (const page of api.pageRoutes)
    on(page.route, 'console', async (context) => page.handle(tokenOf(context) ?? ''))

  app.notFound(() => {
    throw new Refusal('not_found', 'there is no such route', {
      hint: 'They are listed at /v1/openapi.json. After an upgrade, restart the node.',
    })
  })
  app.onError((error) => {
    const expected = error instanceof Refusal || error instanceof ConfigError
    if (!expected) core.log.error('api.failed', { reason: error.stack })
    const { code, message, hint } = expected
      ? error
      : new Refusal('internal', 'the node failed; its log says why')
    core.meters.refusals.inc({ listener: 'local', code })
    const headers = new Headers()
    if (code === 'unauthorized') headers.set('www-authenticate', 'Bearer')
    if (error instanceof Refusal && error.retryAfterMs !== undefined) {
      headers.set('retry-after', String(Math.ceil(error.retryAfterMs / 1000)))
    }
    return Response.json(
      { error: { code, message, hint } },
      { status: STATUSES[code as RefusalCode] ?? 400, headers },
    )
  })
  return app
}

async function answer(core: Core, name: string, context: Context<Env>): Promise<Response> {
  const { api } = core
  const token = tokenOf(context)
  const principal = await api.authenticate(token)
  const asker = new AbortController()
  const leave = (): void => asker.abort()
  // A request may wait for an hour, and its token must get nothing once it has been revoked.
  const unwatch = api.tokens.watch(token as string, leave)
  const { signal } = context.req.raw
  if (signal.aborted) leave()
  else signal.addEventListener('abort', leave)
  try {
    const input = await readInput(core, name, context)
    if (asker.signal.aborted) await api.authenticate(token)
    const output = await api.invoke(name, input, { principal, signal: asker.signal })
    if (asker.signal.aborted && 'wait' in input) await api.authenticate(token)
    return context.json(output as object)
  } finally {
    unwatch()
  }
}

async function transfer(
  { api, clock, log }: Core,
  route: ByteRoute,
  context: Context<Env>,
): Promise<Response> {
  const { req, env } = context
  const token = tokenOf(context)
  const principal = await api.authenticate(token)
  requireRight(principal, route)
  const input = readShape(route.input, { ...req.query(), ...req.param() }, 'the request')
  if ('send' in route) {
    const download = await route.send(input, principal)
    // The body of an answer to HEAD is dropped unread, which would leave the file open.
    if (req.raw.method === 'HEAD') return new Response(null, { headers: headersOf(download.size) })
    return toResponse(download, (error) => {
      log.error('download.failed', { reason: messageOf(error) })
      env?.outgoing?.destroy()
    })
  }
  const body = env?.incoming === undefined ? (req.raw.body ?? new Blob([]).stream()) : chunksOf(env.incoming)
  const chunks = whileMoving(body as AsyncIterable<Uint8Array>, clock, () => api.authenticate(token))
  const size = Number(req.header('content-length')) || undefined
  const restore = liftRequestTimeout(env?.incoming)
  try {
    return context.json(await route.receive(input, principal, { size, chunks }))
  } finally {
    restore()
  }
}

async function serveForeign(core: Core, route: ForeignRoute, context: Context<Env>): Promise<Response> {
  const { api, jobs } = core
  const { req, env } = context
  const token = tokenOf(context) ?? req.header('x-api-key')
  try {
    const principal = await api.authenticate(token)
    requireRight(principal, { ...route, scope: 'agent' })
    const body = await readObject(core, req.method === 'GET' ? undefined : { req, env }, 'envelope')
    const url = new URL(req.url)
    const signal = AbortSignal.any([req.raw.signal, jobs.signal])
    const answer = await route.handle({
      principal,
      signal,
      body,
      url,
      params: req.param(),
      headers: req.raw.headers,
    })
    if (answer instanceof Response) return answer
    return streamSSE(context, async (stream) => {
      try {
        for await (const event of answer) {
          await api.authenticate(token)
          if (stream.aborted) return
          await stream.write(event === undefined ? ':\n\n' : `data: ${JSON.stringify(event)}\n\n`)
        }
      } catch (error) {
        if (!(error instanceof Refusal) && !jobs.signal.aborted) throw error
      }
    })
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const { code, message, hint } = error
    // The first three members are Agent Protocol's form of an error, and the last is that of every other route.
    const said = { code, message, metadata: { hint }, error: { code, message, hint } }
    return Response.json(said, { status: STATUSES[code] ?? 422 })
  }
}

function tokenOf(context: Context<Env>): string | undefined {
  return /^Bearer +(\S+)$/i.exec(context.req.header('authorization') ?? '')?.[1]
}

async function readObject(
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

async function readInput(core: Core, name: string, { req, env }: Context<Env>): Promise<object> {
  const { limits } = core.settings
  const limit =
    core.api.operations.get(name)?.carriesValue && limits.value > limits.envelope ? 'value' : 'envelope'
  const body = await readObject(
    core,
    req.method === 'POST' || req.method === 'PUT' ? { req, env } : undefined,
    limit,
  )
  const key = KEYED_ROUTES.includes(`${req.method} ${req.routePath}`)
    ? req.header('idempotency-key')
    : undefined
  const { traceparent, tracestate } = TRACED_ROUTES.includes(`${req.method} ${req.routePath}`)
    ? req.header()
    : {}
  const trace = traceparent === undefined ? {} : { traceparent, tracestate }
  return { ...trace, ...body, ...req.query(), ...req.param(), ...(key === undefined ? {} : { key }) }
}

async function streamEvents({ api, events, jobs }: Core, context: Context<Env>): Promise<Response> {
  const token = tokenOf(context)
  await api.catchUp()
  requireScope(await api.authenticate(token), 'agent')
  const position = await events.positionOf(context.req.header('last-event-id') ?? context.req.query('after'))
  return streamSSE(context, async (stream) => {
    const reader = new AbortController()
    const stop = (): void => reader.abort()
    stream.onAbort(stop)
    jobs.signal.addEventListener('abort', stop)
    try {
      // An id with no data sets the reader's place, so that one which drops before any event misses none.
      await stream.write(`id: ${position}\n\n`)
      for await (const page of events.follow(position, reader.signal)) {
        // Asked again for each page, so that a revoked token stops hearing.
        const principal = await api.authenticate(token)
        const shown = page.filter((event) => api.eventFilters.every((allows) => allows(principal, event)))
        const frames = shown.map((event) => `id: ${event.id}\ndata: ${JSON.stringify(event)}\n\n`)
        await stream.write(frames.join('') || ':\n\n')
      }
    } catch (error) {
      if (!(error instanceof Refusal) && !jobs.signal.aborted) throw error
    } finally {
      jobs.signal.removeEventListener('abort', stop)
    }
  })
}
