import { expect, test } from 'vitest'
import { offerCommand, refusal, startPair } from './fixtures.ts'

const { sandbox, requester, worker, offer, delegate } = await startPair()
await offer('echo', 'cat')
const { id } = await delegate('echo', 'hello')

const verify = (...words: string[]) => sandbox.run(['verify', ...words, '--json'])
const anchors = ({ json }: { json: any }) => json.signers.map(({ anchor }: any) => anchor)

test('the evidence of either side verifies with no node', async () => {
  for (const node of [requester, worker]) {
    expect((await node.run(['task', 'export', id, '--out', 'evidence.json'])).status).toBe(0)
    const result = await verify('evidence.json')
    expect(result).toMatchObject({ status: 0, json: { valid: true, task: { taskId: id } } })
    expect(anchors(result)).toEqual(['self-certified', 'self-certified'])
  }
})

test('a changed output or input is not valid', async () => {
  const text = JSON.stringify(await requester.client.tasks.export({ id }))
  for (const member of ['output', 'input']) {
    sandbox.write('forged.json', text.replace(`"${member}":"hello"`, `"${member}":"hellO"`))
    expect(await verify('forged.json')).toMatchObject({ status: 1, json: { valid: false } })
  }
})

test('--signer must be a party', async () => {
  const file = sandbox.write('pinned.json', JSON.stringify(await requester.client.tasks.export({ id })))
  expect(anchors(await verify(file, '--signer', worker.did))).toEqual(['pinned', 'self-certified'])
  const other = worker.did.replace(':agent:', ':other:')
  expect(await verify(file, '--signer', other)).toMatchObject({ status: 1, json: { valid: false } })
})

test('a did:key calls a did:web, whose evidence needs --online or its root key', async () => {
  const [caller, web] = await Promise.all([
    sandbox.start('key', ['--did-method', 'key']),
    sandbox.start('web', ['--did-method', 'web']),
  ])
  expect([caller.did, web.did]).toEqual([
    expect.stringMatching(/^did:key:/),
    expect.stringMatching(/^did:web:/),
  ])
  await offerCommand(web, 'echo', 'cat', { allow: [caller.did] })
  const task = await caller.client.delegate(web.url, 'echo', 'hi')
  expect(task).toMatchObject({ state: 'completed', output: 'hi' })
  expect(await web.client.delegate(worker.did, 'echo', '').catch((error) => error.code)).toBe('forbidden')

  const file = sandbox.write('web.json', JSON.stringify(await caller.client.tasks.export({ id: task.id })))
  const offline = await verify(file)
  expect(refusal(offline).hint).toContain('--online')
  expect(anchors(offline)[0]).toBe('none')
  // The name alone proves nothing: anyone can write a document that bears it.
  expect((await verify(file, '--signer', web.did)).json.valid).toBe(false)
  const online = await verify(file, '--online')
  expect([online.status, anchors(online)[0]]).toEqual([0, 'resolved'])
  const { rootKey } = await web.client.node.status()
  await web.kill()
  const pinned = await verify(file, '--signer', rootKey)
  expect([pinned.status, anchors(pinned)[0]]).toEqual([0, 'pinned'])
  expect((await verify(file, '--online')).json.valid).toBe(false)
})

test('a node where sodium-native will not load works with one where it does', async () => {
  const preload = sandbox.write(
    'no-sodium.cjs',
    `const Module = require('node:module')
    const { require: load } = Module.prototype
    Module.prototype.require = function (name) {
      if (name === 'sodium-native') throw new Error('not built for this system')
      return load.call(this, name)
    }`,
  )
  const noble = await sandbox.start('noble', [], { NODE_OPTIONS: `--require "${preload}"` })
  const { ok, checks } = await noble.client.node.doctor()
  expect(ok).toBe(true)
  expect(checks.find(({ name }) => name === 'signatures')?.message).toContain('@noble/ed25519')
  await offerCommand(noble, 'echo', 'cat')
  await offerCommand(worker, 'open', 'cat')
  expect((await noble.client.delegate(worker.url, 'open', 'out')).output).toBe('out')
  const task = await requester.client.delegate(noble.url, 'echo', 'in')
  const file = sandbox.write(
    'noble.json',
    JSON.stringify(await requester.client.tasks.export({ id: task.id })),
  )
  expect((await verify(file)).json.valid).toBe(true)
  expect((await noble.run(['verify', file, '--json'])).json.valid).toBe(true)
})
