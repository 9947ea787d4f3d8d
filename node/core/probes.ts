import { Hono } from 'hono'
import type { Core } from './core.ts'

/** What orchestrators and Prometheus ask, with no token. It names no peer and no space. */
export function createProbeApp({ intake, meters }: Core): Hono {
  return new Hono()
    .get('/healthz', (context) => context.json({ ok: true }))
    .get('/readyz', (context) => {
      const obstacle = intake.obstacle()
      if (obstacle === undefined) return context.json({ ok: true })
      const { code, message, hint } = obstacle
      if (code === 'gone') return context.json({ error: { code, message, hint } }, 410)
      return context.json({ error: { code, message, hint } }, 503, { 'retry-after': '1' })
    })
    .get('/metrics', async (context) =>
      context.body(await meters.text(), 200, { 'content-type': meters.contentType }),
    )
}
