import { buffer } from 'node:stream/consumers'
import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callAttachments({ requester, worker, call }: Context) {
  const { id } = await requester.client.attachments.upload(Buffer.from('unwanted'))
  expect(await call(requester, 'attachments.discard', id)).toEqual({ id, erased: true })

  const [space, key, from] = ['plans', 'artifact/plan', worker.did]
  const body = await worker.client.artifacts.upload(Buffer.from('a plan'), { space })
  await worker.client.state.put({ space, key, body })
  await worker.client.memory.share({ space, peer: requester.did, actions: ['read', 'write'] })
  const fetched = await call(requester, 'artifacts.fetch', '', { from, space, key }, '?wait=30s')
  expect(fetched).toMatchObject({ state: 'here', ...body })
  expect(String(await buffer(requester.client.artifacts.download(body.digest, { from, space, key })))).toBe(
    'a plan',
  )

  const { sent } = await requester.client.state.put({ to: from, space, key: 'memory/unwanted', body: 'No' })
  expect(await call(requester, 'state.drop', String(sent))).toEqual({ sent })
}
