import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callMessages({ requester, worker, call }: Context) {
  await worker.client.allow.add({ what: 'messages', who: requester.did })
  const files = await requester.client.messageFiles.upload([{ name: 'a.txt', bytes: Buffer.from('abc') }])
  const sent = await call(
    requester,
    'messages.send',
    '',
    { peer: worker.did, text: 'hi', files },
    '?wait=30s',
  )
  expect(sent.state).toBe('delivered')
  const { items } = await call(worker, 'messages.list', '', undefined, '?after=0&wait=30s')
  expect((await call(worker, 'messages.get', items[0].id)).files).toMatchObject([{ name: 'a.txt', bytes: 3 }])
  await call(worker, 'messages.remove', items[0].id)
  await worker.client.allow.remove({ what: 'messages', who: requester.did })
}
