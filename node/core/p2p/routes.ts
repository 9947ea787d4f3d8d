import type { LookupAddress } from 'node:dns'
import { isIP } from 'node:net'
import type { Multiaddr } from '../../../config/multiaddr.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { EgressPolicy } from '../egress/policy.ts'

/** An address, and whose word it is: the operator's, that of a peer on this machine, or anyone's. */
export interface Route {
  address: Multiaddr
  word: 'typed' | 'local' | 'foreign'
}

export type ResolveHost = (hostname: string) => Promise<LookupAddress[]>

const MAX_PER_NAME = 4
const LOOPBACK = ['127.0.0.1', '::1']

/** The IP addresses at which the route may be dialled. Exactly these are, so a name cannot change after the check. */
export async function permittedAddresses(
  { address: { family, host }, word }: Route,
  policy: EgressPolicy,
  resolveHost: ResolveHost,
): Promise<string[]> {
  let found = [host]
  if (isIP(host) === 0) {
    found = host === 'localhost' ? LOOPBACK : (await resolveHost(host)).map(({ address }) => address)
    if (family !== 'dns') found = found.filter((ip) => family === `dns${isIP(ip)}`)
    if (found.length === 0) throw new Error('its name has no such address')
  }
  const mayBeLocal = word === 'local' && policy.isLocalNode
  const permitted = found.filter(
    (ip) =>
      word === 'typed' ||
      policy.lists(host) ||
      policy.permits(ip, 'public') ||
      (mayBeLocal && policy.permits(ip, 'loopback')),
  )
  if (permitted.length > 0) return permitted.slice(0, MAX_PER_NAME)
  const message = `${host} is at a private address, which is not dialled unless network.allow lists it`
  throw new DeliveryFailure('forbidden', message, false, {
    hint: `If you mean to reach it, add ${host} to the setting network.allow, or name it with "anp-node peer add NAME MULTIADDR".`,
  })
}
