import { expect, test } from 'vitest'
import { createSandbox, until } from '../support/processes.ts'
import { startModel } from './embeddings/model.ts'

const PEANUTS = 'Ada is allergic to peanuts'
const TRAIN = 'Grace commutes by train'

test('a real model finds by meaning, and search outlives its server', async (context) => {
  const model = await startModel(context)
  const node = await createSandbox().start('node', [], model.env)
  const search = (query: string) => node.client.memory.search({ query, limit: 1, explain: true })
  const healthy = (query: string) =>
    until(async () => {
      const found = await search(query)
      return found.degraded === undefined ? found : undefined
    }, 'the endpoint')
  for (const body of ['The build server runs Debian', PEANUTS, 'Invoices are due on the first of the month'])
    await node.client.memory.add({ body })
  expect(await healthy('which food must we avoid?')).toMatchObject({
    ranking: 'hybrid',
    items: [{ body: PEANUTS, explain: { matches: [], vector: { rank: 1 } } }],
  })

  await model.stop()
  await node.client.memory.add({ body: TRAIN })
  expect(await search('trains')).toMatchObject({
    ranking: 'text',
    degraded: expect.stringContaining('cannot be reached'),
    items: [{ body: TRAIN }],
  })
  expect((await node.run(['doctor'])).stdout).toContain('the embeddings endpoint cannot be reached')

  await startModel(context, model.port)
  expect((await healthy('railway travel')).items).toMatchObject([{ body: TRAIN }])
  expect(node.log).not.toMatch(/railway|peanuts/)
})
