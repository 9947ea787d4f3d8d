import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createClient } from '../../../client/index.ts'
import { offerCommand, refusal, tryTask, vouch } from '../../e2e/fixtures.ts'
import { createCaller, post } from '../../support/caller.js'
import { query } from '../../support/postgres.js'
import { freePort, until } from '../../support/processes.ts'
import { befriend, verdictOf } from '../sharing-support.ts'
import { emptyStore } from '../support.ts'
import { startCluster } from './cluster.ts'

const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)

test('what one replica has seen or revoked holds at the next request to another', async (context) => {
  const store = emptyStore(context)
  const { sandbox, replicas, did, inOrder } = await startCluster(context, store)
  const [a, b, c] = await inOrder()
  expect(replicas.map((one) => one.did)).toEqual([did, did, did])
  const peer = await sandbox.start('peer')
  await befriend(a, peer)
  const caller = createCaller()
  await offerCommand(b, 'note', 'cat >> runs', { allow: [caller.did] }, sandbox.folder)

  // A replay, also where all three get the envelope at once.
  const once = await caller.submit(did, { capability: 'note', input: 'a', wait_ms: '20000' })
  expect((await post(a.port, once)).result).toMatchObject({ state: 'completed' })
  for (const other of [b, c]) expect((await post(other.port, once)).code).toBe('replayed')
  for (const _ of upTo(10)) {
    const raced = await caller.submit(did, { capability: 'note', input: 'b', wait_ms: '20000' })
    const answers = await Promise.all(replicas.map(({ port }) => post(port, raced)))
    expect(answers.map(({ code }) => String(code ?? 'taken')).sort()).toEqual([
      'replayed',
      'replayed',
      'taken',
    ])
  }
  // A retry, which is signed afresh.
  const again = { capability: 'note', input: 'c', task_id: crypto.randomUUID(), wait_ms: '20000' }
  const retries = await Promise.all(
    replicas.map(async ({ port }) => post(port, await caller.submit(did, again))),
  )
  expect(retries.map(({ result }) => result.state)).toEqual(['completed', 'completed', 'completed'])
  expect(sandbox.read('runs')).toBe(`a${'b'.repeat(10)}c`)

  // With no notifications, a replica learns of a change only by asking.
  const [{ source }] = await query(store, "select pg_get_functiondef('commit_group'::regproc) as source")
  await query(store, source.replace(/perform pg_notify.*;/, ''))
  for (const round of upTo(10)) {
    const [one, other] = round % 2 ? [a, c] : [c, b]
    const late = await caller.submit(did, { capability: 'note' })
    await one.client.blocks.add({ who: caller.did })
    expect((await post(other.port, late)).code).toBe('forbidden')
    await one.client.blocks.remove({ who: caller.did })

    const { token } = await one.client.tokens.create({ name: 'agent', scope: 'agent' })
    const agent = createClient({ url: other.apiUrl, token })
    await agent.node.status()
    await one.client.tokens.revoke({ name: 'agent' })
    await expect(agent.node.status()).rejects.toMatchObject({ code: 'unauthorized' })
  }
  await query(store, source)

  await a.client.memory.add({ space: 'lent', body: 'Gate four' })
  const grant = await b.client.memory.share({ space: 'lent', peer: peer.did })
  const read = () => peer.client.memory.search({ from: did, query: 'gate' })
  for (const _ of replicas) expect((await read()).items).toHaveLength(1)
  await c.client.grants.revoke({ id: grant.id })
  for (const _ of replicas) await expect(read()).rejects.toMatchObject({ code: 'grant_revoked' })

  const { id } = await vouch(a, peer, 'Member')
  await offerCommand(b, 'club', 'cat', { allow: [`credential:Member@${did}`] })
  for (const _ of replicas) expect(await tryTask(peer, a, 'club')).toBe('completed')
  await c.client.credentials.revoke({ id })
  for (const _ of replicas) expect(await tryTask(peer, a, 'club')).toMatch(/^credential_(revoked|required)$/)
})

test('any replica serves files, pulled work, the ledger, keys and a copy of a space', async (context) => {
  const { sandbox, replicas, did, client, inOrder, shared } = await startCluster(context, emptyStore(context))
  const [keeper, b, c] = await inOrder()
  const peer = await sandbox.start('peer')
  await befriend(b, peer)

  const bytes = randomBytes(20 * 2 ** 20)
  sandbox.write('big.bin', bytes)
  const copy = 'cp "$ANP_TASK_DIR"/in/* "$ANP_TASK_DIR/out"'
  await Promise.all([offerCommand(c, 'copy', copy), offerCommand(peer, 'copy', copy)])
  for (const [from, to, out] of [
    [peer, did, 'inward'],
    [c, peer.did, 'outward'],
  ] as const) {
    await from.must('delegate', to, 'copy', '--text', 'x', '--file', 'big.bin', '--out', out)
    expect(readFileSync(join(sandbox.folder, out, 'big.bin')).equals(bytes)).toBe(true)
  }

  await client.offers.add({ name: 'pull', handler: { type: 'pull' }, allow: [peer.did], price: '2 USD' })
  const asked = peer.client.delegate(did, 'pull', 'in', { maxPrice: '2 USD' })
  const claims = await Promise.all(replicas.map((one) => one.client.work.claim({ wait: '3s' })))
  const claimed = claims.flatMap(({ items }) => items)
  expect(claimed).toHaveLength(1)
  const lease = claimed[0]?.lease as string
  await b.client.work.progress({ lease, message: 'half' })
  await c.client.work.complete({ lease, output: 'out' })
  expect(await asked).toMatchObject({ state: 'completed', output: 'out' })
  const statement = await c.client.ledger.statement({ peer: peer.did, wait: '1m' })
  expect(statement).toMatchObject({ state: 'agreed', totals: [{ amount: '2.00' }] })
  const payment = await peer.client.ledger.settle({ id: statement.id, reference: 'wire 1', wait: '1m' })
  await b.client.ledger.confirm({ id: payment.id })
  await until(async () => (await peer.client.ledger.paper({ id: payment.id })).state === 'settled')

  await c.must('key', 'rotate', '--compromised')
  const signing = async (one: typeof b) => JSON.stringify(await one.client.keys.list())
  expect(await signing(b)).toBe(await signing(keeper))
  await Promise.all([offerCommand(b, 'echo', 'cat'), offerCommand(peer, 'echo', 'cat')])
  for (const one of replicas) expect(await tryTask(one, peer, 'echo')).toBe('completed')
  for (const _ of replicas) expect(await tryTask(peer, b, 'echo')).toBe('completed')

  await peer.client.memory.add({ space: 'theirs', body: 'Gate four' })
  await peer.client.memory.share({ space: 'theirs', peer: did, actions: ['read', 'export'] })
  await b.must('memory', 'follow', peer.did, 'theirs')
  await keeper.kill()
  await peer.client.memory.add({ space: 'theirs', body: 'Gate five' })
  await until(
    async () => (await c.client.memory.search({ space: 'theirs', query: 'gate' })).items.length === 2,
  )

  await peer.client.messages.send({ peer: did, text: 'hello', wait: '30s' })
  expect((await c.client.messages.list()).items).toMatchObject([{ text: 'hello' }])

  // A new replica needs the store and the passphrase, and nothing else.
  const store = ['--store', b.flags[b.flags.indexOf('--store') + 1] as string]
  const start = ['start', '--detach', '--json', '--home', 'late', '--port', '0', '--api-port', '0', ...store]
  expect(refusal(await sandbox.run(start))).toMatchObject({ code: 'wrong_passphrase' })
  expect((await sandbox.start('late', store, shared)).did).toBe(did)
  expect(await verdictOf(b, 'audit', 'verify')).toBe('ok')
})

test("another replica takes over the keeper's libp2p port, and its place at a hub", async (context) => {
  const p2p = `/ip4/127.0.0.1/tcp/${await freePort()}`
  const { sandbox, inOrder, shared } = await startCluster(context, emptyStore(context), { count: 1 })
  const [hub] = await Promise.all([sandbox.start('hub', ['--hub', 'anyone']), inOrder()])
  const peer = await sandbox.start('peer')
  for (const [name, flags] of [
    ['key', ['--did-method', 'key', '--p2p', p2p]],
    ['tenant', ['--via', hub.url]],
  ] as const) {
    const all = [...flags, '--store', emptyStore(context)]
    const first = await sandbox.start(`${name}-1`, all, shared)
    const second = await sandbox.start(`${name}-2`, all, shared)
    await offerCommand(second, 'echo', 'cat')
    await offerCommand(peer, 'echo', 'cat')
    const address = name === 'key' ? p2p : first.did
    const call = () => peer.client.delegate(address, 'echo', name)
    expect(await call()).toMatchObject({ output: name })
    expect(await second.client.delegate(peer.did, 'echo', name)).toMatchObject({ output: name })
    await first.kill()
    expect(await call()).toMatchObject({ output: name })
    await second.kill()
  }
})
