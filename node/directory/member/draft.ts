import type { Json } from '../../../did/json.ts'
import { MAX_SHOWN } from '../../../protocol/credential-rule.ts'
import { fits, type Listing, MAX_LISTED_OFFERS, MAX_LISTING_BYTES } from '../../../protocol/listing.ts'
import { shorten } from '../../tasks/index.ts'
import type { Directory } from '../directory.ts'

export type Content = Pick<Listing, 'name' | 'description' | 'offers' | 'credentials' | 'multiaddrs'>

export interface Draft {
  content: Content
  /** The types that its credentials were chosen for. */
  shown: string[]
  /** What should be in it and is not, a phrase each. */
  omitted: string[]
}

/** Leaves room for the issuer, the dates and the proof. */
const CONTENT_BYTES = MAX_LISTING_BYTES - 2048
const MAX_DESCRIPTION = 1000

/** What the node would list just now. It names each field that becomes public, so a new one stays private. */
export function draftListing({ core, trust, tasks }: Directory, types: string[]): Draft {
  const { name, description } = core.settings
  const content: Content = { name, description, offers: [] }
  const draft: Draft = { content, shown: [], omitted: [] }
  const tryAdding = <Item>(list: Item[], item: Item, most: number): boolean => {
    if (list.push(item) <= most && fits(content as Json, CONTENT_BYTES)) return true
    list.pop()
    return false
  }
  if (core.self.url === undefined && core.p2p.multiaddrs.length > 0)
    content.multiaddrs = core.p2p.multiaddrs.slice(0, 16)

  const live = trust.wallet
    .all()
    .filter(({ credential }) => (credential.validUntilMs ?? Number.POSITIVE_INFINITY) > core.clock.now())
  for (const type of types) {
    const held = live.filter(({ credential }) => credential.types.includes(type))
    const list = (content.credentials ??= [])
    const added = held.filter(({ secured }) => list.includes(secured) || tryAdding(list, secured, MAX_SHOWN))
    if (added.length > 0) draft.shown.push(type)
    else
      draft.omitted.push(
        `the credential ${type}, ${held.length > 0 ? 'for want of room' : 'which is not held or has expired'}`,
      )
  }
  for (const { name: id, description, tags, price, capability, unlisted } of tasks.offers.all()) {
    const offer = {
      id,
      description: shorten(description, MAX_DESCRIPTION),
      tags,
      price,
      deadline: capability.deadline,
    }
    if (!unlisted && !tryAdding(content.offers, offer, MAX_LISTED_OFFERS))
      draft.omitted.push(`the offer ${id}, for want of room`)
  }
  return draft
}
