import type { Core } from './core/core.ts'
import type { Finding } from './identity/index.ts'

/** Dials each of the node's multiaddresses, as a peer would. */
export async function examineP2p({ p2p, settings }: Core): Promise<Finding[]> {
  const probes = await p2p.probe()
  return probes.map(({ multiaddr, isRelayed, failure }) => {
    const name = isRelayed ? 'circuit' : 'libp2p'
    if (failure === undefined) return { name, status: 'ok', message: `this node answers at ${multiaddr}` }
    const hint = isRelayed
      ? 'Ask the operator of the hub to run "anp-node doctor" there.'
      : `The node listens at ${settings.p2p.listen.join(', ')}. Open or forward that port, or name the address that leads to it in p2p.announce.`
    const isReached = probes.some((other) => other.failure === undefined)
    return { name, status: isReached ? 'warn' : 'fail', message: failure, hint }
  })
}
