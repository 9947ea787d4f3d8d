import { type Context } from 'hono'
import { streamSSE } from 'hono/streaming'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { requireScope } from './api.ts'
import { type Env, tokenOf } from './request.ts'

export async function streamEvents({ api, events, jobs }: Core, context: Context<Env>): Promise<Response> {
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
