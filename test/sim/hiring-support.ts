import { vi } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import type { FunctionHandler, OfferOptions } from '../../node/tasks/index.ts'
import { SEARCH } from '../../protocol/directory-search.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'
import { directoryAt, memberOf } from './directory-support.ts'
import { rewrite } from './support.ts'

export async function askerOf(net: TestNetwork, directories: TestNode[], name = 'asker') {
  const asker = await net.join(name)
  for (const { did } of directories) await asker.api.directory.join({ peer: did, searchOnly: true })
  return asker
}

/** A listed worker whose `translate` answers with its name. */
export async function translator(
  net: TestNetwork,
  name: string,
  directories: TestNode[],
  options: OfferOptions = {},
) {
  const node = await memberOf(net, name, [], {})
  const handler = vi.fn<FunctionHandler>(() => name)
  const change = (more: OfferOptions) =>
    node.offer('translate', handler, { allow: ['anyone'], ...options, ...more })
  await change({})
  for (const { did } of directories) await node.api.directory.join({ peer: did })
  return Object.assign(node, { handler, change })
}

/** One directory, with a cheap translator and a dear one. */
export async function bazaar(net: TestNetwork) {
  const directory = await directoryAt(net, 'directory')
  const dear = await translator(net, 'dear', [directory], { price: '0.04 USD' })
  const cheap = await translator(net, 'cheap', [directory], { price: '0.02 USD' })
  const asker = await askerOf(net, [directory])
  const start = (more: Partial<InputOf<'tasks.hire'>> = {}) =>
    asker.api.tasks.hire({ query: 'translate', input: 'the secret', maxPrice: '0.05 USD', ...more })
  const hire = async (more?: Parameters<typeof start>[0]) => {
    const { id } = await start(more)
    await net.settle()
    return asker.task(id)
  }
  const runs = () => [cheap, dear].map(({ handler }) => handler.mock.calls.length)
  return { directory, cheap, dear, asker, start, hire, runs }
}

/** The names of the agents that a search gives, in order. */
export async function namesFound(asker: TestNode, sought: InputOf<'agents.find'> = { query: 'translate' }) {
  return (await asker.api.agents.find(sought)).items.map(({ name }) => name)
}

/** Has a directory change its results. The returned function stops that. */
export function tamper(net: TestNetwork, directory: TestNode, change: (items: any[]) => unknown) {
  return net.intercept(
    { to: directory, method: SEARCH },
    rewrite(({ result }) => change(result.items)),
  )
}
