// What pairing does on either side: it saves the other as a peer, and admits it to offers.
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Work } from '../core/work.ts'
import type { SavedPeer } from '../identity/index.ts'
import type { Pairing } from './pairing.ts'

export interface Friend {
  did: string
  /** The name that this node's operator chose for it, if any. */
  chosen: string | undefined
  /** What it calls itself. */
  claimed: string
  offers: string[]
  /** Whom the audit log names as the cause. */
  by: string
}

const MAX_STEM = 40
/** These are rules wherever a WHO is read. */
const RESERVED = ['anyone', 'invited']

/** Without a dot, so that a peer cannot take a name that would otherwise be read as somebody's handle. */
function stemOf(claimed: string): string {
  const plain = claimed.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase()
  const words = plain.match(/[a-z0-9]+/g) ?? ['peer']
  return words.join('-').slice(0, MAX_STEM).replace(/-$/, '')
}

async function save({ core, peers }: Pairing, work: Work, friend: Friend): Promise<string> {
  const { did, chosen, claimed, by } = friend
  const known = peers.nameOf(did)
  if (known !== undefined && chosen === undefined) return known
  const stem = chosen ?? stemOf(claimed)
  // A peer must not pass for another by the case of a letter.
  const others = [
    ...peers.saved.all().filter((peer) => !core.lineage.same(peer.did, did)),
    ...peers.bridged.all(),
  ]
  const taken = new Set([...RESERVED, ...(chosen ? [] : others.map(({ name }) => name.toLowerCase()))])
  for (let count = 1; ; count++) {
    const name = count === 1 ? stem : `${stem.slice(0, MAX_STEM)}-${count}`
    if (taken.has(name)) continue
    const before = await work.get<SavedPeer>(peers.saved.keyOf(name))
    if (before !== undefined && core.lineage.same(before.did, did)) return name
    if (before !== undefined || (await work.getText(peers.bridged.keyOf(name))) !== undefined) continue
    work.put(peers.saved.keyOf(name), { name, did, addedAt: timestamp(work.now) } satisfies SavedPeer)
    work.audit('peer.added', { name, peer: did, by })
    return name
  }
}

/** Gives the name under which it is saved, and those of the offers that still exist. */
export async function befriend(
  pairing: Pairing,
  work: Work,
  friend: Friend,
): Promise<{ name: string; offers: string[] }> {
  const { did, by } = friend
  const offers: string[] = []
  for (const name of friend.offers) {
    const key = pairing.offers.table.keyOf(name)
    const offer = await work.get<{ allow: string[] }>(key)
    if (offer === undefined) continue
    offers.push(name)
    if (offer.allow.includes(did)) continue
    work.put(key, { ...offer, allow: [...offer.allow, did] })
    work.audit('offer.admitted', { name, peer: did, by })
  }
  const name = await save(pairing, work, friend)
  work.event('peer.paired', { peer: did, name })
  return { name, offers }
}

/** Refuses, while nothing is spent yet, a name that is another's and an offer that does not exist. */
export function checkWishes(
  { core, peers, offers }: Pairing,
  wishes: { name?: string | undefined; offers: string[] },
  did?: string,
): void {
  const { name = '' } = wishes
  const holder = peers.saved.get(name)?.did ?? peers.bridged.get(name)?.url
  if (holder !== undefined && !core.lineage.same(holder, did ?? '')) {
    throw new Refusal('conflict', `${name} is already the name of ${holder}`, {
      hint: `Choose another name, or first run "anp-node peer remove ${name}".`,
    })
  }
  const missing = wishes.offers.find((offer) => offers.get(offer) === undefined)
  if (missing === undefined) return
  throw new Refusal('not_found', `there is no offer named ${quote(missing)}`, {
    hint: 'See "anp-node offer list".',
  })
}
