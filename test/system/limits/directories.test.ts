// The limits of directories that take many nodes or listings to meet.
import { expect, test } from 'vitest'
import { SEARCH } from '../../../protocol/directory-search.ts'
import { directoryAt } from '../../sim/directory-support.ts'
import { author } from '../../sim/listing-support.ts'
import { createTestNetwork } from '../../support/network.ts'

test('a node joins 64 directories, and follows as many', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { directory } = (await directoryAt(net, 'member')).api
  const last = await directoryAt(net, 'last')
  for (let at = 0; at < 64; at++) {
    const { did: peer } = await directoryAt(net, `directory${at}`)
    await directory.join({ peer })
    await directory.federate({ peer })
  }
  const refusal = { code: 'too_large', message: expect.stringContaining('at most 64') }
  await expect(directory.join({ peer: last.did })).rejects.toMatchObject(refusal)
  await expect(directory.federate({ peer: last.did })).rejects.toMatchObject(refusal)
})

test('the pages of a search have 100 results each, and go 1,000 deep', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [directory, reader] = [await directoryAt(net, 'directory'), author(net)]
  const register = async () => {
    // Strangers share one rate.
    await net.clock.advance(1000)
    expect((await author(net).register(directory)).code).toBeUndefined()
  }
  const pages = async (limit: string, more = {}): Promise<number[]> => {
    const { items, next } = (await reader.call(directory, SEARCH, { limit, ...more })).result
    return [items.length, ...(next === undefined ? [] : await pages(limit, { cursor: next }))]
  }
  for (let at = 0; at < 1000; at++) await register()
  expect(await pages('100')).toEqual(Array(10).fill(100))
  await register()
  expect(await pages('101')).toEqual(Array(10).fill(100))
})
