import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, type TestContext } from 'vitest'
import type { Context } from '../../../cli/context.ts'
import { type Flags, runExport, runImport } from '../../../cli/formats/transfer.ts'
import { locateHome } from '../../../config/home.ts'
import { type Daemon, ROOT, Sandbox } from '../../support/processes.ts'
import { requireThat } from '../support.ts'

// Each file that a command writes sets handlers for the end of its process.
process.setMaxListeners(0)

const SAMPLES = join(ROOT, '../shared/samples')

export const filesUnder = (path: string): string[] =>
  statSync(path).isFile() ? [path] : readdirSync(path).flatMap((name) => filesUnder(join(path, name)))

export const textUnder = (path: string) =>
  filesUnder(path)
    .map((file) => readFileSync(file, 'utf8'))
    .join('\n')

/** A node for a whole file of tests. The commands run in this process, which spares each of hundreds a start. */
export function useNode() {
  const sandbox = new Sandbox()
  let node: Daemon
  let count = 0
  beforeAll(async () => void (node = await sandbox.start('node')))
  afterAll(() => sandbox.clear())
  const fresh = (name = '') => join(sandbox.folder, `${++count}${name}`)
  async function run(command: (context: Context) => Promise<void>) {
    let printed: any
    await command({
      home: locateHome(node.home, {}),
      json: true,
      client: node.client,
      print: (value) => void (printed = JSON.parse(JSON.stringify(value))),
    })
    return printed
  }
  return {
    sandbox,
    fresh,
    get node() {
      return node
    },
    space: () => `s${++count}`,
    bring: (path: string, space: string, flags: Flags = {}) =>
      run((context) => runImport(context, path, { ...flags, space })),
    async send(space: string, format: string, flags: Flags = {}) {
      const out = flags.out ?? fresh('-out')
      return {
        ...(await run((context) =>
          runExport(context, { conversations: true, ...flags, space, format, out }),
        )),
        out,
      }
    },
    /** A file, or with several, their folder. */
    write(files: Record<string, unknown>, folder = fresh()) {
      for (const [name, value] of Object.entries(files)) {
        mkdirSync(dirname(join(folder, name)), { recursive: true })
        writeFileSync(
          join(folder, name),
          typeof value === 'string' || value instanceof Uint8Array ? value : JSON.stringify(value),
        )
      }
      return Object.keys(files).length === 1 ? join(folder, Object.keys(files)[0]!) : folder
    },
    async records(space: string) {
      const { items } = await node.client.memory.list({ space, all: true, limit: 1000 } as any)
      return items.sort((a, b) => (a.key < b.key ? -1 : 1))
    },
    async approveAll(space: string) {
      for (const { id } of (await node.client.reviews.list({ space })).items)
        await node.client.reviews.approve({ id, override: 'a test' })
    },
    sample(context: TestContext, name: string) {
      requireThat(context, existsSync(SAMPLES), '../shared/samples')
      const copy = join(sandbox.folder, 'samples')
      if (!existsSync(copy)) {
        cpSync(SAMPLES, copy, { recursive: true })
        for (const file of filesUnder(copy)) renameSync(file, file.replace(/\.sample$/, ''))
      }
      return join(copy, name)
    },
  }
}
