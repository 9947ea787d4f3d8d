import { isIP } from 'node:net'
import { quote, Refusal } from './refusal.ts'

export interface HostedDid {
  method: 'wba' | 'web'
  /** The host name in lower case, and its port if it has one. */
  host: string
  segments: string[]
}

const MAX_DID_LENGTH = 512
const DID = /^did:[a-z0-9]+:[A-Za-z0-9._%:-]+$/
const HOST = /^([A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?)(?:%3[Aa]([1-9]\d{0,4}))?$/
const SEGMENT = /^[A-Za-z0-9._-]+$/
const WEB_SEGMENT = /^(?:[A-Za-z0-9._-]|%(?!2[EeFf]|5[Cc]|3[Ff]|2[35]|[01])[0-7][0-9A-Fa-f])+$/

export function isDid(text: unknown): text is string {
  return typeof text === 'string' && text.length <= MAX_DID_LENGTH && DID.test(text)
}

/** The parts of a did:wba or did:web, or `undefined` for any other text and for one that is malformed. */
export function parseHostedDid(did: string): HostedDid | undefined {
  const [, method, authority = '', ...segments] = did.split(':')
  if (!isDid(did) || (method !== 'wba' && method !== 'web')) return undefined
  const [, name, port] = HOST.exec(authority) ?? []
  if (name === undefined || !URL.canParse(`https://${name}:${port ?? 443}`)) return undefined
  // The URL parser decides what is an address, since it also reads 0x7f.1 and 2130706433 as one.
  if (isIP(new URL(`https://${name}`).hostname) !== 0) return undefined
  const pattern = method === 'wba' ? SEGMENT : WEB_SEGMENT
  if (segments.some((segment) => !pattern.test(segment) || /^\.\.?$/.test(segment))) return undefined
  return { method, host: name.toLowerCase() + (port === undefined ? '' : `:${port}`), segments }
}

/** Where the document of a did:wba or did:web is served. */
export function documentUrl(did: string): string {
  const parsed = parseHostedDid(did)
  if (parsed === undefined) {
    throw new Refusal(
      'invalid_input',
      `${quote(did)} is not a well-formed did:wba, did:web or did:key; a host is a name, never an address`,
    )
  }
  const path = parsed.segments.length === 0 ? '.well-known' : parsed.segments.join('/')
  return `https://${parsed.host}/${path}/did.json`
}

/** The DID of a node at `url`. A did:wba ends in its root key's fingerprint. */
export function hostedDid(method: 'wba' | 'web', url: string, fingerprint: string): string {
  const { host, pathname } = new URL(url)
  const segments = pathname.split('/').filter((segment) => segment !== '')
  // ANP wants at least one segment before the fingerprint.
  if (method === 'wba') segments.push(...(segments.length === 0 ? ['agent'] : []), `e1_${fingerprint}`)
  return ['did', method, host.replace(':', '%3A'), ...segments].join(':')
}

/** The key fingerprint that ends a did:wba, if it has one. In a did:web such a segment means nothing. */
export function fingerprintOf(did: string): { kind: 'e1' | 'k1'; value: string } | undefined {
  const parsed = parseHostedDid(did)
  const last = parsed?.method === 'wba' ? parsed.segments.at(-1) : undefined
  const kind = last?.slice(0, 3)
  if (last === undefined || (kind !== 'e1_' && kind !== 'k1_')) return undefined
  return { kind: kind === 'e1_' ? 'e1' : 'k1', value: last.slice(3) }
}
