import './polyfill.ts'
import { noise } from '@chainsafe/libp2p-noise'
import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { ComponentLogger, Connection, Libp2p, PrivateKey, Upgrader } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { ipPortToMultiaddr } from '@libp2p/utils'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { type Multiaddr, writeMultiaddr } from '../../../config/multiaddr.ts'
import { fromMultibase } from '../../../did/encoding.ts'
import type { Signer } from '../../../did/signer.ts'
import { loadCiphers } from './ciphers.ts'
import { listenFailure } from './listen-failure.ts'
import { watchedYamux } from './muxer.ts'
import { inOnePiece } from './thrift.ts'
import { dialWebSocket, listenWebSocket, type Upgrading } from './websocket.ts'

export interface StackOptions {
  /** Its `keyId` is the public key, as a Multikey. */
  key: Signer
  timeoutMs: number
  maxConnections: number
  maxStreams: number
  /** Certificates for WebSockets over TLS, in place of the built-in roots. */
  ca: string[] | undefined
}

/** libp2p with no discovery and no dialling of its own: it connects only to an IP address that it is handed. */
export interface Stack extends Upgrading {
  node: Libp2p
  listen(address: Multiaddr): Promise<void>
  dial(address: Multiaddr, ip: string, signal: AbortSignal): Promise<Connection>
  close(): Promise<void>
}

type Address = ReturnType<typeof multiaddr>
interface Parts {
  upgrader: Upgrader
  logger: ComponentLogger
  transportManager: {
    listen(addresses: Address[]): Promise<void>
    dial(address: Address, options: { signal: AbortSignal }): Promise<Connection>
  }
}

const MAX_HANDSHAKES = 256
// Many tenants may share one address behind NAT, and all come back at once.
const HANDSHAKES_PER_HOST_PER_S = 100

/** Noise needs only signatures of the key, so its secret stays in the keyring. */
function privateKeyOf(key: Signer): PrivateKey {
  const publicKey = publicKeyFromRaw((fromMultibase(key.keyId) as Uint8Array).slice(2))
  const sign: PrivateKey['sign'] = (data) => key.sign(data.subarray())
  return { type: 'Ed25519', publicKey, raw: new Uint8Array(), equals: () => false, sign } as PrivateKey
}

export async function createStack({
  key,
  timeoutMs,
  maxConnections,
  maxStreams,
  ca,
}: StackOptions): Promise<Stack> {
  const maxSockets = maxConnections + MAX_HANDSHAKES
  const idleMs = 3 * timeoutMs
  const node = await createLibp2p({
    privateKey: privateKeyOf(key),
    transports: [
      tcp({
        maxConnections: maxSockets,
        inboundSocketInactivityTimeout: idleMs,
        outboundSocketInactivityTimeout: idleMs,
      }),
    ],
    connectionEncrypters: [(components) => inOnePiece(noise({ crypto: loadCiphers() })(components))],
    streamMuxers: [watchedYamux(timeoutMs / 3, maxStreams)],
    // It would end a healthy connection whose ping waits behind a file.
    connectionMonitor: { enabled: false },
    connectionManager: {
      maxConnections: maxSockets,
      maxIncomingPendingConnections: MAX_HANDSHAKES,
      inboundConnectionThreshold: HANDSHAKES_PER_HOST_PER_S,
      inboundUpgradeTimeout: timeoutMs,
    },
    connectionGater: { denyDialMultiaddr: () => true },
    services: {
      parts: ({ upgrader, logger, transportManager }: Parts) => ({
        all: { upgrader, logger, transportManager },
      }),
    },
  })
  node.addEventListener('peer:disconnect', ({ detail }) => void node.peerStore.delete(detail).catch(() => {}))
  const { upgrader, logger, transportManager } = node.services.parts.all
  const upgrading = { upgrader, log: logger.forComponent('anp-node') }
  const closing = new AbortController()
  return {
    ...upgrading,
    node,
    async listen(address) {
      const text = writeMultiaddr(address)
      try {
        if (address.layer === '') await transportManager.listen([multiaddr(text)])
        else await listenWebSocket(upgrading, address, maxSockets, closing.signal)
      } catch (error) {
        throw listenFailure(address, error)
      }
    },
    dial: (address, ip, signal) =>
      address.layer === ''
        ? transportManager.dial(ipPortToMultiaddr(ip, address.port), { signal })
        : dialWebSocket(upgrading, address, ip, ca, signal),
    async close() {
      closing.abort()
      await node.stop()
    },
  }
}
