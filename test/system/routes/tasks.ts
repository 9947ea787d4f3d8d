import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callTaskFiles({ requester, worker, call }: Context) {
  const handler = { type: 'exec' as const, command: 'cp "$ANP_TASK_DIR"/in/* "$ANP_TASK_DIR/out/"' }
  await worker.client.offers.add({ name: 'copy-files', handler, allow: [requester.did] })
  const files = await requester.client.files.upload([{ name: 'a.txt', bytes: Buffer.from('one') }])
  const request = { peer: worker.did, capability: 'copy-files', input: '', files }
  const { id, outputFiles } = await call(requester, 'tasks.create', '', request, '?wait=30s')

  const response = await fetch(`${requester.apiUrl}/v1/tasks/${id}/files/${outputFiles[0].id}`, {
    headers: { authorization: `Bearer ${requester.token}` },
  })
  expect(await response.text()).toBe('one')
  expect(await call(requester, 'tasks.release', id)).toMatchObject({ outputFilesReleased: true })
}
