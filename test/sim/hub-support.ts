import type { SettingsInput } from '../../config/settings.ts'
import { hostedDid } from '../../did/did.ts'
import type { JsonObject } from '../../did/json.ts'
import { libp2pPlaceOf } from '../../did/peer-id.ts'
import { addProof } from '../../did/proof.ts'
import { httpsTransport, type Transport } from '../../node/core/transport.ts'
import { draftDocument, draftLast, type Outline, readMultikey } from '../../node/identity/own-document.ts'
import { HUB_PROFILE } from '../../protocol/hub.ts'
import { answerWith, type TestNetwork, type TestNode } from '../support/network.ts'
import { page } from './keys-support.ts'
import { documentOf, keyCaller } from './support.ts'

/** Long enough for a tenant to try again, however it was refused. */
export const RETRY_MS = 35_000

const placeOf = (node: TestNode) => libp2pPlaceOf({ did: node.did, json: documentOf(node) })

/** A hub. In place of its relay, a transport leads to whichever node has the peer id that a document gives. */
export async function hubIn(
  net: TestNetwork,
  allow = ['anyone'],
  more: SettingsInput['hub'] = {},
  name = 'hub',
  settings: SettingsInput = {},
) {
  const nodes = new Set<TestNode>()
  net.transportsOf ??= (node, egress) => {
    nodes.add(node)
    const relay: Transport = {
      reaches: (peer) => libp2pPlaceOf(peer)?.hub !== undefined,
      send(peer, body, limits) {
        const to = [...nodes].find((one) => placeOf(one)?.peerId === libp2pPlaceOf(peer)?.peerId)
        return egress.request({
          url: `${[...(to?.urls ?? ['https://nobody.test'])][0]}/anp`,
          body,
          ...limits,
        })
      },
    }
    return [httpsTransport(egress), relay]
  }
  return net.join(name, { ...settings, hub: { allow, ...more } })
}

export async function tenantOf(net: TestNetwork, hub: TestNode, name = 'tenant', more: SettingsInput = {}) {
  const tenant = await net.join(name, { via: hub.url, ...more })
  await net.clock.advance(200)
  return tenant
}

export const rootOf = async (node: TestNode) => (await node.api.node.status({})).rootKey

export const statusAt = async (net: TestNetwork, hub: TestNode, url: string) =>
  (await page(net, hub, url)).status

/** What the doctor says about the node's hub. */
export async function hubFinding(node: TestNode) {
  return (await node.api.node.doctor({})).checks.find(({ name }) => name === 'hub')
}

/** How a task to the offer `echo` stands after some time, or why it is refused at once. */
export async function attempt(net: TestNetwork, from: TestNode, to: string, ms = 2000) {
  try {
    const { id } = await from.delegate(to, 'echo', 'hi')
    await net.clock.advance(ms)
    const { state, error } = await from.task(id)
    return error?.code ?? state
  } catch (error) {
    return (error as { code: string }).code
  }
}

export const echo = (node: TestNode, allow = ['anyone']) => node.offer('echo', (input) => input, { allow })

export const serve = (net: TestNetwork, url: string, json: unknown) =>
  net.intercept({ url }, answerWith(200, {}, JSON.stringify(json)))

/** Well-signed documents for any URL, under keys that the test holds. */
export function forger(
  net: TestNetwork,
  url: string,
  more: Partial<Outline> = {},
  [root, signing] = [keyCaller(net), keyCaller(net)] as const,
) {
  const keys = { root: root.did.slice('did:key:'.length), signing: signing.did.slice('did:key:'.length) }
  const did = more.did ?? hostedDid('wba', url, readMultikey(keys.root).fingerprint)
  const outline: Outline = { did, url, keys, predecessor: undefined, ...more }
  const asRoot = (draft: JsonObject, aheadMs: number) =>
    addProof(
      draft,
      { keyId: `${did}#root`, sign: (bytes) => root.signer.sign(bytes) },
      net.clock.now() + aheadMs,
    )
  const keyId = (draftDocument(outline).authentication as string[])[0] as string
  const signer = { keyId, sign: (bytes: Uint8Array) => signing.signer.sign(bytes) }
  return {
    did,
    outline,
    root,
    signer,
    pair: [root, signing] as const,
    document: (changes: Partial<Outline> = {}, aheadMs = 0) =>
      asRoot(draftDocument({ ...outline, ...changes }), aheadMs),
    last: (heir: Parameters<typeof draftLast>[1]) => asRoot(draftLast(outline, heir), 1000),
    description: () => addProof({ type: 'AgentDescription', did }, signer, net.clock.now()),
  }
}

/** A request of the hub profile, written by hand. */
export function ask(caller: ReturnType<typeof keyCaller>, hub: TestNode, method: string, body: object) {
  return caller.call(hub, method, body as JsonObject, { profile: HUB_PROFILE })
}
