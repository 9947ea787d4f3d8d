import type { Core } from './core/core.ts'
import type { Finding } from './identity/index.ts'

const ASK_HUB = 'The node keeps trying. If this lasts, ask the operator of the hub to run the doctor there.'

/** Dials each of the node's multiaddresses, as a peer would. */
export async function examineP2p({ p2p, settings }: Core): Promise<Finding[]> {
  const { relayTrouble } = p2p
  const probes = await p2p.probe()
  const findings = probes.map(({ multiaddr, isRelayed, failure }): Finding => {
    const name = isRelayed ? 'relay' : 'libp2p'
    if (failure === undefined) return { name, status: 'ok', message: `this node answers at ${multiaddr}` }
    const hint = isRelayed
      ? ASK_HUB
      : `The node listens at ${settings.p2p.listen.join(', ')}. Open or forward that port, or name the address that leads to it in p2p.announce.`
    const isReached = probes.some((other) => other.failure === undefined)
    return { name, status: isReached ? 'warn' : 'fail', message: failure, hint }
  })
  if (relayTrouble !== undefined)
    findings.push({ name: 'relay', status: 'fail', message: relayTrouble, hint: ASK_HUB })
  return findings
}
