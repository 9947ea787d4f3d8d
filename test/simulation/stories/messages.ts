import type { TestNode } from '../../support/network.ts'
import type { Story, World } from '../world.ts'

export function messages(world: World): Story {
  const { shop, buyer, laptop } = world
  const sent: { from: TestNode; to: TestNode; text: string }[] = []
  const send = (from: TestNode, to: TestNode) => () => {
    const text = world.unique('message')
    world.act(
      from,
      'message',
      ({ api }) => api.messages.send({ peer: to.name, text }),
      () => sent.push({ from, to, text }),
    )
  }

  async function check() {
    for (const node of [shop, buyer]) {
      const inbox = (await node.api.messages.list({ direction: 'in', limit: 500 })).items.map(
        ({ text }) => text,
      )
      world.require(
        'once',
        new Set(inbox).size === inbox.length,
        `the inbox of ${node.name} is ${inbox.join()}`,
      )
      world.require('closed', !inbox.includes('intruder'), `${node.name} took a stranger's message`)
      for (const { to, text } of sent)
        world.require('stored', to !== node || inbox.includes(text), `${text} never came`)
    }
  }

  return { moves: [send(laptop, buyer), send(buyer, shop), send(shop, buyer)], check }
}
