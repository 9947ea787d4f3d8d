import { readFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { bytesOf, digestOf, filesOn, MIB } from '../sim/files-support.ts'
import { createSandbox, finished, listenOnLoopback, until } from '../support/processes.ts'

const SIZE = 24 * MIB

/** Stands before a node's port. It counts what crosses, and stands still at `stopAt`. */
async function createProxy() {
  const free = await listenOnLoopback(createServer())
  await free.close()
  const state = { bytes: 0, stopAt: Number.POSITIVE_INFINITY }
  const server = createServer((outer) => {
    const inner = connect(free.port, '127.0.0.1')
    // For good, or what came later would follow a gap.
    let isStopped = false
    for (const [from, to] of [
      [outer, inner],
      [inner, outer],
    ] as const) {
      from.on('data', (chunk) => {
        if ((isStopped ||= state.bytes >= state.stopAt)) return
        state.bytes += chunk.length
        to.write(chunk)
      })
      from.on('error', () => {}).on('close', () => to.destroySoon())
    }
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  return { state, flags: ['--url', `http://localhost:${port}`, '--port', String(free.port)] }
}

test('an artifact is written to a peer, read, copied and handed over, and resumes after kill -9', async () => {
  const sandbox = createSandbox()
  const { state, flags } = await createProxy()
  const [owner, holder] = await Promise.all([sandbox.start('owner', flags), sandbox.start('holder')])
  await owner.client.peers.add({ name: 'holder', peer: holder.url })
  await holder.client.peers.add({ name: 'owner', peer: owner.url })
  await owner.client.memory.add({ space: 'plans', body: 'The plans are here' })
  await owner.client.memory.share({ space: 'plans', peer: 'holder', actions: ['read', 'write', 'export'] })
  const bytes = bytesOf(SIZE)
  sandbox.write('plan.bin', bytes)
  const digestAt = (name: string) => digestOf(readFileSync(join(sandbox.folder, name)))

  /** Kills the owner in mid-transfer, and gives how many bytes the whole then took. */
  async function killedHalfway(args: string[], finish: () => Promise<unknown> = async () => {}) {
    Object.assign(state, { bytes: 0, stopAt: SIZE / 2 })
    const running = holder.run(args)
    await until(() => state.bytes >= state.stopAt, 'half of the file')
    await owner.kill()
    state.stopAt = Number.POSITIVE_INFINITY
    await owner.start(flags)
    const result = await running
    await finish()
    // What lay in the sockets at the kill is lost.
    expect(state.bytes).toBeLessThan(SIZE * 1.4)
    return result
  }

  const key = 'artifact/plan'
  await killedHalfway(['artifact', 'add', 'plan.bin', '--to', 'owner', '--key', key], () =>
    until(() => owner.client.state.get({ space: 'plans', key }).catch(() => undefined), 'the record'),
  )
  const got = await killedHalfway(['artifact', 'get', key, '--from', 'owner', '--out', 'got.bin'])
  expect(got.status, got.stderr).toBe(0)
  expect(digestAt('got.bin')).toBe(digestOf(bytes))
  await until(() => filesOn(holder).length === 0, 'the holder to keep nothing')

  sandbox.write('note.txt', 'A note')
  expect(await holder.must('artifact', 'add', 'note.txt', '--to', 'owner')).toMatchObject({
    disposition: 'commit',
    size: 6,
  })
  Object.assign(state, { bytes: 0, stopAt: SIZE / 2 })
  await holder.client.memory.follow({ peer: 'owner', space: 'plans' })
  await until(() => state.bytes >= state.stopAt, 'half of the file')
  expect((await holder.run(['space', 'show', 'plans'])).stdout).toMatch(/^artifacts +\d still to come/m)
  await holder.kill('SIGTERM')
  state.stopAt = Number.POSITIVE_INFINITY
  await holder.start()
  await holder.must('memory', 'follow', 'owner', 'plans')
  expect(state.bytes).toBeLessThan(SIZE * 1.4)
  expect(filesOn(holder)).toHaveLength(2)
  await owner.must('state', 'handoff', 'holder', '--space', 'plans')
  await owner.kill()
  expect(owner.log + holder.log).not.toContain('"level":"error"')
  await holder.must('artifact', 'get', key, '--space', 'plans', '--out', 'taken.bin')
  expect(digestAt('taken.bin')).toBe(digestOf(bytes))
})

test('memory follow waits through an outage once the copy has begun to arrive', async () => {
  const sandbox = createSandbox()
  const { state, flags } = await createProxy()
  const [owner, holder] = await Promise.all([sandbox.start('owner', flags), sandbox.start('holder')])
  await holder.client.peers.add({ name: 'owner', peer: owner.url })
  const body = await owner.client.artifacts.upload(bytesOf(SIZE / 4), { space: 'plans' })
  await owner.client.state.put({ space: 'plans', key: 'artifact/plan', body })
  await owner.client.memory.share({ space: 'plans', peer: holder.url, actions: ['read', 'export'] })
  Object.assign(state, { bytes: 0, stopAt: SIZE / 8 })
  const child = sandbox.spawn(['memory', 'follow', 'owner', 'plans', '--home', holder.home])
  const result = finished(child)
  let said = ''
  child.stderr.on('data', (chunk) => (said += chunk))
  await until(() => state.bytes >= state.stopAt && said.includes('receiving: '), 'half of the file')

  await owner.kill()
  await until(async () => (await holder.client.spaces.show({ space: 'plans' })).copy?.state === 'failed')
  await until(() => said.includes('waiting: ') || child.exitCode !== null, 'a word of the outage')
  state.stopAt = Number.POSITIVE_INFINITY
  await owner.start(flags)

  expect((await result).status, said).toBe(0)
  expect(filesOn(holder)).toHaveLength(1)
})
