import type { SettingsInput } from '../../config/settings.ts'
import { isLive, LISTING_PREFIX, type ListingRow, listingKey } from '../../node/directory/row.ts'
import type { OfferOptions } from '../../node/tasks/index.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'

/** A directory that admits anyone, unless the settings say otherwise. */
export function directoryAt(net: TestNetwork, name: string, settings: SettingsInput = {}) {
  return net.join(name, { ...settings, directory: { allow: ['anyone'], ...settings.directory } })
}

/** A node that is listed in these directories. Its offers echo their input, for anyone. */
export async function memberOf(
  net: TestNetwork,
  name: string,
  directories: TestNode[],
  offers: Record<string, OfferOptions> = { echo: {} },
  settings: SettingsInput = {},
) {
  const node = await net.join(name, { name, ...settings })
  for (const [id, options] of Object.entries(offers))
    await node.offer(id, (input) => input, { allow: ['anyone'], ...options })
  for (const { did } of directories) await node.api.directory.join({ peer: did })
  return node
}

export function federate(follower: TestNode, followed: TestNode) {
  return follower.api.directory.federate({ peer: followed.did })
}

/** Each follows the one before it, and the first the last. */
export async function ring(...directories: TestNode[]) {
  for (const [at, one] of directories.entries()) await federate(one, directories.at(at - 1) as TestNode)
}

export function rowAt(directory: TestNode, did: string): ListingRow | undefined {
  const text = directory.disk.get(listingKey(did))
  return text === undefined ? undefined : JSON.parse(text)
}

/** The DIDs whose listings stand, sorted. Without `net`, expired ones are among them. */
export function listedAt(directory: TestNode, net?: TestNetwork): string[] {
  const rows: ListingRow[] = directory
    .keys(LISTING_PREFIX)
    .map((key) => JSON.parse(directory.disk.get(key) as string))
  const nowMs = net === undefined ? 0 : net.clock.now() + directory.skewMs
  return rows.flatMap((row) => (isLive(row, nowMs) ? [row.did] : [])).sort()
}

export function untilListed(net: TestNetwork, directory: TestNode, did: string, withinMs?: number) {
  return net.clock.until(() => rowAt(directory, did)?.state === 'listed', withinMs)
}
