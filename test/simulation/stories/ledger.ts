import { isDeepStrictEqual } from 'node:util'
import type { TestNode } from '../../support/network.ts'
import type { Story, World } from '../world.ts'
import { tasksOf } from './tasks.ts'

export async function ledger(world: World): Promise<Story> {
  const { shop, buyer } = world
  const affordable = world.pick(2, 4, 9)
  await buyer.api.budgets.set({ peer: 'anyone', amount: `0.${affordable}0 USD`, per: 'month' })
  const confirmed = new Set<string>()

  const settle = () =>
    world.act(buyer, 'settle', async ({ api }) => {
      const [owed] = (await api.ledger.entries({ state: 'owed', limit: 1 })).items
      if (owed) await api.ledger.settle({ id: owed.task, reference: world.unique('wire') })
    })
  const confirm = () =>
    world.act(
      shop,
      'confirm',
      async ({ api }) => {
        const [claimed] = (await api.ledger.entries({ state: 'claimed', limit: 1 })).items
        return claimed && (await api.ledger.confirm({ id: claimed.task }), claimed.task)
      },
      (task) => task && confirmed.add(task),
    )
  const statement = () => world.act(shop, 'statement', ({ api }) => api.ledger.statement({ peer: 'buyer' }))

  async function check() {
    const booksOf = async ({ api }: TestNode) =>
      (await api.ledger.entries({ limit: 500 })).items.map(({ task, state }) => `${task} ${state}`).sort()
    const [paid, earned] = [await booksOf(buyer), await booksOf(shop)]
    const done = (await tasksOf(shop)).filter(
      ({ state, capability }) => state === 'completed' && capability === 'priced',
    )
    world.require(
      'once',
      isDeepStrictEqual(
        earned.map((line) => line.split(' ')[0]),
        done.map(({ id }) => id).sort(),
      ),
      `${done.length} priced tasks have the entries ${earned.join()}`,
    )
    world.require(
      'stored',
      isDeepStrictEqual(paid, earned),
      `the books differ: ${paid.join()} and ${earned.join()}`,
    )
    world.require(
      'closed',
      done.length <= affordable,
      `a budget for ${affordable} tasks paid for ${done.length}`,
    )
    for (const task of confirmed)
      world.require('stored', earned.includes(`${task} settled`), `the confirmation of ${task} is lost`)
  }

  return { moves: [settle, confirm, statement], check }
}
