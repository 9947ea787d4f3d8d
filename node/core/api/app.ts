import type { HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { type Context, Hono } from 'hono'
import { ConfigError } from '../../../config/error.ts'
import { messageOf, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Core } from '../core.ts'
import { createProbeApp } from '../probes.ts'
import { chunksOf } from '../transfer.ts'
import { requireRight } from './api.ts'
import { type ByteRoute, headersOf, liftRequestTimeout, toResponse, whileMoving } from './bytes.ts'
import { describeApi } from './openapi.ts'
import { type Env, headerOf, readInput, tokenOf } from './request.ts'
import { streamEvents } from './serve-events.ts'
import { serveForeign } from './serve-foreign.ts'
import { STATUSES } from './statuses.ts'

const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i

/** The local API over HTTP. */
export function createApiApp(core: Core, version: string): Hono<Env> {
  const { api } = core
  const app = new Hono<Env>()

  // A web page can aim a browser at loopback, under its own origin or under a name that it rebinds.
  app.use(async (context, next) => {
    const [host = '', origin] = [headerOf(context, 'host'), headerOf(context, 'origin')]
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
      core.meters.requests.observe((core.clock.monotonic() - startedMs) / 1000, 'local', name)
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
  // Node's own objects are used, since making a web Request and Response costs a fifth of a task.
  const { outgoing } = context.env as HttpBindings
  if (outgoing.closed) leave()
  else outgoing.once('close', leave)
  try {
    const input = await readInput(core, name, context)
    if (asker.signal.aborted) await api.authenticate(token)
    const output = await api.invoke(name, input, { principal, signal: asker.signal })
    if (asker.signal.aborted && 'wait' in input) await api.authenticate(token)
    const text = JSON.stringify(output)
    outgoing
      .writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) })
      .end(text)
    return RESPONSE_ALREADY_SENT
  } finally {
    outgoing.off('close', leave)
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
