import type { InputOf } from '../../client/calls.ts'
import type { SettingsInput } from '../../config/settings.ts'
import type { Json } from '../../did/json.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'

export const SPACE = 'projects/a'

export const wire = (verb: string) => `anpnode.space.${verb}`

/** Saves each as a peer of the other, under its host's first label. */
export async function befriend(one: TestNode, other: TestNode) {
  const nameOf = ({ url }: TestNode) => new URL(url).hostname.split('.')[0] as string
  await one.api.peers.add({ name: nameOf(other), peer: other.did })
  await other.api.peers.add({ name: nameOf(one), peer: one.did })
}

/** Writes over whatever the key holds. */
export async function write(
  node: TestNode,
  key: string,
  body: Json,
  said: Partial<InputOf<'state.put'>> = {},
) {
  const { space = SPACE } = said
  const ifRevision = await node.api.state.get({ space, key }).then(
    ({ revision }) => revision,
    () => undefined,
  )
  const outcome = await node.api.state.put({ space, key, body, ifRevision, ...said })
  if (outcome.disposition !== 'commit') throw new Error(outcome.message)
  return outcome
}

/** An owner whose space has two records, and a holder. They are saved peers, and nothing is granted yet. */
export async function lenders(
  net: TestNetwork,
  settings: { owner?: SettingsInput; holder?: SettingsInput } = {},
) {
  const owner = await net.join('owner', settings.owner)
  const holder = await net.join('holder', settings.holder)
  await befriend(owner, holder)
  await write(owner, 'memory/gate', 'Deliveries go to gate four')
  await write(owner, 'memory/hours', 'The depot closes at noon')
  const share = (terms: Partial<InputOf<'memory.share'>> = {}) =>
    owner.api.memory.share({ space: SPACE, peer: holder.did, ...terms })
  return { owner, holder, share }
}

/** The keys of a node's disk whose name or value holds the text. */
export const traces = ({ disk }: TestNode, text: string) =>
  [...disk].filter((entry) => entry.join(' ').includes(text)).map(([key]) => key)
