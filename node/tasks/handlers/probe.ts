import { connect } from 'node:net'
import type { World } from '../../core/core.ts'
import { hostnameOf } from '../../core/egress/policy.ts'
import { type Offer, urlOf } from '../offers.ts'

const PROBE_TIMEOUT_MS = 2000

/** The URL of a handler at which nothing listens just now. Nothing is sent to it. */
export async function findSilentUrl(
  { serviceEgress }: World,
  handler: Offer['handler'] | undefined,
): Promise<string | undefined> {
  // A socket says nothing of a service that is reached by other means.
  const url = serviceEgress === undefined || handler?.type === 'webhook' ? urlOf(handler) : undefined
  return url === undefined || (await canConnect(url)) ? undefined : url
}

function canConnect(url: string): Promise<boolean> {
  const parsed = new URL(url)
  const port = Number(parsed.port || (parsed.protocol === 'https:' ? 443 : 80))
  return new Promise((resolve) => {
    const socket = connect({ host: hostnameOf(parsed), port, timeout: PROBE_TIMEOUT_MS })
    for (const event of ['connect', 'error', 'timeout']) {
      socket.on(event, () => {
        socket.destroy()
        resolve(event === 'connect')
      })
    }
  })
}
