// Rotations, and those who have no right: a stranger, an impostor, and a thief with the buyer's first key.
import { SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { caller, GET, keyCaller, SUBMIT, signerOf } from '../../sim/support.ts'
import type { Story, World } from '../world.ts'

export const DOCUMENT_AGE_MS = 5 * 60_000

export async function keys(world: World, grant: string): Promise<Story> {
  const { net, centre, shop, buyer, laptop } = world
  const stranger = keyCaller(net)
  const thief = caller(net, buyer.did, await signerOf(buyer))
  const impostor = caller(net, buyer.did, {
    keyId: thief.signer.keyId,
    sign: (bytes) => stranger.signer.sign(bytes),
  })
  let retiredAtMs = Number.POSITIVE_INFINITY

  const knock = world.knock.bind(world)
  const isClosed = (what: string) => (code: string) => world.require('closed', code !== 'served', what)
  const intrude = () => {
    const capability = world.pick('priced', 'named')
    knock(
      stranger,
      shop,
      SUBMIT,
      { task_id: world.unique('id'), capability, input: 'intruder' },
      isClosed(`a stranger was admitted to ${capability}`),
    )
    knock(
      stranger,
      buyer,
      'anpnode.space.get',
      { grant, key: 'memory/first' },
      isClosed("a stranger used another's grant"),
      { profile: SPACE_PROFILE },
    )
    knock(impostor, shop, GET, { task_id: 'none' }, (code) =>
      world.require('closed', code !== 'not_found', 'an impostor passed as the buyer'),
    )
  }
  const steal = () => {
    const isLate = world.nowMs > retiredAtMs + DOCUMENT_AGE_MS
    if (isLate) world.note('late thief')
    // A node that hears from the buyer itself learns of its new key early.
    for (const to of [shop, centre, laptop])
      knock(thief, to, GET, { task_id: 'none' }, (code) =>
        world.require(
          'revoked',
          !isLate || code !== 'not_found',
          'a key was believed five minutes after it left its document',
        ),
      )
  }
  const rotate = () => {
    const node = world.pick(centre, shop, buyer, buyer, world.laptopIs === 'key' ? shop : laptop)
    const compromised = world.oneIn(2)
    if (node === buyer) steal()
    const root = node !== centre && node !== laptop && world.oneIn(5)
    world.act(
      node,
      root ? 'new root' : 'rotation',
      ({ api }) => api.keys.rotate({ compromised, root }),
      () => {
        if (node !== buyer || !compromised) return
        retiredAtMs = Math.min(retiredAtMs, world.nowMs)
        net.clock.after(DOCUMENT_AGE_MS + 1, steal)
      },
    )
  }

  async function check() {
    for (const node of world.nodes) {
      const { error } = await node.api.audit.verify()
      world.require('provable', error === undefined, `the audit log of ${node.name}: ${error?.message}`)
    }
  }

  return { moves: [intrude, steal, ...(world.oneIn(3) ? [] : [rotate, rotate])], check }
}
