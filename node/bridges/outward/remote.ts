// An agent that runs no anp-node, as its ad.json or its agent card describes it.
import { hashText } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import type { RemoteCard } from '../../../protocol/a2a/card.ts'
import { Name } from '../../../protocol/shape.ts'
import type { Protocol } from '../../tasks/index.ts'

export type A2aEndpoint = NonNullable<RemoteCard['endpoint']>

export interface RemoteOffer {
  /** What it is called here. */
  id: string
  /** What the agent calls it. */
  name: string
  description: string
  tags: string[]
  inputSchema?: Json | undefined
  outputSchema?: Json | undefined
  /** Whether an input that breaks `inputSchema` is certain to be wrong. */
  isExact: boolean
  /** Where its requests go. */
  url: string
  /** A method's parameters. */
  params?: string[] | undefined
}

export interface Remote {
  /** That of the description or card. */
  url: string
  protocol: Protocol
  name: string
  description: string
  /** Its own word. Nothing in these protocols proves it. */
  did?: string | undefined
  /** Whether it also takes signed tasks. */
  isNode: boolean
  endpoint?: A2aEndpoint | undefined
  offers: RemoteOffer[]
}

const MAX_NAMED = 20

/** Another's name for something, as the name of a capability. */
export function toName(text: string): string {
  if (Name.safeParse(text).success) return text
  const plain = text.replace(/[^\w.-]+/g, '_').replace(/^[_.-]+|_+$/g, '')
  return plain !== '' && plain.length <= 64
    ? plain
    : `${plain.slice(0, 55) || 'x'}-${Buffer.from(hashText(text)).toString('hex').slice(0, 8)}`
}

export function listNames(names: string[]): string {
  return names.slice(0, MAX_NAMED).join(', ') + (names.length > MAX_NAMED ? ', …' : '')
}

export function offerIn({ url, offers }: Remote, capability: string): RemoteOffer {
  const offer = offers.find(({ name }) => name === capability) ?? offers.find(({ id }) => id === capability)
  if (offer !== undefined) return offer
  const others =
    offers.length === 0 ? 'it offers nothing' : `it offers ${listNames(offers.map(({ id }) => id))}`
  throw new Refusal('not_found', `${url} has nothing named ${quote(capability)}; ${others}`)
}

/** A link in a document at `base`. A server on this machine is known as localhost, whichever address it gives. */
export function linkIn(base: string, link: Json | undefined): string {
  const url = typeof link === 'string' ? URL.parse(link, base) : null
  if (url === null || !/^https?:$/.test(url.protocol) || url.username !== '' || url.password !== '')
    throw new Refusal('unsupported', `${base} gives no usable http or https URL to call`)
  if (['127.0.0.1', '[::1]', '0.0.0.0'].includes(url.hostname)) url.hostname = 'localhost'
  url.hash = ''
  return url.href
}

export const isSameOrigin = (a: string, b: string): boolean => new URL(a).origin === new URL(b).origin
