// A hub serves the URLs of its tenants, so there the host's word must count for nothing.
import { hash } from 'node:crypto'
import { fingerprintOf, parseHostedDid } from './did.ts'
import { Refusal } from './refusal.ts'

export const TENANTS = 'tenants'

// No UUID or common digest has this length, so other hosts' paths under "tenants" are not taken for places.
const ID_LENGTH = 30
const ID = new RegExp(`^[0-9a-f]{${ID_LENGTH}}$`)

/** The id of the place that a root key founds. */
export const placeIdOf = (fingerprint: string): string => hash('sha256', fingerprint).slice(0, ID_LENGTH)

/** The places that a DID or a URL lies under, however it spells them. */
export function placeIdsIn(address: string): string[] {
  const segments = (parseHostedDid(address)?.segments ?? address.split('/')).map((segment) =>
    segment.replace(/%([0-7][0-9a-f])/gi, (escaped) => decodeURIComponent(escaped)).toLowerCase(),
  )
  return segments.filter((segment, at) => segments[at - 1] === TENANTS && ID.test(segment))
}

/** Whether the DID ends in the root key that the place is named for. */
export function isFounder(did: string, id: string): boolean {
  const fingerprint = fingerprintOf(did)
  return fingerprint?.kind === 'e1' && placeIdOf(fingerprint.value) === id
}

/** Refuses a party at another's place. `names` are its DID, then those that it is proven to have succeeded. */
export function checkPlace(address: string, names: string[]): void {
  if (placeIdsIn(address).every((id) => names.some((name) => isFounder(name, id)))) return
  throw new Refusal(
    'bad_signature',
    `that place at a hub belongs to one root key, which ${names[0]} neither has nor is shown to succeed`,
    { hint: 'The hub may be serving a document of its own making. Ask the tenant for its DID.' },
  )
}
