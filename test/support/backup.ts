// A backup and its restore as the commands make them, less the file's encryption and LevelDB.
import { mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { locateHome, writePrivateFile } from '../../config/home.ts'
import { loadSettings } from '../../config/load.ts'
import { copyBlobs, copyStore, loadFrames, removeStrays } from '../../node/backup/index.ts'
import { OPERATOR } from '../../node/core/api/tokens.ts'
import { FolderBucket } from '../../node/core/buckets/folder.ts'
import { FORMAT_KEY } from '../../node/core/store/format.ts'
import type { Clock } from '../../node/core/world.ts'
import type { AnpNode } from '../../node/create-node.ts'
import { unlockOf } from '../../node/identity/index.ts'
import { repair } from '../../node/repair.ts'
import { byteRouteOf } from './byte-route.ts'
import { MemoryStore } from './memory-store.ts'
import type { TestNetwork, TestNode } from './network.ts'

export async function backUp(process: AnpNode): Promise<Uint8Array[]> {
  const bytes: Uint8Array[] = []
  for await (const chunk of (await byteRouteOf(process, 'backup.read').send({}, OPERATOR)).chunks)
    bytes.push(chunk)
  return bytes
}

/** The node is down. With `isDiskLost`, its store has nothing to tell of what came after the backup. */
export async function restore(net: TestNetwork, node: TestNode, backup: Uint8Array[], isDiskLost = false) {
  const [home, draft] = [locateHome(node.home, {}), locateHome(join(node.home, 'restoring'), {})]
  const staged = { store: new MemoryStore(), bucket: new FolderBucket(draft.blobs) }
  const { header } = await loadFrames(Readable.from(backup), staged)
  await staged.store.commit({ put: [[FORMAT_KEY, header.format]] })
  const keys = readFileSync(home.keys, 'utf8')
  mkdirSync(draft.path, { recursive: true })
  writePrivateFile(draft.keys, keys)
  const [store, bucket] = [new MemoryStore(node.disk), new FolderBucket(home.blobs)]
  const clock: Clock = {
    now: () => net.clock.now() + node.skewMs,
    monotonic: () => net.clock.monotonic(),
    after: () => () => {},
  }
  const dial = () => {
    node.logs.push({ level: 'error', event: 'a restore used the network' })
    return Promise.reject(new Error('there is no network'))
  }
  const repairs = await repair(
    { home: draft, settings: loadSettings(home, {}, {}), clock, random: net.random },
    staged,
    isDiskLost ? undefined : store,
    {
      passphrase: await unlockOf(keys, undefined, 'the node'),
      log: (line) => node.logs.push(JSON.parse(line)),
      egress: { request: dial, transfer: dial, close: async () => {} },
    },
    header,
  )
  await copyBlobs(staged.bucket, bucket)
  await copyStore(staged.store, store)
  await removeStrays(store, bucket)
  await store.commit({ put: [[FORMAT_KEY, header.format]] })
  rmSync(draft.path, { recursive: true })
  return repairs
}
