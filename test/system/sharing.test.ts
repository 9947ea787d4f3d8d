import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { finalTask, vouch } from '../e2e/fixtures.ts'
import { createSandbox, type Daemon, Sandbox, until } from '../support/processes.ts'
import { filesHolding, IN_THE_CLEAR } from './home-files.ts'
import { befriend, fill, verdictOf } from './sharing-support.ts'
import { allCommits, verifyBothWays } from './support.ts'

const STATUS_MAX_AGE_MS = 1000

const sandbox = new Sandbox()
let owner: Daemon
let holder: Daemon
let third: Daemon

beforeAll(async () => {
  const env = { ...IN_THE_CLEAR, ANP_NODE_TRUST_STATUS_MAX_AGE: `${STATUS_MAX_AGE_MS}ms` }
  ;[owner, holder, third] = await sandbox.startAll(['owner', 'holder', 'third'], env)
  await befriend(owner, holder)
  await befriend(holder, third)
})
afterAll(() => sandbox.clear())

const plant = (space: string, body = 'Deliveries go to gate four', key = 'memory/gate') =>
  owner.client.state.put({ space, key, body })

const share = (space: string, can: string, ...flags: string[]) =>
  owner.must('memory', 'share', space, 'holder', '--can', can, ...flags)

let writes = 0

/** How a read and a write fare. */
async function use(space: string, node = holder) {
  return [
    await verdictOf(node, 'memory', 'search', 'gate', '--from', owner.did, '--space', space),
    await verdictOf(node, 'state', 'put', `task/w${writes++}`, '1', '--to', owner.did, '--space', space),
  ]
}

const both = (verdict: string) => [verdict, verdict]

test('once the status age has passed, a revoked credential refuses the very next read and write', async () => {
  await plant('vouched')
  const { id } = await vouch(third, holder, 'Partner')
  await share('vouched', 'read,write', '--require', `credential:Partner@${third.did}`)
  expect(await use('vouched')).toEqual(both('ok'))

  await third.must('credential', 'revoke', id)
  await sleep(STATUS_MAX_AGE_MS + 100)
  expect(await use('vouched')).toEqual(both('credential_revoked'))
})

test('after expiry the very next read and write are refused', async () => {
  await plant('brief')
  const { id, expiresAt } = await share('brief', 'read,write', '--for', '3s')
  await until(() => Date.now() > Date.parse(expiresAt), 'the grant to expire')
  expect(await use('brief')).toEqual(both('grant_expired'))
  expect(await owner.must('grant', 'show', id)).toMatchObject({ state: 'expired' })

  await share('brief', 'read,write')
  expect(await use('brief')).toEqual(both('ok'))
})

test.for(['complete', 'cancel'])(
  "after a task's end (%s) the very next read and write are refused",
  async (end) => {
    const space = `job-${end}`
    await plant(space)
    await holder.must('offer', 'add', end, '--pull', '--allow', 'owner')
    const { id } = await owner.must(
      'delegate',
      'holder',
      end,
      '--text',
      'x',
      '--share',
      `${space}:read,write`,
      '--detach',
    )
    const { items } = await holder.client.work.claim({ capabilities: [end], wait: '30s' })
    expect(items).toMatchObject([{ grants: [{ space, actions: ['read', 'write'] }] }])
    expect(await use(space)).toEqual(both('ok'))

    if (end === 'cancel') await owner.must('task', 'cancel', id)
    else {
      await holder.client.work.complete({ lease: items[0]?.lease as string, output: 'done' })
      await finalTask(owner, id)
    }
    expect(await use(space)).toEqual(both('grant_revoked'))
  },
)

test('a request waits for the operator, who previews it and narrows it', async () => {
  await plant('catalogue')
  const ask = [
    'memory',
    'request',
    'owner',
    'catalogue',
    '--purpose',
    'Price an order',
    '--can',
    'read,write',
  ]
  const { id, state } = await holder.must(...ask)
  expect(state).toBe('requested')
  expect(await holder.run([...ask, '--wait', '100ms', '--json'])).toMatchObject({
    status: 1,
    json: { id, state },
  })
  expect((await owner.run(['grant', 'list', '--space', 'catalogue'])).stdout).toContain('asked by holder')
  expect((await owner.must('grant', 'preview', id)).items).toMatchObject([{ key: 'memory/gate' }])
  expect(await use('catalogue')).toEqual(both('forbidden'))

  expect(await owner.must('grant', 'approve', id, '--can', 'read')).toMatchObject({ actions: ['read'] })
  expect(await use('catalogue')).toEqual(['ok', 'forbidden'])
})

test.for([
  ['approve', 0, 'active'],
  ['deny', 1, 'denied'],
] as const)('a request with --wait ends with "grant %s"', async ([verb, status, state]) => {
  const space = `asked-${verb}`
  await plant(space)
  const asking = holder.run([
    'memory',
    'request',
    'owner',
    space,
    '--purpose',
    'Audit',
    '--wait',
    '2m',
    '--json',
  ])
  const { id } = await until(async () => (await owner.client.grants.list({ space })).items[0], 'the request')
  await owner.must('grant', verb, id)
  expect(await asking).toMatchObject({ status, json: { state } })
})

test('a rule answers by itself, and no longer once the operator has revoked what it gave', async () => {
  await plant('open/a')
  const ask = ['memory', 'request', owner.did, 'open/a', '--purpose', 'Browse']
  expect(await verdictOf(third, ...ask)).toBe('forbidden')

  await owner.must('allow', 'requests', third.did, '--space', 'open/*', '--for', '1h')
  const { id, state } = await third.must(...ask)
  expect(state).toBe('active')
  expect(await use('open/a', third)).toEqual(['ok', 'forbidden'])

  await owner.must('grant', 'revoke', id)
  expect(await third.must(...ask)).toMatchObject({ state: 'requested' })
  expect((await use('open/a', third))[0]).toBe('grant_revoked')
})

test('a grant is passed on no wider, and ends with the link above it', async () => {
  await plant('chain')
  const above = await share('chain', 'read,write,delegate')
  const pass = ['grant', 'delegate', above.id, 'third', '--can']
  expect(await verdictOf(holder, ...pass, 'read,export')).toBe('forbidden')
  const below = await holder.must(...pass, 'read,write')
  expect(await use('chain', third)).toEqual(both('ok'))

  await owner.must('grant', 'revoke', above.id)
  expect(await use('chain', third)).toEqual(both('grant_revoked'))
  expect(await owner.must('grant', 'show', below.id)).toMatchObject({ state: 'revoked', parent: above.id })
})

test('each write that races a revocation is in the lineage before it, or is refused', async () => {
  const space = 'race'
  await plant(space)
  const { id } = await share(space, 'write')
  const committed: string[] = []
  const writeUntilRefused = async (lane: number) => {
    for (let n = 0; ; n++) {
      const key = `task/${lane}-${n}`
      const { disposition, code } = await holder.client.state.put({ to: owner.did, space, key, body: n })
      if (disposition !== 'commit') return `${disposition} ${code}`
      committed.push(key)
    }
  }
  const lanes = Promise.all([0, 1, 2, 3].map(writeUntilRefused))
  await until(() => committed.length >= 8, 'some writes')
  await owner.must('grant', 'revoke', id)
  expect(new Set(await lanes)).toEqual(new Set(['reject grant_revoked']))

  const [last, ...earlier] = await allCommits(owner.client, space)
  expect(last?.operations).toMatchObject([{ op: 'revoke' }])
  const written = earlier
    .filter(({ authority }) => authority === id)
    .map(({ operations }) => operations[0]?.key)
  expect(written).toHaveLength(committed.length)
  expect(new Set(written)).toEqual(new Set(committed))
  await verifyBothWays(owner, space)
})

test('a replica is made with progress shown, is read while its owner is away, and then catches up', async () => {
  // Nodes of its own, since a failed look-up of the owner is remembered for a while.
  const [writer, follower] = await createSandbox().startAll(['writer', 'follower'])
  await befriend(writer, follower)
  const space = 'copied'
  await writer.client.state.put({ space, key: 'memory/gate', body: 'Deliveries go to gate four' })
  // Enough for the signatures to be checked in a thread.
  await fill(writer, space, 300)
  await writer.must('memory', 'share', space, 'follower', '--can', 'read,export')
  const { status, stderr, json } = await follower.run(['memory', 'follow', 'writer', space, '--json'])
  expect({ status, ...json }).toMatchObject({ status: 0, role: 'replica', copy: { state: 'current' } })
  expect(stderr).toContain(`verified ${json.seq + 1} of ${json.seq + 1} commits (100%)`)
  const hashOn = async (node: Daemon) => (await node.client.state.hash({ space })).hash
  expect(await hashOn(follower)).toBe(await hashOn(writer))

  await Promise.all([writer.kill(), follower.kill()])
  await follower.start()
  expect(
    await follower.run(['memory', 'search', 'gate', '--from', 'writer', '--space', space]),
  ).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/peer .*gate four/),
    stderr: expect.stringContaining('from the copy here'),
  })
  expect(await verdictOf(follower, 'state', 'put', 'task/own', '1', '--space', space)).toBe('fenced')

  await writer.start()
  await writer.client.state.put({ space, key: 'memory/hours', body: 'The depot closes at noon' })
  await until(
    async () => (await hashOn(follower)) === (await hashOn(writer)),
    'the replica to catch up',
    120_000,
  )
})

test("what the owner forgets, and then all that it takes back, is in no file of the follower's home", async () => {
  // Single lower-case words that no stemmer shortens, so that an index would hold them unchanged.
  const [forgotten, revoked] = ['zq7forgottenxk9', 'zq7revokedxk9']
  const space = 'erased'
  await plant(space, `first ${forgotten}`, 'memory/one')
  await plant(space, `second ${revoked}`, 'memory/two')
  const { id } = await share(space, 'read,export')
  await holder.must('memory', 'follow', 'owner', space)
  // Opening the store turns its write-ahead log into a table file, so that both kinds of file have held them.
  await holder.kill('SIGTERM')
  await holder.start()
  await owner.client.state.put({ space, key: 'memory/one', body: `again ${forgotten}`, ifRevision: 1 })
  await plant(space, `third ${revoked}`, 'memory/three')
  const found = async (query: string) => (await holder.client.memory.search({ space, query })).items.length
  await until(async () => (await found(revoked)) === 2, 'the replica to catch up')
  expect(await found(forgotten)).toBe(1)
  expect(filesHolding(holder, forgotten)).not.toEqual([])

  await owner.must('memory', 'forget', 'memory/one', '--space', space)
  await until(() => filesHolding(holder, forgotten).length === 0, 'the forgotten text to go')
  expect(await found(forgotten)).toBe(0)
  expect(filesHolding(holder, revoked)).not.toEqual([])

  await owner.must('grant', 'revoke', id)
  expect(await verdictOf(holder, 'memory', 'list', '--from', 'owner', '--space', space)).toBe('grant_revoked')
  const isGone = async () => (await holder.client.spaces.list()).items.every(({ name }) => name !== space)
  await until(isGone, 'the replica to be erased')
  expect(filesHolding(holder, revoked)).toEqual([])
})
