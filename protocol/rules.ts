import { parseHostedDid } from '../did/did.ts'
import { quote, Refusal } from '../did/refusal.ts'

/** A rule is its text: a DID, `domain:<host>[:port][/path]`, `anyone`, or one of ./credential-rule.ts. */
export const ANYONE = 'anyone'

const DOMAIN = /^domain:([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?(?::\d{1,5})?)((?:\/[\w.-]+)*)\/?$/i

/** A hub keeps the DIDs of others under this segment, so its domain does not vouch for them. */
const TENANTS = 'tenants'

/** The rule in its stored spelling, or `undefined` where the text names a peer or a credential instead. */
export function readGroupRule(text: string): string | undefined {
  if (text === ANYONE) return text
  if (!text.startsWith('domain:')) return undefined
  const [, host, path] = DOMAIN.exec(text) ?? []
  if (host !== undefined) return `domain:${host.toLowerCase()}${path}`
  throw new Refusal('invalid_input', `${quote(text)} is not a domain rule`, {
    hint: 'Write domain:example.com or domain:example.com/team, with no scheme or wildcard.',
  })
}

/** Whether a domain rule covers a host, which may carry a port, and path segments under it. */
export function coversPlace(rule: string, host: string, segments: string[]): boolean {
  if (!rule.startsWith('domain:')) return false
  const [ruleHost = '', ...path] = rule.slice('domain:'.length).split('/')
  const [name, port = '443'] = host.split(':')
  if (ruleHost !== name && ruleHost !== `${name}:${port}`) return false
  if (!path.every((segment, at) => segments[at] === segment)) return false
  return !segments.slice(path.length).some((segment) => segment.toLowerCase() === TENANTS)
}

export function matches(rule: string, did: string): boolean {
  if (rule === ANYONE || rule === did) return true
  const hosted = rule.startsWith('domain:') ? parseHostedDid(did) : undefined
  return hosted !== undefined && coversPlace(rule, hosted.host, hosted.segments.map(decodeURIComponent))
}

/** Before the name of a token for A2A, this is both a rule and the name of the caller who holds it. */
export const TOKEN_RULE = 'token:'
