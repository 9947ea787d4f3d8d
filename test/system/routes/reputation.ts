import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callReputation({ requester, worker, call }: Context) {
  await worker.client.offers.add({
    name: 'rated',
    handler: { type: 'exec', command: 'cat' },
    allow: [requester.did],
  })
  const task = { peer: worker.did, capability: 'rated', input: 'hi' }
  const { id } = await call(requester, 'tasks.create', '', task, '?wait=30s')
  await call(requester, 'tasks.rate', id, { score: 4, private: true })
  await call(requester, 'reputation.trust', '', { who: 'domain:example.com' })
  await call(requester, 'reputation.raters')
  await call(requester, 'reputation.untrust', '', { who: 'domain:example.com' })
  expect((await call(requester, 'reputation.show', '', { peer: worker.did })).own.scores).toEqual([4])
  await call(requester, 'reputation.list')
}
