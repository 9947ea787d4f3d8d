// A space goes back and forth, while both nodes try to write to it.
import { isAtRest, space, stateOn } from '../../sim/handoff-support.ts'
import type { Story, World } from '../world.ts'
import { checkLineage } from './memory.ts'

export async function handoff(world: World): Promise<Story> {
  const pair = [world.buyer, world.shop]
  const written = new Map<number, string>()
  await world.buyer.api.state.put({ space, key: 'memory/first', body: 'first' })
  const id = stateOn(world.buyer)?.id
  const writers = () => pair.filter((node) => stateOn(node)?.writer?.includes(`:${node.name}.test:`))

  const handOver = () => {
    for (const from of writers())
      world.act(from, 'handoff', ({ api }) =>
        api.state.handoff({ space, peer: from === world.shop ? 'buyer' : 'shop' }),
      )
  }
  const write = () => {
    // Where nothing of the space is, a write would begin another of that name.
    for (const node of pair.filter((one) => stateOn(one) !== undefined)) {
      const key = `memory/${world.unique('entry')}`
      world.act(
        node,
        'write',
        ({ api }) => api.state.put({ space, key, body: key }),
        ({ disposition, seq = 0, receipt }) => {
          if (disposition !== 'commit' || receipt?.space !== id) return
          world.require('provable', !written.has(seq), `two nodes made commit ${seq}`)
          written.set(seq, key)
        },
      )
    }
  }

  async function check() {
    const [writer] = writers()
    world.require('stored', writer, 'the space has no writer')
    if (writer === undefined) return
    const keys = (await writer.api.memory.list({ space, limit: 500 })).items.map(({ key }) => key)
    for (const key of written.values())
      world.require('stored', keys.includes(key), `${key} was lost in a handoff`)
    await checkLineage(world, writer, space)
  }

  return {
    moves: [handOver, write, write],
    watch: () => world.require('provable', writers().length <= 1, 'the space has two writers'),
    isOver: () => pair.every(isAtRest),
    check,
  }
}
