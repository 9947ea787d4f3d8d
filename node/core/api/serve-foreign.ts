import { type Context } from 'hono'
import { type SSEStreamingApi, streamSSE } from 'hono/streaming'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { requireRight } from './api.ts'
import type { ForeignRoute } from './foreign.ts'
import { type Env, readObject, tokenOf } from './request.ts'
import { STATUSES } from './statuses.ts'

export async function serveForeign(
  core: Core,
  route: ForeignRoute,
  context: Context<Env>,
): Promise<Response> {
  const { api, jobs } = core
  const { req, env } = context
  const token = tokenOf(context) ?? req.header('x-api-key')
  try {
    const principal = await api.authenticate(token)
    requireRight(principal, { ...route, scope: 'agent' })
    const body = await readObject(core, req.method === 'GET' ? undefined : { req, env }, 'envelope')
    const url = new URL(req.url)
    // The signal lasts as long as the answer, which for a stream is longer than this call.
    return await new Promise<Response>((resolve, reject) => {
      const serve = async (signal: AbortSignal): Promise<void> => {
        const answer = await route.handle({
          principal,
          signal,
          body,
          url,
          params: req.param(),
          headers: req.raw.headers,
        })
        if (answer instanceof Response) return resolve(answer)
        await new Promise<void>((end) =>
          resolve(streamSSE(context, (stream) => relay(core, answer, stream, token).finally(end))),
        )
      }
      jobs.stoppable(req.raw.signal, serve).catch(reject)
    })
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const { code, message, hint } = error
    // The first three members are Agent Protocol's form of an error, and the last is that of every other route.
    const said = { code, message, metadata: { hint }, error: { code, message, hint } }
    return Response.json(said, { status: STATUSES[code] ?? 422 })
  }
}

async function relay(
  { api, jobs }: Core,
  events: AsyncIterable<unknown>,
  stream: SSEStreamingApi,
  token: string | undefined,
): Promise<void> {
  try {
    for await (const event of events) {
      await api.authenticate(token)
      if (stream.aborted) return
      await stream.write(event === undefined ? ':\n\n' : `data: ${JSON.stringify(event)}\n\n`)
    }
  } catch (error) {
    if (!(error instanceof Refusal) && !jobs.signal.aborted) throw error
  }
}
