// The shop's invitations, which two nodes race to use.
import type { TestNode } from '../../support/network.ts'
import type { Story, World } from '../world.ts'

export function pairing(world: World): Story {
  const { shop, centre, laptop } = world
  const invite = () =>
    world.act(
      shop,
      'invitation',
      ({ api }) => api.invitations.create({}),
      ({ link }) => {
        const joined = new Set<TestNode>()
        for (const node of [centre, laptop])
          world.act(
            node,
            'pairing',
            ({ api }) => api.invitations.join({ link }),
            () => world.require('once', joined.add(node).size === 1, 'an invitation was used by two nodes'),
          )
      },
    )
  return { moves: [invite] }
}
