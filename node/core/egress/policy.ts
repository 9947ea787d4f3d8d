import { isIP } from 'node:net'
import ipaddr from 'ipaddr.js'

/** Which addresses one request may be sent to. */
export type Reach = 'public' | 'loopback' | 'any'

type Address = ipaddr.IPv4 | ipaddr.IPv6

export function hostnameOf(url: URL): string {
  return url.hostname.startsWith('[') ? url.hostname.slice(1, -1) : url.hostname
}

function placeOf(url: URL): string {
  return `${url.hostname}:${url.port || (url.protocol === 'http:' ? 80 : 443)}`
}

function isPublic(address: Address): boolean {
  // Only 2000::/3 is allotted. The rest of IPv6 that the library calls unicast includes ::a.b.c.d.
  const allotted = address.kind() === 'ipv4' || (address.toByteArray()[0] as number) >> 5 === 1
  return allotted && address.range() === 'unicast'
}

/** Mapped addresses are compared as IPv4, so a range written in that form must become IPv4 too. */
function rangeOf(address: Address, bits: number): [Address, number] {
  const isMapped = address instanceof ipaddr.IPv6 && address.isIPv4MappedAddress() && bits >= 96
  return isMapped ? [address.toIPv4Address(), bits - 96] : [address, bits]
}

/** Decides where the node may connect. A peer must not be able to aim it at a private network. */
export class EgressPolicy {
  /** Whether the node's own URL is on localhost. A move can change it. */
  isLocalNode: boolean
  /** Told of each place that is trusted for the first time. */
  onTrust: ((origin: string) => void) | undefined
  readonly #names = new Set<string>()
  #ranges: [Address, number][] = []
  readonly #typed = new Set<string>()

  constructor(allow: readonly string[], isLocalNode: boolean) {
    this.isLocalNode = isLocalNode
    this.allowOnly(allow)
  }

  /** `allow` holds host names, addresses and ranges. */
  allowOnly(allow: readonly string[]): void {
    this.#names.clear()
    this.#ranges = []
    for (const entry of allow) {
      if (entry.includes('/')) this.#ranges.push(rangeOf(...ipaddr.parseCIDR(entry)))
      else if (isIP(entry) !== 0)
        this.#ranges.push(rangeOf(ipaddr.parse(entry), isIP(entry) === 4 ? 32 : 128))
      else this.#names.add(entry.toLowerCase())
    }
  }

  /** Notes that the operator typed this host and port, and so means it wherever it leads. */
  trust(url: string): void {
    const parsed = new URL(url)
    if (this.#typed.size < this.#typed.add(placeOf(parsed)).size) this.onTrust?.(parsed.origin)
  }

  /** Whether `network.allow` names this host. */
  lists(hostname: string): boolean {
    return this.#names.has(hostname)
  }

  /** `source` is the place of the document that named `url`. Its word is worth no more than it is. */
  reachOf(url: URL, source: URL): Reach {
    if (this.#names.has(url.hostname)) return 'any'
    const place = placeOf(url)
    if (this.#typed.has(place) && place === placeOf(source)) return 'any'
    const allLocal = this.isLocalNode && url.hostname === 'localhost' && source.hostname === 'localhost'
    return allLocal ? 'loopback' : 'public'
  }

  permits(text: string, reach: Reach): boolean {
    if (reach === 'any') return true
    // The library reads ::a.b.c.d as ::ffff:a.b.c.d, which is not the address that would be dialled.
    if (!ipaddr.isValid(text) || /^::\d+\./.test(text)) return false
    const address = ipaddr.process(text)
    if (this.#ranges.some((range) => range[0].kind() === address.kind() && address.match(range))) return true
    return reach === 'loopback' ? address.range() === 'loopback' : isPublic(address)
  }
}
