import { readFile } from 'node:fs/promises'
import type { PageRoute } from '../core/api/api.ts'
import type { Sessions } from './sessions.ts'

const BUILT = new URL(
  import.meta.url.endsWith('.ts') ? '../../dist/console/' : '../../console/',
  import.meta.url,
)

const FILES = {
  '': ['index.html', 'text/html; charset=utf-8'],
  'console.js': ['console.js', 'text/javascript; charset=utf-8'],
  'console.css': ['console.css', 'text/css; charset=utf-8'],
  'icon.svg': ['icon.svg', 'image/svg+xml'],
} as const

// With no policy for trusted types, no string can become markup at all.
const POLICY = `default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'`

const HEADERS = {
  'content-security-policy': POLICY,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
}

/** The page holds nothing of the node's. Its session is a bearer token, since a cookie would go to every port of localhost. */
export function pageRoutes(sessions: Sessions): PageRoute[] {
  return [
    {
      route: 'GET /console',
      handle: () => new Response(null, { status: 308, headers: { location: '/console/' } }),
    },
    ...Object.entries(FILES).map(([path, [name, type]]) => ({
      route: `GET /console/${path}`,
      handle: async () =>
        new Response(await readFile(new URL(name, BUILT)), { headers: { ...HEADERS, 'content-type': type } }),
    })),
    {
      route: 'POST /console/session',
      handle: async (code) => Response.json({ token: await sessions.begin(code) }, { headers: HEADERS }),
    },
    {
      route: 'DELETE /console/session',
      handle(token) {
        sessions.end(token)
        return Response.json({})
      },
    },
  ]
}
