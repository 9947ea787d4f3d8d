import { randomBytes } from 'node:crypto'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { expect, test } from 'vitest'
import { S3Bucket } from '../../../node/core/buckets/s3.ts'
import { finalTask, offerCommand, refusal } from '../../e2e/fixtures.ts'
import { query } from '../../support/postgres.js'
import { createSandbox, Daemon, until } from '../../support/processes.ts'
import { verdictOf } from '../sharing-support.ts'
import { emptyStore, verifyBothWays } from '../support.ts'
import { startCluster } from './cluster.ts'
import { startS3 } from './servers.ts'

const COPY = 'cp "$ANP_TASK_DIR"/in/* "$ANP_TASK_DIR/out"'

test('a node goes to PostgreSQL, its files to S3, and both back again, with all that it had', async (context) => {
  const [url, s3, sandbox] = [emptyStore(context), await startS3(context), createSandbox()]
  const [node, peer] = await sandbox.startAll(['node', 'peer'], s3.keys)
  const { did } = node
  await offerCommand(peer, 'echo', 'cat')
  const bytes = randomBytes(2.5 * 2 ** 20)
  const { key } = await node.must('artifact', 'add', sandbox.write('photo.bin', bytes))
  await node.client.memory.add({ body: 'Deliveries go to gate four \0 😀' })
  const migrate = (...args: string[]) => node.run(['store', 'migrate', '--json', ...args])
  expect(refusal(await migrate(url)).hint).toContain('anp-node stop')

  let stale: Daemon | undefined
  for (const [args, blobs] of [
    [[url], 1],
    [['--blobs', `${s3.url}/node`], 1],
    [['level'], 0],
    [['--blobs', 'store'], 1],
  ] as const) {
    const { head } = await node.client.state.verify()
    await peer.kill()
    const { id } = await node.client.delegate(peer.did, 'echo', 'on its way', { detach: true })
    await node.kill()
    if (args[0] === 'level') {
      stale = new Daemon(sandbox, 'stale', [], s3.keys)
      cpSync(node.home, stale.home, { recursive: true })
    }
    expect(await node.must('store', 'migrate', ...args)).toMatchObject({ did, blobs })
    await Promise.all([node.start(), peer.start()])
    expect(node.did).toBe(did)
    expect(await node.client.state.verify()).toMatchObject({ head })
    expect((await node.client.memory.search({ query: 'delivery' })).items).toHaveLength(1)
    await node.must('artifact', 'get', key, '--out', 'copy.bin')
    expect(readFileSync(join(sandbox.folder, 'copy.bin')).equals(bytes)).toBe(true)
    expect(await finalTask(node, id)).toMatchObject({ output: 'on its way' })
  }
  await verifyBothWays(node)
  expect(await node.client.audit.verify()).toMatchObject({ valid: true })
  // A second node with the same keys would fork every lineage.
  await expect(stale?.start([])).rejects.toThrow('moved out of this store')
})

test('a store is not moved onto another node, under a replica, or by changing its setting alone', async (context) => {
  const taken = emptyStore(context)
  const sandbox = createSandbox()
  const [one, node] = await Promise.all([
    sandbox.start('one', ['--store', taken], { ANP_NODE_STORE_LEASE: '2s' }),
    sandbox.start('node'),
  ])
  await node.kill('SIGTERM')
  await expect(node.start(['--store', emptyStore(context)])).rejects.toThrow('store migrate')
  expect(refusal(await node.run(['store', 'migrate', taken, '--json'])).message).toContain(
    `holds a node already: ${one.did}`,
  )
  const out = ['store', 'migrate', 'level', '--json', '--home', 'third']
  expect(refusal(await sandbox.run(out, { env: { ANP_NODE_STORE_URL: taken } })).message).toContain(
    'a replica is running',
  )
  await one.kill('SIGTERM')
  await expect(one.start(['--store', emptyStore(context)])).rejects.toThrow('is empty')
  await expect(one.start(['--store', 'level'])).rejects.toThrow('is in PostgreSQL')

  // A server that alters what it is given.
  const faulty = emptyStore(context)
  await sandbox.run(['backup', 'none', '--home', 'fourth'], {
    env: { ANP_NODE_STORE_URL: faulty, ANP_NODE_PASSPHRASE: 'x' },
  })
  await query(
    faulty,
    `create function spoil() returns trigger language plpgsql as $$ begin
       if new.key = 'identity/current' then new.value := new.value || ' '::bytea; end if; return new; end $$;
     create trigger spoil before insert on entries for each row execute function spoil()`,
  )
  expect(refusal(await node.run(['store', 'migrate', faulty, '--json'])).message).toContain(
    'did not read back',
  )
  await node.start()
  expect((await node.client.node.status()).store).toBe('level')
})

test('replicas keep their files in S3, wait out its outage, and erase what is forgotten', async (context) => {
  const s3 = await startS3(context)
  const env = { ...s3.keys, ANP_NODE_BLOBS_URL: `${s3.url}/ours` }
  const { sandbox, did, inOrder } = await startCluster(context, emptyStore(context), { count: 2, env })
  const [a, b] = await inOrder()
  const peer = await sandbox.start('peer')
  const bytes = randomBytes(20 * 2 ** 20)
  sandbox.write('big.bin', bytes)
  await offerCommand(a, 'copy', COPY)
  await s3.stop()
  const { id } = await peer.must('delegate', did, 'copy', '--text', 'x', '--file', 'big.bin', '--detach')
  expect(await verdictOf(a, 'artifact', 'add', 'big.bin')).toBe('unavailable')
  await s3.start()
  await peer.must('task', 'wait', id, '--out', 'out')
  expect(readFileSync(join(sandbox.folder, 'out/big.bin')).equals(bytes)).toBe(true)

  const { key, digest } = await a.must('artifact', 'add', 'big.bin')
  await b.must('artifact', 'get', key, '--out', 'copy.bin')
  expect(readFileSync(join(sandbox.folder, 'copy.bin')).equals(bytes)).toBe(true)
  const name = Buffer.from(digest.split(':')[1], 'base64url').toString('hex')
  const holders = () => s3.objects().filter((one) => one.endsWith(name))
  expect(holders()).toHaveLength(1)
  await b.must('memory', 'forget', key)
  expect(holders()).toEqual([])
  await until(() => !s3.objects().some((one) => one.includes('/pieces/')), 'the pieces to go')

  await expect(sandbox.start('intruder', [], env)).rejects.toThrow('holds the blobs of another node')
  const wrong = { ...env, ANP_NODE_BLOBS_URL: `${s3.url}/theirs`, ANP_NODE_BLOBS_SECRET: 'hunter2' }
  await expect(sandbox.start('mistaken', [], wrong)).rejects.toThrow(/blobs\.secret.*403/)
})

test('a bucket is listed past its first page', async (context) => {
  const { url, keys } = await startS3(context)
  const [keyId, secret] = Object.values(keys)
  const bucket = new S3Bucket({ url: `${url}/ours`, keyId, secret, region: 'us-east-1' }, undefined)
  const names = Array.from({ length: 1010 }, (_, at) => `pieces/${1000 + at}`)
  for (let at = 0; at < names.length; at += 50)
    await Promise.all(
      names.slice(at, at + 50).map((name) => bucket.put(name, 1, Readable.from([Buffer.from('x')]))),
    )
  const listed = []
  for await (const { name } of bucket.list('pieces/')) listed.push(name)

  expect(listed).toEqual(names)
})
