import './polyfill.ts'
import { ed25519 } from '../../../did/ed25519.ts'
import { toMultikey } from '../../../did/public-key.ts'
import { seedSigner } from '../../../did/signer.ts'
import type { Base } from '../core.ts'
import { Dialer } from './dialer.ts'
import { Links } from './links.ts'
import { permittedAddresses, type ResolveHost, type Route } from './routes.ts'
import { createStack } from './stack.ts'

/** Dials a route that leads to this node itself. It needs another key, since libp2p does not dial its own. */
export async function probe(
  { settings, random, policy, jobs }: Base,
  peerId: string,
  route: Route,
  ca: string[] | undefined,
  resolveHost: ResolveHost,
): Promise<void> {
  const seed = random(32)
  const key = seedSigner(seed, toMultikey(ed25519.keyPair(seed).publicKey))
  const timeoutMs = settings.network.timeout
  const stack = await createStack({ key, timeoutMs, maxConnections: 8, maxStreams: 8, ca })
  const permitted = (one: Route): Promise<string[]> => permittedAddresses(one, policy, resolveHost)
  const dialer = new Dialer(stack, new Links(8, () => false), { timeoutMs, permitted, stopping: jobs.signal })
  await dialer.dial(peerId, [route], 'this node').finally(() => stack.close())
}
