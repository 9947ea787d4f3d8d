// Each folder here has a home as a version of that format wrote it, its backup, and what its node answered then.
// They are never written again.
import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { createClient } from '../../client/index.ts'
import { locateHome } from '../../config/home.ts'
import { loadSettings } from '../../config/load.ts'
import { Refusal } from '../../did/refusal.ts'
import { readBackup } from '../../node/backup/index.ts'
import { latestFormat, MIGRATIONS, type Migration } from '../../node/core/store/format.ts'
import { systemClock, systemRandom } from '../../node/core/world.ts'
import { createNode } from '../../node/index.ts'
import { openUpgraded } from '../../node/upgrade.ts'
import { createSandbox } from '../support/processes.ts'

const FORMATS = Array.from({ length: latestFormat() }, (_, at) => at + 1)
const pathOf = (format: number, name: string) => join(import.meta.dirname, String(format), name)
const writtenBy = (format: number) => JSON.parse(readFileSync(pathOf(format, 'answers.json'), 'utf8'))

function copyOf(format: number) {
  const home = join(createSandbox().folder, 'home')
  cpSync(pathOf(format, 'home'), home, { recursive: true })
  return home
}

/** Its clock goes on from when the home was written, or all in it would have expired. */
async function open(format: number, home: string) {
  const aheadMs = Date.parse(writtenBy(format).writtenAt) - Date.now()
  const node = await createNode({
    home,
    passphrase: `format ${format}`,
    env: {},
    log() {},
    settings: { url: 'http://localhost:7400', port: 0 },
    clock: { ...systemClock, now: () => Date.now() + aheadMs },
    egress: {
      request: () => Promise.reject(new Refusal('unreachable', 'no network')),
      close: async () => {},
    },
  })
  onTestFinished(() => node.close())
  return node
}

test.each(FORMATS)('a home of format %i opens whole, and takes writes', async (format) => {
  const { did, answers } = writtenBy(format)
  const home = copyOf(format)
  const node = await open(format, home)
  const { api } = node
  expect(node.did).toBe(did)
  for (const [name, answer] of Object.entries<object>(answers)) {
    const [noun = '', verb = ''] = name.split('.')
    expect(await (api as any)[noun][verb](), name).toMatchObject(answer)
  }
  const { artifacts } = createClient({
    url: node.apiUrl,
    token: readFileSync(join(home, 'admin.token'), 'utf8').trim(),
  })
  const { digest } = (await api.state.get({ key: 'artifact/note' })).body as { digest: string }
  expect(String(await buffer(artifacts.download(digest)))).toBe('The bytes of a file')
  expect((await api.memory.search({ query: 'delivery' })).items).toHaveLength(1)
  await api.state.edit({ key: 'profile/me', edits: [{ op: 'set', path: ['floor'], value: 2 }] })
  expect((await api.state.get({ key: 'profile/me' })).body).toEqual({ city: 'Oslo', floor: 2 })
  expect((await api.work.claim()).items).toMatchObject([{ input: { page: 1 } }])
  for (const verdict of [await api.state.verify(), await api.audit.verify()])
    expect(verdict).toMatchObject({ valid: true })
})

test.each(FORMATS)('a backup of format %i is restored', async (format) => {
  const sandbox = createSandbox()
  const env = { ANP_NODE_PASSPHRASE: `format ${format}` }
  expect(
    (await sandbox.run(['restore', pathOf(format, 'home.backup'), '--home', 'home'], { env })).status,
  ).toBe(0)
  const { api } = await open(format, join(sandbox.folder, 'home'))
  expect(await api.memory.list()).toMatchObject(writtenBy(format).answers['memory.list'])
})

test('an older store is backed up before it is migrated, and a migration that is cut off runs again', async () => {
  const format = latestFormat()
  const home = locateHome(copyOf(format), {})
  const premises = { home, settings: loadSettings(home, {}, {}), clock: systemClock, random: systemRandom }
  const upgrade = (next: Migration, passphrase = `format ${format}`) =>
    openUpgraded(premises, { passphrase, log() {} }, [...MIGRATIONS, next])
  const backups = () => readdirSync(join(home.path, 'backups'))
  const seen: number[] = []
  const migration: Migration = async (store) => {
    seen.push(backups().length)
    await store.commit({ put: [['migrated', 'yes']] })
    if (seen.length === 1) throw new Error('cut off')
  }
  await expect(upgrade(migration, 'wrong')).rejects.toMatchObject({ code: 'wrong_passphrase' })
  await expect(upgrade(migration)).rejects.toThrow('cut off')
  const [before] = backups()
  const { store, close } = await upgrade(migration)
  expect(await store.get('format')).toBe(String(format + 1))
  await close()
  await (await upgrade(migration)).close()
  expect(seen).toEqual([1, expect.any(Number)])
  const { summary } = await readBackup(join(home.path, 'backups', before as string), `format ${format}`)
  expect(summary).toMatchObject({ format, did: writtenBy(format).did, blobs: 1 })
  await expect(open(format, home.path)).rejects.toThrow(`format ${format + 1}`)
})
