import './polyfill.ts'
import { type Signer } from '../../../did/signer.ts'
import type { Base } from '../core.ts'
import { Dialer, type DialerOptions } from './dialer.ts'
import { Links } from './links.ts'
import type { Route } from './routes.ts'
import { createStack } from './stack.ts'

/** Dials a route that leads to this node itself. It needs another key, since libp2p does not dial its own. */
export async function probe(
  { settings, jobs }: Base,
  key: Signer,
  peerId: string,
  route: Route,
  ca: string[] | undefined,
  permitted: DialerOptions['permitted'],
): Promise<void> {
  const timeoutMs = settings.network.timeout
  const stack = await createStack({ key, timeoutMs, maxConnections: 8, maxStreams: 8, ca })
  const dialer = new Dialer(stack, new Links(8, () => false), { timeoutMs, permitted, stopping: jobs.signal })
  await dialer.dial(peerId, [route], 'this node').finally(() => stack.close())
}
