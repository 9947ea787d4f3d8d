import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, type TestContext, test } from 'vitest'
import type { ApiError } from '../../client/index.ts'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { allOffers, allTasks, requireThat } from './support.ts'

const MIB = 2 ** 20
const UNAVAILABLE = { code: 'unavailable' }

function unlessUnavailable(error: ApiError) {
  if (error.code !== 'unavailable') throw error
}

/** A worker whose home is a small disk of its own, in the middle of a task for a requester elsewhere. */
async function createScene(context: TestContext, floor: string) {
  const sandbox = createSandbox()
  const disk = join(sandbox.folder, 'worker')
  mkdirSync(disk)
  const { status } = spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=32m,mode=700', 'tmpfs', disk])
  requireThat(context, status === 0, 'the right to mount a tmpfs, which root has on Linux')
  let started: Daemon | undefined
  onTestFinished(async () => {
    await started?.kill()
    execFileSync('umount', ['--lazy', disk])
  })
  const requester = await sandbox.start('requester')
  const worker = (started = await sandbox.start('worker', [], { ANP_NODE_LIMITS_FREE_SPACE: floor }))

  const command = 'echo "$ANP_TASK_ID" >> runs; until [ -e go ]; do sleep 0.05; done; cat'
  const handler = { type: 'exec', command, cwd: sandbox.folder } as const
  await worker.client.offers.add({ name: 'echo', handler, allow: [requester.did] })
  const delegate = async (input: string) =>
    (await requester.client.delegate(worker.did, 'echo', input, { detach: true })).id
  const runs = join(sandbox.folder, 'runs')
  const running = await delegate('running')
  await until(() => existsSync(runs), 'the handler to start')

  const filler = join(disk, 'filler')
  return {
    requester,
    worker,
    running,
    delegate,
    ended: (id: string) => requester.client.tasks.get({ id, wait: '2m' }),
    letHandlersEnd: () => writeFileSync(join(sandbox.folder, 'go'), ''),
    runs: () => readFileSync(runs, 'utf8').trimEnd().split('\n').sort(),
    fill(leaveBytes: number) {
      const { bavail, bsize } = statfsSync(disk)
      try {
        writeFileSync(filler, Buffer.alloc(bavail * bsize - leaveBytes))
      } catch (error) {
        // The node may have taken a page in the meantime, and the disk is just as full.
        if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error
      }
    },
    free: () => rmSync(filler),
  }
}

test('one write fails for lack of space, then space returns: nothing acknowledged is lost', async (context) => {
  const scene = await createScene(context, '1MiB')
  const { worker } = scene
  // The floor does not stop the operator's writes. This one spans pages, so a full disk tears it.
  const addOffer = (name: string, bytes = 0) =>
    worker.client.offers.add({ name, handler: { type: 'exec', command: `: ${'x'.repeat(bytes)}` } })

  scene.fill(0)
  await expect(addOffer('torn', 20_000)).rejects.toMatchObject({
    ...UNAVAILABLE,
    hint: expect.stringMatching(/No space left|disk is full/),
  })
  scene.letHandlersEnd()
  expect(await worker.client.tasks.get({ id: scene.running })).toMatchObject({ state: 'working' })
  scene.free()

  const acknowledged = ['echo']
  for (let n = 0; n < 20; n++) {
    await until(() => addOffer(`after-${n}`).catch(unlessUnavailable), 'a write')
    acknowledged.push(`after-${n}`)
  }
  const ids = [scene.running]
  for (let n = 0; n < 10; n++) ids.push(await scene.delegate(`after ${n}`))
  const tasks = await Promise.all(ids.map(scene.ended))
  expect(tasks.filter(({ state }) => state !== 'completed')).toEqual([])
  const audit = await worker.client.audit.verify()

  await worker.kill()
  await worker.start()
  expect((await allOffers(worker.client)).map(({ name }) => name).sort()).toEqual(acknowledged.sort())
  const kept = new Map((await allTasks(worker.client)).map((task) => [task.id, task]))
  for (const { id, state, output, receipt } of tasks)
    expect(kept.get(id)).toMatchObject({ state, output, receipt })
  expect(scene.runs()).toEqual(ids.sort())
  const auditAfter = await worker.client.audit.verify()
  expect(auditAfter.valid).toBe(true)
  expect(auditAfter.entries).toBeGreaterThan(audit.entries)
})

test('below the floor of free space a node finishes what it has, and takes more once there is room', async (context) => {
  const scene = await createScene(context, '16MiB')
  const { requester, worker } = scene
  await requester.client.offers.add({ name: 'back', handler: { type: 'pull' }, allow: [worker.did] })

  scene.fill(8 * MIB)
  const obstacle = await until(async () => (await worker.client.node.status()).obstacle, 'the floor')
  expect(obstacle).toContain('limits.freeSpace')
  expect((await fetch(`${worker.apiUrl}/readyz`)).status).toBe(503)
  await expect(worker.client.delegate(requester.did, 'back', '', { detach: true })).rejects.toMatchObject(
    UNAVAILABLE,
  )
  const held = await scene.delegate('held')
  const waiting = await until(
    async () => (await requester.client.tasks.get({ id: held })).waiting,
    'a refusal',
  )
  expect(waiting).toMatchObject(UNAVAILABLE)

  scene.letHandlersEnd()
  expect(await scene.ended(scene.running)).toMatchObject({ state: 'completed', output: 'running' })
  expect((await allTasks(worker.client)).map(({ id }) => id)).toEqual([scene.running])

  scene.free()
  expect(await scene.ended(held)).toMatchObject({ state: 'completed', output: 'held' })
  expect(await worker.client.node.status()).toMatchObject({ ready: true })
})
