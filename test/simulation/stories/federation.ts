// The centre and the archive follow each other, while the shop's listing changes and the laptop comes and goes.
import { isLive } from '../../../node/directory/row.ts'
import { ring, rowAt } from '../../sim/directory-support.ts'
import type { TestNode } from '../../support/network.ts'
import { Switch } from '../switch.ts'
import type { Story, World } from '../world.ts'

export async function federation(world: World): Promise<Story> {
  const { net, centre, archive, shop, buyer, laptop } = world
  await ring(centre, archive)
  const watch = world.keepOffered(laptop, 'idle', async (input) => input, { allow: ['anyone'] })
  watch()
  const joined = new Switch(world, laptop)
  const extras = new Set<string>()

  const turn = () => {
    if (world.laptopIs === 'key') return
    const joins = !(joined.isOn ?? world.oneIn(2))
    joined.turn(joins, joins ? 'listing' : 'withdrawal', ({ api }) =>
      api.directory[joins ? 'join' : 'leave']({ peer: centre.did }),
    )
  }
  const extend = () => {
    const name = world.unique('extra')
    world.act(
      shop,
      'offer',
      (process) => process.offer(name, () => '', { allow: ['anyone'] }),
      () => extras.add(name),
    )
  }
  const search = () =>
    world.act(
      buyer,
      'search',
      ({ api }) => api.agents.find({ query: 'parcels', directories: [archive.did] }),
      ({ items }) => {
        for (const { did, signed } of items)
          world.require(
            'provable',
            signed && did?.includes(':shop.test'),
            `the archive passed off ${did} as the shop`,
          )
      },
    )

  const standing = (directory: TestNode, { did }: TestNode) => {
    const row = rowAt(directory, did)
    return row && isLive(row, net.clock.now()) ? row : undefined
  }
  function isOver() {
    const offers = (standing(centre, shop)?.statement?.offers ?? []) as { id: string }[]
    return (
      [...extras, 'priced'].every((name) => offers.some(({ id }) => id === name)) &&
      joined.isOn !== (standing(centre, laptop) === undefined) &&
      [shop, laptop].every((node) => standing(centre, node)?.digest === standing(archive, node)?.digest)
    )
  }

  return { moves: [turn, turn, extend, search], watch, isOver }
}
