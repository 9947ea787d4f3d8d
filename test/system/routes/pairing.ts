import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callPairing({ requester, worker, call }: Context) {
  const { link } = await call(worker, 'invitations.create', '', {
    name: 'joiner',
    offers: ['echo'],
    for: '1h',
  })
  expect((await call(requester, 'invitations.join', '', { link, name: 'inviter' })).did).toBe(worker.did)
  await call(worker, 'invitations.revoke', (await call(worker, 'invitations.create', '', {})).id)
  expect((await call(worker, 'invitations.list')).items).toHaveLength(2)
  await worker.client.peers.remove({ name: 'joiner' })
  await requester.client.peers.remove({ name: 'inviter' })
}
