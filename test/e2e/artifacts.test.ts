import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { query } from '../support/postgres.js'
import { ON_POSTGRES, Sandbox } from '../support/processes.ts'

const sandbox = new Sandbox()
afterAll(() => sandbox.clear())
const node = await sandbox.start('node')
const blobs = join(node.home, 'blobs')

const files = async () =>
  ON_POSTGRES
    ? query(node.store, 'select distinct name from blobs')
    : readdirSync(blobs, { recursive: true, encoding: 'utf8' })
        .map((name) => join(blobs, name))
        .filter((path) => statSync(path).isFile())

test('a file is added once, comes back whole, and is gone when it is forgotten', async () => {
  const bytes = randomBytes(3 * 2 ** 20)
  sandbox.write('photo.bin', bytes)
  const { key, digest } = await node.must('artifact', 'add', 'photo.bin', '--title', 'Photo', '--tag', 'a')
  expect(await node.client.state.get({ key })).toMatchObject({
    body: { digest, size: bytes.length },
    title: 'Photo',
    tags: ['a'],
  })
  expect(await node.must('artifact', 'add', 'photo.bin', '--title', 'Photo')).toMatchObject({
    key,
    revision: 1,
    merged: true,
  })
  await node.must('artifact', 'get', key, '--out', 'copy.bin')
  expect(readFileSync(join(sandbox.folder, 'copy.bin')).equals(bytes)).toBe(true)
  expect(await files()).toHaveLength(1)

  await node.must('memory', 'forget', key)
  expect(await files()).toEqual([])
  expect((await node.run(['artifact', 'add', 'photo.bin', '--key', key, '--json'])).json.error.code).toBe(
    'forgotten',
  )
  expect(await files()).toEqual([])
})

test('a key keeps its file unless told otherwise, and a damaged file is not written out', async () => {
  const key = 'artifact/notes'
  await node.client.state.put({ key, body: await node.client.artifacts.upload(Buffer.from('first')) })
  const add = ['artifact', 'add', sandbox.write('notes.txt', 'second'), '--key', key]
  expect((await node.run(add)).stderr).toContain('--if-revision 1')
  await node.must(...add, '--if-revision', '1')
  expect(await node.run(['artifact', 'get', key, '--out', '-'])).toMatchObject({
    status: 0,
    stdout: 'second',
  })
  if (ON_POSTGRES) await query(node.store, "update blobs set bytes = 'damage'")
  else for (const path of await files()) writeFileSync(path, 'damage')
  expect((await node.run(['artifact', 'get', key, '--out', 'notes.out'])).status).toBe(1)
  expect(existsSync(join(sandbox.folder, 'notes.out'))).toBe(false)
})

test('OpenAPI has both routes, and the Idempotency-Key header only for a new task or message', async () => {
  const { paths } = (await (await fetch(`${node.apiUrl}/v1/openapi.json`)).json()) as any
  expect(paths['/v1/artifacts'].put).toMatchObject({
    parameters: [
      { name: 'space', in: 'query' },
      { name: 'to', in: 'query' },
    ],
    requestBody: { content: { 'application/octet-stream': {} } },
  })
  expect(paths['/v1/artifacts/{digest}'].get.responses[200].content).toEqual({
    'application/octet-stream': {},
  })
  const keyed = Object.keys(paths).filter((path) =>
    JSON.stringify(paths[path]).includes('"name":"Idempotency-Key"'),
  )
  expect(keyed).toEqual(['/v1/tasks', '/v1/messages', '/v1/hire'])
})

test("a file takes a record's metadata, and is found by its name and forgotten by its scope", async () => {
  sandbox.write('passport scan.pdf', randomBytes(100))
  const { key } = await node.must('artifact', 'add', 'passport scan.pdf', '--scope', 'user=alice')
  expect((await node.must('memory', 'search', 'passport')).items).toMatchObject([{ key }])
  expect(await node.must('memory', 'forget', '--scope', 'user=alice', '--yes')).toMatchObject({
    items: [{ key }],
  })
})
