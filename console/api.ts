// The local API, as the package's own client types it.
import { ApiError } from '../client/api-error.ts'
import { type Calls, createCalls, type OutputOf } from '../client/calls.ts'
import { toRequest } from '../client/request.ts'

export { ApiError, type OutputOf }
export type Task = OutputOf<'tasks.get'>
export type Grant = OutputOf<'grants.list'>['items'][number]
export type AuditEntry = OutputOf<'audit.list'>['items'][number]

const SESSION = 'session'

/** Tells `signedOut` when the node no longer knows the session. */
export const session = new EventTarget()

export async function send(
  path: string,
  init: RequestInit = {},
  token = localStorage.getItem(SESSION),
): Promise<Response> {
  const headers = { authorization: `Bearer ${token}` }
  const response = await fetch(path, { ...init, headers }).catch((error: unknown) => {
    if (init.signal?.aborted) throw error
    throw new ApiError('node_unreachable', 'the node is not answering', 'Start it with "anp-node start".')
  })
  if (response.ok) return response
  const { error } = (await response.json().catch(() => ({}))) as { error?: ApiError }
  // A peer's refusal can have this code too, so the session is asked about by itself.
  if (response.status === 401 && path === '/v1/token') session.dispatchEvent(new Event('signedOut'))
  else if (response.status === 401 && path.startsWith('/v1/')) await send('/v1/token')
  throw new ApiError(error?.code ?? 'unavailable', error?.message ?? 'the node is starting', error?.hint)
}

export const api: Calls = createCalls(async (name, input, signal) => {
  const { path, ...init } = toRequest(name, input)
  return (await send(path, { ...init, signal })).json()
})

/** Spends the code of a link, if the address has one, and sees that there is a session. */
export async function signIn(): Promise<void> {
  const code = /^#code=(\w+)$/.exec(location.hash)?.[1]
  if (code !== undefined) {
    history.replaceState(null, '', '#/')
    try {
      const { token } = (await (await send('/console/session', { method: 'POST' }, code)).json()) as {
        token: string
      }
      localStorage.setItem(SESSION, token)
    } catch (error) {
      // Whoever opened it first may be this very browser.
      await api.tokens.self().catch(() => Promise.reject(error))
    }
  }
  await api.tokens.self()
}

export async function signOut(): Promise<void> {
  await send('/console/session', { method: 'DELETE' })
  localStorage.removeItem(SESSION)
  session.dispatchEvent(new Event('signedOut'))
}

/** Saves bytes as a file. They are never given a type under which a browser would show them. */
export function download(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))
  Object.assign(document.createElement('a'), { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

export async function everyPage<Item>(
  list: (paging: { limit: number; cursor?: string }) => Promise<{ items: Item[]; next?: string }>,
): Promise<Item[]> {
  const all: Item[] = []
  for (let cursor: string | undefined; ; ) {
    const { items, next } = await list({ limit: 1000, cursor })
    all.push(...items)
    if ((cursor = next) === undefined) return all
  }
}
