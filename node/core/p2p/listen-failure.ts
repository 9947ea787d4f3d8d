import { ConfigError } from '../../../config/error.ts'
import { type Multiaddr, writeMultiaddr } from '../../../config/multiaddr.ts'
import { messageOf } from '../../../did/refusal.ts'

const CURE = 'Choose another with --p2p, or for good with p2p.listen in anp-node.yaml.'

/** libp2p keeps the system's code only in its message. */
export function listenFailure(address: Multiaddr, error: unknown): ConfigError {
  const text = writeMultiaddr(address)
  const code = /\bE[A-Z]{4,}\b/.exec(messageOf(error))?.[0]
  if (code === 'EADDRINUSE') return new ConfigError('port_in_use', `${text} is already in use`, CURE)
  const reason = code === 'EADDRNOTAVAIL' ? 'this machine has no such address' : (code ?? messageOf(error))
  return new ConfigError('invalid_setting', `cannot listen on ${text}: ${reason}`, CURE)
}
