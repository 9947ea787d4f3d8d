import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callHiring({ sandbox, requester, worker, call }: Context) {
  const directory = await sandbox.start('hiring-directory', ['--directory', 'anyone'])
  await worker.client.offers.add({
    name: 'parrot',
    handler: { type: 'exec', command: 'cat' },
    allow: [requester.did],
  })
  await worker.client.directory.join({ peer: directory.url })
  const sought = { query: 'parrot', directories: [directory.url] }
  expect((await call(requester, 'agents.find', '', sought)).items).toMatchObject([{ did: worker.did }])
  const task = await call(requester, 'tasks.hire', '', { ...sought, input: 'hi' }, '?wait=30s')
  expect(task).toMatchObject({ peer: worker.did, output: 'hi' })
  await worker.client.directory.leave({ peer: directory.url })
  await directory.kill()
}
