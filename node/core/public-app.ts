import type { HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { type Context, Hono } from 'hono'
import { codeOf } from '../../did/refusal.ts'
import { toRpcError } from '../../protocol/errors.ts'
import type { Core } from './core.ts'
import { serveEndpoint } from './endpoint.ts'
import { memoize } from './memo.ts'
import { answerTransfer } from './serve-transfer.ts'
import { TRANSFER_PATH } from './transfer.ts'

export const MESSAGES_PATH = '/anp'

/** Makes the JSON text of a public document. */
export type Page = () => Promise<string> | string

export interface PageRequest {
  /** The path under the node's URL. */
  path: string
  /** The path as it came. */
  whole: string
  /** The sender's word, which may choose among our own documents and nothing else. */
  host: string
  query: (name: string) => string | undefined
}

type Env = { Bindings: Partial<HttpBindings> | undefined }

const JSON_HEADERS = { 'content-type': 'application/json', 'x-content-type-options': 'nosniff' }
const STATUSES: Record<string, 413 | 429 | 503> = { too_large: 413, rate_limited: 429, unavailable: 503 }

const parseUrl = memoize((url) => new URL(url))

export const basePathOf = memoize((url) => new URL(url).pathname.replace(/\/$/, ''))

/** What the world can reach: the public documents, the gate, the bridges, and files for those who hold a ticket. */
export function createPublicApp(core: Core): Hono<Env> {
  const { settings, self } = core

  // A proxy may or may not strip the path of the node's URL, and after a move, peers still use earlier ones.
  const spellingsOf = (whole: string): string[] => {
    const bases = self.url === undefined ? [] : [self.url, ...self.formerUrls].map(basePathOf)
    const under = bases
      .filter((base) => whole.startsWith(base))
      .map((base) => whole.slice(base.length) || '/')
    return [...under, whole]
  }

  // Behind a proxy every request comes from it, and only the entry that it added last can be believed.
  const sourceOf = ({ env }: Context<Env>): string | undefined => {
    const url = parseUrl(self.url ?? 'http://localhost')
    if (url.hostname === 'localhost') return undefined
    if (settings.tls.cert !== undefined) return env?.incoming?.socket.remoteAddress
    return (
      String(env?.incoming?.headers['x-forwarded-for'] ?? '')
        .split(',')
        .at(-1)
        ?.trim() || undefined
    )
  }

  const tryEndpoints = (context: Context<Env>): Promise<Response> | undefined => {
    const { raw, path: whole } = context.req
    for (const path of spellingsOf(whole)) {
      for (const find of core.endpoints) {
        const endpoint = find(raw.method, path)
        if (endpoint === undefined) continue
        const place = { url: self.url + path + new URL(raw.url).search, source: sourceOf(context) }
        return serveEndpoint(core, endpoint, raw, context.env ?? {}, place)
      }
    }
    return undefined
  }

  const app = new Hono<Env>()
  app.post('*', async (context) => {
    const { path } = context.req
    if (path !== MESSAGES_PATH && !spellingsOf(path).includes(MESSAGES_PATH))
      return tryEndpoints(context) ?? context.notFound()
    const bytes = await core.gate.lobby.bodies.read(context.req.raw, context.env)
    const { text, refusal, isUnproven } = await core.gate.receive(bytes, sourceOf(context))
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
    const answer = (): void => void outgoing.writeHead(status, headers).end(text)
    if (isUnproven && status === 429) core.gate.lobby.stall(answer)
    else answer()
    return RESPONSE_ALREADY_SENT
  })
  const isTransfer = (whole: string): boolean =>
    spellingsOf(whole).some((path) => path.startsWith(TRANSFER_PATH))
  app.put('*', ({ req, env, notFound }) =>
    isTransfer(req.path) ? answerTransfer(core.serveTransfer, req.raw, env) : notFound(),
  )
  app.get('*', async (context) => {
    const { path: whole, url } = context.req
    const host = (context.req.header('x-forwarded-host') ?? new URL(url).host)
      .replace(/:443$/, '')
      .toLowerCase()
    await core.replicas.sync()
    const query = (name: string): string | undefined => context.req.query(name)
    for (const path of spellingsOf(whole)) {
      for (const find of core.pages) {
        const page = find({ path, whole, host, query })
        if (page !== undefined)
          return context.body(await page(), 200, { ...JSON_HEADERS, 'cache-control': 'no-cache' })
      }
    }
    if (context.req.method === 'GET' && isTransfer(whole))
      return answerTransfer(core.serveTransfer, context.req.raw, context.env)
    return tryEndpoints(context) ?? context.notFound()
  })
  app.notFound((context) =>
    context.json({ error: { code: 'not_found', message: 'nothing is served here' } }, 404),
  )
  app.onError((error, context) => {
    if (codeOf(error) === 'gone')
      return context.json({ error: { code: 'gone', message: error.message } }, 410)
    if (codeOf(error) === 'rate_limited') {
      const refusal = toRpcError(core.gate.lobby.explain(error))
      return context.json({ jsonrpc: '2.0', id: null, error: refusal }, 429, { 'retry-after': '1' })
    }
    core.log.debug('request.broken', { reason: error.message })
    return context.json({ error: { code: 'unavailable', message: 'try again shortly' } }, 503, {
      'retry-after': '1',
    })
  })
  return app
}
