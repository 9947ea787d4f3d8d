import { expect, test } from 'vitest'
import { offerCommand } from '../../e2e/fixtures.ts'
import { copyTask } from '../../support/many-tasks.js'
import { createSandbox } from '../../support/processes.ts'
import { follow, openConsole, press, see, visit } from './browser.ts'

test('among 100,000 tasks a page holds fifty, and a filter finds the oldest', async (context) => {
  const [node, worker] = await createSandbox().startAll(['node', 'worker'])
  await Promise.all([
    offerCommand(worker, 'echo', 'cat'),
    offerCommand(worker, 'broken', 'false'),
    offerCommand(worker, 'idle', '', { handler: { type: 'pull' } }),
  ])
  const failed = await node.client.delegate(worker.did, 'broken', '')
  const open = await node.client.delegate(worker.did, 'idle', '', { detach: true })
  const { id } = await node.client.delegate(worker.did, 'echo', '')
  await node.kill('SIGTERM')
  await copyTask(node.home, id, 100_000)
  await node.start()

  const page = await openConsole(context, node)
  const asked: string[] = []
  page.on('request', (request) => /\/v1\/tasks\?.*limit=50/.test(request.url()) && asked.push(request.url()))
  const rows = () => page.locator('tbody tr').allTextContents()
  await visit(page, '#/tasks')
  const first = await rows()
  await press(page, 'Next')
  await see(page, 'Page 2')
  await page.locator('tbody tr').first().waitFor()
  expect(new Set([...first, ...(await rows())]).size).toBe(100)

  await visit(page, '#/tasks?state=open')
  expect(await rows()).toEqual([expect.stringContaining(open.id.slice(-8))])
  expect(asked.filter((url) => url.includes('open=true') && url.includes('cursor'))).toEqual([])

  await visit(page, '#/tasks?state=failed')
  while ((await rows()).length === 0) {
    await press(page, 'Next')
    await visit(page, '#/tasks?state=failed')
  }
  await follow(page, failed.id.slice(-8))
  await see(page, "worker's signature verified")
  expect(await node.client.tasks.trail({ id: open.id })).toMatchObject({
    items: [{ type: 'task.delegated' }],
  })
})
