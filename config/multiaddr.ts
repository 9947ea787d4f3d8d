// The multiaddresses that a node can use. Reading one must not need libp2p loaded.
import { isIP } from 'node:net'

export interface Multiaddr {
  family: 'ip4' | 'ip6' | 'dns' | 'dns4' | 'dns6'
  host: string
  port: number
  /** What lies between TCP and Noise. */
  layer: '' | '/ws' | '/tls/ws'
  /** The peer id of the relay that listens there, where the address leads through one. */
  relay?: string | undefined
  peerId?: string | undefined
}

export const MULTIADDR_FORM =
  'a multiaddress such as /ip4/203.0.113.5/tcp/7402 or /dns/example.com/tcp/7403/ws'

const ID = '12D3KooW[1-9A-HJ-NP-Za-km-z]{44}'
const FORM = new RegExp(
  `^/(ip[46]|dns[46]?)/([\\w.:-]{1,253})/tcp/(\\d{1,5})(/ws|/wss|/tls/ws)?(?:/p2p/(${ID})/p2p-circuit(?=/))?(?:/p2p/(${ID}))?$`,
)

export function readMultiaddr(text: string): Multiaddr | undefined {
  const [, family, host = '', port, layer = '', relay, peerId] = FORM.exec(text) ?? []
  if (family === undefined || Number(port) > 65_535) return undefined
  const fits = family.startsWith('ip') ? `ip${isIP(host)}` === family : !host.includes(':')
  if (!fits) return undefined
  return {
    family: family as Multiaddr['family'],
    host: host.toLowerCase(),
    port: Number(port),
    layer: (layer === '/wss' ? '/tls/ws' : layer) as Multiaddr['layer'],
    relay,
    peerId,
  }
}

export function writeMultiaddr({ family, host, port, layer, relay, peerId }: Multiaddr): string {
  const through = relay === undefined ? '' : `/p2p/${relay}/p2p-circuit`
  return `/${family}/${host}/tcp/${port}${layer}${through}${peerId === undefined ? '' : `/p2p/${peerId}`}`
}

/** Those of the texts that can be dialled, less the peer id at their end. */
export function dialable(texts: readonly string[]): Multiaddr[] {
  return texts.flatMap((text) => {
    const address = readMultiaddr(text)
    return address === undefined || address.port === 0 ? [] : [{ ...address, peerId: undefined }]
  })
}

export const isWildcard = ({ host }: Multiaddr): boolean => /^[0.:]+$/.test(host)
