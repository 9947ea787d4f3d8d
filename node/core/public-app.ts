import type { HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { type Context, Hono } from 'hono'
import type { Core } from './core.ts'
import { readBody } from './http.ts'

export const MESSAGES_PATH = '/anp'

type Env = { Bindings: Partial<HttpBindings> | undefined }

const JSON_HEADERS = { 'content-type': 'application/json', 'x-content-type-options': 'nosniff' }
const STATUSES: Record<string, 413 | 429 | 503> = { too_large: 413, rate_limited: 429, unavailable: 503 }

/** What the world can reach: the public documents, and the gate. Nothing here depends on `Host`. */
export function createPublicApp(core: Core): Hono<Env> {
  const { settings, self } = core
  const url = new URL(self.url ?? 'http://localhost')
  const base = url.pathname.replace(/\/$/, '')
  const behindProxy = url.protocol === 'https:' && settings.tls.cert === undefined

  // Behind a proxy every request comes from it, and only the entry that it added last can be believed.
  const sourceOf = ({ env }: Context<Env>): string | undefined => {
    if (url.hostname === 'localhost') return undefined
    if (!behindProxy) return env?.incoming?.socket.remoteAddress
    return (
      String(env?.incoming?.headers['x-forwarded-for'] ?? '')
        .split(',')
        .at(-1)
        ?.trim() || undefined
    )
  }

  const app = new Hono<Env>()
  // A proxy may or may not strip the path of the node's URL, so both spellings are served.
  app.on('POST', [...new Set([base + MESSAGES_PATH, MESSAGES_PATH])], async (context) => {
    const bytes = await readBody(context.req.raw, context.env?.incoming, settings.limits.envelope)
    const { text, refusal } = await core.gate.receive(bytes, sourceOf(context))
    const status = STATUSES[refusal?.code ?? ''] ?? 200
    const headers: Record<string, string> = {
      'content-length': String(Buffer.byteLength(text)),
      ...JSON_HEADERS,
    }
    if (refusal?.retryAfterMs !== undefined)
      headers['retry-after'] = String(Math.ceil(refusal.retryAfterMs / 1000))
    if (bytes === undefined) headers.connection = 'close'
    const outgoing = context.env?.outgoing
    if (outgoing === undefined) return new Response(text, { status, headers })
    // Written directly, since a web Response makes a stream for each answer.
    outgoing.writeHead(status, headers).end(text)
    return RESPONSE_ALREADY_SENT
  })
  app.get('*', async (context) => {
    const { path } = context.req
    const under = path.startsWith(base) ? path.slice(base.length) || '/' : path
    const page = core.pages.get(under) ?? core.pages.get(path)
    if (page === undefined) return context.notFound()
    return context.body(await page(), 200, { ...JSON_HEADERS, 'cache-control': 'no-cache' })
  })
  app.notFound((context) =>
    context.json({ error: { code: 'not_found', message: 'nothing is served here' } }, 404),
  )
  app.onError((error, context) => {
    core.log.debug('request.broken', { reason: error.message })
    return context.json({ error: { code: 'unavailable', message: 'try again shortly' } }, 503)
  })
  return app
}
