import { expect, test } from 'vitest'
import { createTestNetwork } from '../support/network.ts'
import { directoryAt, listedAt, memberOf, ring } from './directory-support.ts'

test('a listing goes round a ring of three within two seconds, and its withdrawal too', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const all = [await directoryAt(net, 'a'), await directoryAt(net, 'b'), await directoryAt(net, 'c')] as const
  await ring(...all)
  const agent = await memberOf(net, 'agent', [all[0]])
  await net.clock.advance(2000)
  expect(all.map((one) => listedAt(one))).toEqual([[agent.did], [agent.did], [agent.did]])
  expect(await agent.api.directory.leave({ peer: all[0].url })).toMatchObject({ state: 'left' })
  await net.clock.advance(2000)
  expect(all.map((one) => listedAt(one))).toEqual([[], [], []])
})
