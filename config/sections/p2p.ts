import { z } from 'zod'
import { count, words } from '../fields.ts'
import { isWildcard, MULTIADDR_FORM, type Multiaddr, readMultiaddr } from '../multiaddr.ts'

const MAX_ADDRESSES = 16

function addresses(
  fits: (address: Multiaddr) => boolean,
  expected: string,
): z.ZodType<string[], string | string[]> {
  const isGood = (text: string): boolean => {
    const address = readMultiaddr(text)
    return address !== undefined && address.peerId === undefined && fits(address)
  }
  return words
    .refine((texts) => texts.every(isGood), expected)
    .refine((texts) => texts.length <= MAX_ADDRESSES, `must be at most ${MAX_ADDRESSES} addresses`)
}

export const p2pSettings = {
  p2p: z
    .strictObject({
      listen: addresses(
        ({ family, layer }) => family.startsWith('ip') && layer !== '/tls/ws',
        'must be a multiaddress of this machine, such as /ip4/0.0.0.0/tcp/7402 or /ip4/0.0.0.0/tcp/7403/ws',
      ).prefault([]),
      announce: addresses(
        (address) => address.port !== 0 && !isWildcard(address),
        `must be ${MULTIADDR_FORM}, with no /p2p/ part`,
      ).prefault([]),
      connections: count.prefault(1024),
    })
    .prefault({}),
}
