// The link of an invitation. It is no URL that a browser or a chat's preview would fetch, so its secret stays out of
// every server's log.
import { hash } from 'node:crypto'
import { z } from 'zod'
import { Refusal } from '../did/refusal.ts'
import { Did, Name } from './shape.ts'

export const PAIRING_PROFILE = 'anpnode.pairing.v1'
export const JOIN = 'anpnode.pairing.join'
export const SECRET_BYTES = 16
export const MAX_MULTIADDRS = 16
export const MAX_OFFERS = 100

const SCHEME = 'anp-invite:'
const CHECK_BYTES = 4

const InvitationSecret = z.string().regex(/^[0-9a-f]{32}$/, 'must be the secret of an invitation')
const Multiaddrs = z.array(z.string().startsWith('/').max(512)).max(MAX_MULTIADDRS)

const OwnName = z.string().max(200)

export const JoinRequest = z.object({
  secret: InvitationSecret,
  name: OwnName,
  multiaddrs: Multiaddrs.optional(),
})
export const JoinResult = z.object({ name: OwnName, offers: z.array(Name).max(MAX_OFFERS) })

const Link = z.object({
  /** The inviter. The secret goes to this DID, or its proven successor, and to nobody else. */
  did: Did,
  secret: InvitationSecret,
  /** Of a did:key, whose DID gives no address. */
  multiaddrs: Multiaddrs.optional(),
  /** The URL of the inviter, where it is a hub that invites a tenant. */
  hub: z.string().max(2048).optional(),
})
export type Link = z.output<typeof Link>

// It tells a link that was cut or mistyped from one that the inviter does not know. It proves nothing.
const checkOf = (json: Uint8Array): Buffer => hash('sha256', json, 'buffer').subarray(0, CHECK_BYTES)

/** Whether the text is meant as a link, sound or not. Such text is never quoted in a message. */
export const isLink = (text: string): boolean => text.toLowerCase().includes(SCHEME)

export function writeLink(link: Link): string {
  const json = Buffer.from(JSON.stringify(link))
  return SCHEME + Buffer.concat([json, checkOf(json)]).toString('base64url')
}

/** It overlooks the line breaks, quotes and closing full stop that mail adds. */
export function readLink(text: string): Link {
  const [, encoded] = /^\W*anp-invite:(.*?)[^\w-]{0,8}$/i.exec(text.replace(/\s/g, '')) ?? []
  if (encoded === undefined) {
    throw new Refusal('invalid_input', `that is not an invitation, which begins with ${SCHEME}`, {
      hint: 'Ask the other side for the whole link, as its invite command printed it.',
    })
  }
  const bytes = Buffer.from(encoded, 'base64url')
  const json = bytes.subarray(0, -CHECK_BYTES)
  const link = checkOf(json).equals(bytes.subarray(-CHECK_BYTES)) ? parse(json) : undefined
  if (link !== undefined) return link
  throw new Refusal('invalid_input', 'the link is cut short or mistyped', {
    hint: 'Copy the whole of it again.',
  })
}

function parse(json: Buffer): Link | undefined {
  try {
    return Link.parse(JSON.parse(json.toString()))
  } catch {
    // The parser's message would quote the secret.
    return undefined
  }
}
