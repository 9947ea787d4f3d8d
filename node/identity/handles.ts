import { parseHostedDid } from '../../did/did.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { codeOf, messageOf, quote, Refusal } from '../../did/refusal.ts'
import { Binding, HANDLE_PATH, HANDLE_SERVICE, type Handle } from '../../protocol/handle.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Core, Self } from '../core/core.ts'
import { fetchSmallJson } from '../core/egress/fetch-json.ts'
import type { Page } from '../core/public-app.ts'

const ASK_OWNER = 'Ask its owner for their DID or URL.'

/** The DID of a handle, which counts only if that DID's own document claims the handle. */
export async function resolveHandle(core: Core, { text, domain, url }: Handle): Promise<string> {
  const json = await fetchSmallJson(core.egress, { url }, core.settings).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error
    const verdict = codeOf(error) === 'gone' ? 'has been revoked' : 'was not resolved'
    // A host's name reads just like a handle.
    const hint = error.hint ?? `Check its spelling. For a URL, write https://${text}.`
    throw new Refusal(error.code, `the handle ${text} ${verdict}: ${messageOf(error)}`, { hint })
  })
  const { handle, did, status } = readShape(Binding, json, `what ${url} serves`)
  const refuse = (code: 'gone' | 'forbidden' | 'bad_signature', reason: string): Refusal =>
    new Refusal(code, `the handle ${text} ${reason}`, { hint: ASK_OWNER })
  if (handle.toLowerCase() !== text) throw refuse('bad_signature', `was answered for ${quote(handle)}`)
  if (status !== 'active') throw refuse(status === 'revoked' ? 'gone' : 'forbidden', `has been ${status}`)
  const hosted = parseHostedDid(did)
  // On a node of this machine, such a look-up would be let through to loopback.
  const isElsewhere =
    hosted?.method === 'wba' ? hosted.host !== domain : /^localhost(:|$)/.test(hosted?.host ?? '')
  if (hosted === undefined || isElsewhere)
    throw refuse('bad_signature', `names ${did}, which is not of its domain`)
  return core.documents.check(did, (document) => {
    if (handleUrlsOf(document.json).includes(url)) return did
    throw refuse('bad_signature', `names ${did}, whose document does not point back to it`)
  })
}

function handleUrlsOf({ service }: JsonObject): unknown[] {
  const entries = Array.isArray(service) ? service.filter(isObject) : []
  return entries.filter(({ type }) => type === HANDLE_SERVICE).map(({ serviceEndpoint }) => serviceEndpoint)
}

/** The node's own handle is the one that its document claims, so the two cannot disagree. */
export function handleOf({ document }: Self): string | undefined {
  const endpoint = document.service(HANDLE_SERVICE)
  if (endpoint === undefined) return undefined
  const { pathname, hostname } = new URL(endpoint)
  return `${pathname.slice(HANDLE_PATH.length)}.${hostname}`
}

export function findHandlePage(self: Self, path: string): Page | undefined {
  const handle = path.startsWith(HANDLE_PATH) ? handleOf(self) : undefined
  if (handle === undefined || path !== HANDLE_PATH + handle.split('.')[0]) return undefined
  return () => {
    if (self.isDeactivated) throw new Refusal('gone', `the handle ${handle} has been revoked`)
    const { created } = self.document.json.proof as { created: string }
    // A date goes on rising when the handle passes to another node, where a count would begin again.
    const generation = String(Math.floor(Date.parse(created) / 1000))
    return JSON.stringify({
      handle,
      did: self.did,
      status: 'active',
      binding_generation: generation,
      updated: created,
    })
  }
}
