// The most of a space that travels in one piece, at its real size.
import { expect, test } from 'vitest'
import { commitKey, spaceNamed } from '../../../node/spaces/space.ts'
import { lenders, SPACE } from '../../sim/sharing-support.ts'
import { createTestNetwork } from '../../support/network.ts'
import { createSandbox } from '../../support/processes.ts'

test('a follower fetches a commit of 64 MiB, and no part of a larger one', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const roomy = { limits: { envelope: '32MiB' } }
  const { owner, holder, share } = await lenders(net, { owner: roomy, holder: roomy })
  await share({ actions: ['read', 'export'] })
  const key = commitKey(spaceNamed(SPACE), 2)
  const commit = owner.disk.get(key) as string
  // Spaces change nothing that is signed, so it stays a sound commit.
  const padTo = (size: number) => owner.disk.set(key, commit.padEnd(size))
  const follow = () => holder.api.memory.follow({ peer: 'owner', space: SPACE, wait: '1m' })
  const hashes = () => Promise.all([owner, holder].map(({ api }) => api.state.hash({ space: SPACE })))

  padTo(2 ** 26 + 1)
  expect(JSON.stringify(await follow().catch((error) => ({ ...error, message: error.message })))).toContain(
    'commit 2 is larger than 64MiB',
  )
  expect(net.trips().filter(({ body }) => body?.includes('"offset"'))).toEqual([])
  padTo(2 ** 26)
  await follow()
  const [theirs, ours] = await hashes()
  expect(ours?.hash).toBe(theirs?.hash)
})

test('an AG-UI snapshot may have 16 MiB, counted in bytes with its keys', async () => {
  const node = await createSandbox().start('node')
  const read = (more = '') =>
    fetch(`${node.apiUrl}/v1/ag-ui/state?follow=false${more}`, {
      headers: { authorization: `Bearer ${node.token}` },
    })
  const sizeOf = async (response: Response) => {
    const events = (await response.text()).split('\n').filter((line) => line.startsWith('data:'))
    return Buffer.byteLength(JSON.stringify(JSON.parse(events[1]?.slice(5) as string).snapshot))
  }
  const put = async (key: string, body: string, ifRevision?: number) =>
    expect(await node.client.state.put({ space: 'default', key, body, ifRevision })).toMatchObject({
      disposition: 'commit',
    })
  for (let at = 0; at < 33; at++) await put(`task/${at}`, 'é '.repeat(166_000))
  await put('task/last', '')
  const room = 2 ** 24 - (await sizeOf(await read()))

  await put('task/last', ' '.repeat(room), 1)
  expect(await sizeOf(await read())).toBe(2 ** 24)
  await put('task/last', ' '.repeat(room + 1), 2)
  const over = await read()
  expect(over.status).toBe(413)
  expect(await over.text()).toContain('larger than 16MiB')
  expect((await read('&prefix=task/last')).status).toBe(200)
})
