// kill -9 loses nothing that was merely written, so only the system calls can show that an answer waits for the disk.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { createSandbox, until } from '../support/processes.ts'
import { requireThat } from './support.ts'

test('a task whose sync fails is not accepted until the disk syncs again, and then only once', async (context) => {
  requireThat(context, spawnSync('strace', ['true']).status === 0, 'strace, and the right to use it')
  const sandbox = createSandbox()
  const [requester, worker] = await Promise.all([sandbox.start('requester'), sandbox.start('worker')])
  await worker.client.offers.add({ name: 'echo', handler: { type: 'pull' }, allow: [requester.did] })
  const delegate = (input: string) => requester.client.delegate(worker.did, 'echo', input, { detach: true })
  const read = (id: string) => requester.client.tasks.get({ id })
  const first = await delegate('first')
  await until(async () => (await read(first.id)).state === 'accepted', 'the first task to be accepted')

  const failing = ['-e', 'trace=fdatasync', '-e', 'inject=fdatasync:error=EIO']
  const strace = spawn('strace', ['-f', '-p', String(worker.pid), ...failing])
  const ended = once(strace, 'close')
  onTestFinished(() => void strace.kill())
  let traced = ''
  strace.stderr.on('data', (chunk) => (traced += chunk))
  await until(() => traced.includes('attached'), 'strace to attach')
  const { id } = await delegate('second')
  const isAnswered = async () => {
    const { state, waiting } = await read(id)
    return state !== 'queued' || waiting !== undefined
  }
  await until(isAnswered, 'the worker to answer')

  expect(await read(id)).toMatchObject({ state: 'queued', waiting: { code: 'unavailable' } })
  expect(traced).toContain('(INJECTED)')
  strace.kill()
  await ended
  await until(async () => (await read(id)).state === 'accepted', 'the second task to be accepted')
  expect((await worker.client.tasks.list()).items.map((task) => task.id)).toEqual([id, first.id])
})
