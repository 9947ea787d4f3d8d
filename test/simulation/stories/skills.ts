import type { Story, World } from '../world.ts'

export function skills(world: World): Story {
  const { shop } = world
  const [asked, approved] = [new Set<string>(), new Set<string>()]
  const propose = () => {
    const name = world.unique('skill')
    world.act(
      shop,
      'skill',
      ({ api }) => api.skills.propose({ name, instructions: 'Be brief' }),
      ({ id }) => {
        if (world.oneIn(2)) return
        asked.add(name)
        world.act(
          shop,
          'approval',
          ({ api }) => api.reviews.approve({ id }),
          ({ disposition }) => disposition === 'commit' && approved.add(name),
        )
      },
    )
  }

  async function check() {
    const active = (await shop.api.skills.list()).items
      .filter(({ isActive }) => isActive)
      .map(({ name }) => name)
    for (const name of active)
      world.require('closed', asked.has(name), `${name} is active, and nobody approved it`)
    for (const name of approved)
      world.require('stored', active.includes(name), `the approval of ${name} is lost`)
  }

  return { moves: [propose], check }
}
