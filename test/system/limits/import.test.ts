// How much a source may hold, at its real size. `convert` reads one as `import` does, and needs no node.
import { constants } from 'node:buffer'
import { hash } from 'node:crypto'
import { existsSync, linkSync, mkdirSync, readdirSync, truncateSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { Readable, type Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { expect, onTestFinished, test } from 'vitest'
import { save } from '../../../cli/formats/save.ts'
import { Loss } from '../../../protocol/formats/loss.ts'
import { emptyBundle } from '../../../protocol/formats/model.ts'
import { pack } from '../../../protocol/formats/pack.ts'
import { createSandbox, finished, listenOnLoopback, type Sandbox } from '../../support/processes.ts'
import { bytesOf, GIB, zipOfZeros } from './support.ts'

const MEMORY = 'The depot closes at noon'
const CONVERT = ['convert', '--out', 'out.zip', '--json']
const TAKEN = { exported: 1 }

const refused = (cause: string) => ({ error: { code: 'too_large', message: expect.stringContaining(cause) } })
const convert = async (sandbox: Sandbox, path: string) => (await sandbox.run([...CONVERT, path])).json

/** It takes no room on the disk. */
function sparse(sandbox: Sandbox, name: string, size: number) {
  truncateSync(sandbox.write(name, ''), size)
  return name
}

function folderIn(sandbox: Sandbox) {
  mkdirSync(join(sandbox.folder, 'notes'))
  sandbox.write('notes/MEMORY.md', MEMORY)
  return 'notes'
}

test('a folder may hold 1 GiB', async () => {
  const sandbox = createSandbox()
  const folder = folderIn(sandbox)
  sparse(sandbox, 'notes/rest.bin', GIB - MEMORY.length + 1)
  expect(await convert(sandbox, folder)).toMatchObject(refused('more than 1GiB'))
  expect(readdirSync(sandbox.folder)).toEqual([folder])
  sparse(sandbox, 'notes/rest.bin', GIB - MEMORY.length)
  expect(await convert(sandbox, folder)).toMatchObject(TAKEN)
})

test('a folder may hold 250,000 files', async () => {
  const sandbox = createSandbox()
  const folder = folderIn(sandbox)
  // Links are the quickest files to make, and some file systems allow a file only 1,023.
  for (let [at, first] = [0, '']; at < 249_999; at++) {
    if (at % 1000 === 0) first = sandbox.write(`notes/${at}`, '')
    else linkSync(first, join(sandbox.folder, `notes/${at}`))
  }
  expect(await convert(sandbox, folder)).toMatchObject(TAKEN)
  sandbox.write('notes/more', '')
  expect(await convert(sandbox, folder)).toMatchObject(refused('more than 250000 files'))
})

test.for<[what: string, most: number, cause: string, sizes: (size: number) => number[]]>([
  [
    'bytes',
    GIB,
    'more than 1GiB',
    (size) => [...Array(63).fill(GIB / 64), size - (63 * GIB) / 64 - MEMORY.length],
  ],
  ['files and folders', 250_000, 'more than 250000 files and folders', (size) => Array(size - 1).fill(0)],
])('the %s that a ZIP unpacks to may be %i', async ([, most, cause, sizes]) => {
  const sandbox = createSandbox()
  const attempt = (size: number) =>
    convert(sandbox, sandbox.write('notes.zip', zipOfZeros(MEMORY, sizes(size))))
  expect(await attempt(most + 1)).toMatchObject(refused(cause))
  expect(await attempt(most)).toMatchObject(TAKEN)
})

/** So many bytes that begin as a ZIP does. Only a source that is within the limit is found to be none. */
async function pour(into: Writable, size: number) {
  await pipeline(Readable.from(bytesOf(size, Buffer.from('PK\x03\x04'))), into).catch(() => {})
}
const READ_WHOLE = {
  error: { code: 'invalid_input', message: expect.stringContaining('not a whole, safe ZIP') },
}

test('a lone file may have 1 GiB', async () => {
  const sandbox = createSandbox()
  const path = sandbox.write('notes.zip', 'PK\x03\x04')
  truncateSync(path, GIB)
  expect(await convert(sandbox, path)).toMatchObject(READ_WHOLE)
  truncateSync(path, GIB + 1)
  expect(await convert(sandbox, path)).toMatchObject(refused('more than 1GiB'))
})

test('a pipe, which has no size to check, may bring 1 GiB', async () => {
  const sandbox = createSandbox()
  const piped = async (size: number) => {
    const child = sandbox.spawn([...CONVERT, '-'])
    const poured = pour(child.stdin, size)
    // Or `finished` would end it at once.
    Object.assign(child, { stdin: null })
    return (await Promise.all([finished(child), poured]))[0].json
  }
  expect(await piped(GIB)).toMatchObject(READ_WHOLE)
  expect(await piped(GIB + 1)).toMatchObject(refused('more than 1GiB'))
})

test('a file with more text than a string holds is refused for its size', async () => {
  const sandbox = createSandbox()
  const path = sparse(sandbox, 'notes.json', constants.MAX_STRING_LENGTH + 1)
  expect(await convert(sandbox, path)).toMatchObject(refused('512MiB'))
})

test('a server that lists more than 256 MiB is refused with that figure', async () => {
  let pages = 0
  const server = createServer((_request, response) =>
    response.end(`{"items":[{"namespace":["a"],"key":"${pages++}","value":"${'a'.repeat(2 ** 24)}"}]}`),
  )
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  expect(await convert(createSandbox(), `http://127.0.0.1:${port}`)).toMatchObject(
    refused('more than 256MiB'),
  )
  expect(pages).toBe(16)
})

test('no pack is written that its manifest takes past what an import reads', async () => {
  const out = join(createSandbox().folder, 'out.zip')
  const [bundle, loss] = [emptyBundle(), new Loss()]
  const digest = `sha-256:${'a'.repeat(43)}`
  bundle.entries.push({ key: 'artifact/a', path: 'a', content: { body: { digest, size: GIB } } })
  const taken = pack.writer?.write(bundle, loss).reduce((sum, { data }) => sum + data.length, 0) as number
  bundle.blobs.set(digest, Buffer.alloc(GIB - taken))

  await expect(
    save(bundle, loss, { out, format: pack, space: 'a', sign: async () => ({}) }),
  ).rejects.toMatchObject(refused('1GiB').error)
  expect(existsSync(out)).toBe(false)
})

test('no pack is written with more files than an import reads', async () => {
  const out = join(createSandbox().folder, 'out.zip')
  const bundle = emptyBundle()
  for (let at = 0; at < 250_000; at++) {
    const digest = `sha-256:${hash('sha256', String(at), 'base64url')}`
    bundle.entries.push({ key: `artifact/${at}`, path: String(at), content: { body: { digest, size: 0 } } })
    bundle.blobs.set(digest, new Uint8Array())
  }
  await expect(
    save(bundle, new Loss(), { out, format: pack, space: 'a', sign: async () => ({}) }),
  ).rejects.toMatchObject(refused('250000 files').error)
})
