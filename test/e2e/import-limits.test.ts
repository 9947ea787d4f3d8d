import { expect, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'

test('an import that just fits its limits is taken, and one a record or a byte over is refused whole', async () => {
  const sandbox = createSandbox()
  const lines = ['a', 'b', 'c'].map(
    (name) => `${JSON.stringify({ key: `memory/${name}`, content: { body: name.repeat(3000) } })}\n`,
  )
  const size = lines.slice(0, 2).join('').length
  const node = await sandbox.start('node', [], {
    ANP_NODE_LIMITS_IMPORT_RECORDS: '2',
    ANP_NODE_LIMITS_IMPORT_SIZE: String(size),
  })
  const send = async (body: string) => {
    const headers = { authorization: `Bearer ${sandbox.read('node/admin.token').trim()}` }
    return (
      await fetch(`${node.apiUrl}/v1/import?format=pack&origin=test`, { method: 'PUT', headers, body })
    ).text()
  }
  expect(
    await send(
      lines
        .join('')
        .trim()
        .replace(/(\w)\1+/g, '$1'),
    ),
  ).toContain('limits.importRecords')
  expect(await send(lines.slice(0, 2).join('').replace('aa', 'aaa'))).toContain('limits.importSize')
  expect((await node.client.spaces.list()).items).toEqual([])
  expect(await send(lines.slice(0, 2).join(''))).toContain('"created":2')
})
