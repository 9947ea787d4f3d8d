import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buffer, json } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test } from 'vitest'
import { type Client, createClient, type Task } from '../../client/index.ts'
import { hashText } from '../../did/digest.ts'
import { createNode } from '../../node/index.ts'
import { http, IS_ROOT, offerCommand, refusal, startPair } from '../e2e/fixtures.ts'
import { type Daemon, listenOnLoopback, until } from '../support/processes.ts'

const { sandbox, requester, worker, offer, outcome } = await startPair()

const noise = (size: number) => createHash('shake256', { outputLength: size }).update('noise').digest()
const file = (name: string, text: string) => ({ name, bytes: Buffer.from(text) })
const list = (folder: string) => readdirSync(join(sandbox.folder, folder)).sort()
const isSame = (name: string, bytes: Buffer) => readFileSync(join(sandbox.folder, name)).equals(bytes)
const delegate = (name: string, ...flags: string[]) => requester.run(['delegate', worker.did, name, ...flags])

await offer('copy', 'cd "$ANP_TASK_DIR"; cp in/* out/; ls in')
sandbox.write('a.txt', 'one')

describe('the CLI', () => {
  test('sends files, saves those that come back, and verifies them against the evidence', async () => {
    const data = noise(3 * 2 ** 20)
    sandbox.write('-é $(x).bin', data)

    const result = await delegate(
      'copy',
      '--file',
      'a.txt',
      '--file',
      './-é $(x).bin',
      '--out',
      'new/deep',
      '--json',
    )

    expect(result.json).toMatchObject({ state: 'completed', output: expect.stringContaining('a.txt') })
    expect(list('new/deep')).toEqual(['_-é $(x).bin', 'a.txt'])
    expect(isSame('new/deep/_-é $(x).bin', data)).toBe(true)
    expect(result.stderr).toContain(`saved ${result.json.saved[0]}`)
    await requester.must('task', 'export', result.json.id, '--out', 'evidence.json')
    const verify = (path: string) => sandbox.run(['verify', 'evidence.json', '--file', path, '--json'])
    expect((await verify('new/deep/a.txt')).json).toMatchObject({ valid: true, files: { length: 4 } })
    expect(refusal(await verify('evidence.json')).code).toBe('digest_mismatch')
  })

  test('saves later what a detached task gave, overwrites nothing, and follows no link', async () => {
    const id = (await delegate('copy', '--file', 'a.txt', '--detach')).stdout.trim()
    mkdirSync(join(sandbox.folder, 'taken'))
    sandbox.write('taken/a.txt', 'own')
    symlinkSync('../outside.txt', join(sandbox.folder, 'taken/a-2.txt'))

    expect((await requester.run(['task', 'wait', id])).stderr).toContain(`task wait ${id} --out DIR`)
    await requester.must('task', 'wait', id, '--out', 'taken')
    await requester.must('task', 'show', id, '--out', 'taken')

    expect(list('taken')).toEqual(['a-2.txt', 'a-3.txt', 'a.txt'])
    expect(['taken/a.txt', 'taken/a-3.txt', 'outside.txt'].map((name) => sandbox.read(name))).toEqual([
      'own',
      'one',
      '',
    ])
    await requester.must('task', 'release', id)
    expect(refusal(await requester.run(['task', 'wait', id, '--out', 'late', '--json'])).code).toBe('gone')
  })

  test.each([
    [['--file', 'missing'], 'not_found'],
    [['--file', '.'], 'invalid_input'],
    [['--text', 'x', '--out', 'a.txt/below'], 'system'],
    [['--text', 'x', '--out', 'x', '--detach'], 'usage'],
  ])('refuses %j before there is a task', async (flags, code) => {
    const count = async () => (await requester.client.tasks.list()).items.length
    const before = await count()

    expect((await delegate('copy', ...flags, '--json')).json.error).toMatchObject({
      code,
      hint: expect.any(String),
    })
    expect(await count()).toBe(before)
  })

  test('passes text far larger than an envelope through a pipe', async () => {
    await offer('shout', 'tr a-z A-Z')
    const text = 'some "text"\n'.repeat(500_000)

    const result = await requester.run(['delegate', worker.did, 'shout', '--text', '-'], { stdin: text })

    expect(result.stdout === text.toUpperCase(), result.stderr).toBe(true)
  })
})

describe('the client', () => {
  test('saves no file that is damaged, or whose name leads elsewhere', async () => {
    const { id, outputFiles = [] } = await requester.client.delegate(worker.did, 'copy', '', {
      files: [file('b', 'two')],
    })
    const save = (changes: object) =>
      requester.client.files.save(
        id,
        outputFiles.map((one) => ({ ...one, ...changes })),
        join(sandbox.folder, 'safe'),
      )

    for (const name of ['../b', '..', 'x/b'])
      await expect(save({ name })).rejects.toMatchObject({ code: 'invalid_input' })
    await expect(save({ digest: 'sha-256:other' })).rejects.toMatchObject({ code: 'interrupted' })
    expect(list('safe')).toEqual([])
  })

  test('is the same in an embedded node', async () => {
    const node = await createNode({
      home: join(sandbox.folder, 'embedded'),
      env: sandbox.env,
      settings: { didMethod: 'key', api: { port: 0 }, log: { level: 'silent' } },
    })
    onTestFinished(() => node.close())
    await offer('open', 'cd "$ANP_TASK_DIR"; cp in/* out/', { allow: [node.did] })

    await node.delegate(worker.url, 'open', '', {
      files: [join(sandbox.folder, 'a.txt')],
      out: join(sandbox.folder, 'own'),
    })

    expect(sandbox.read('own/a.txt')).toBe('one')
  })
})

describe('a command', () => {
  const names = async (name: string) => {
    const task = await requester.client.delegate(worker.did, name, '')
    return { ...task, names: task.outputFiles?.map((one) => one.name), said: JSON.stringify(task.timeline) }
  }

  test('gives back its regular files, also from folders, and nothing that a link or pipe leads to', async () => {
    const links = `ln -s '${worker.home}/admin.token' token; ln -s '${worker.home}' home; mkfifo pipe`
    await offer(
      'mixed',
      `cd "$ANP_TASK_DIR/out"; mkdir pages; echo 1 >pages/1.txt; : >"$(printf 'x\\377')"; ${links}`,
    )
    await offer('swapped', `cd "$ANP_TASK_DIR"; rmdir out; ln -s '${worker.home}' out`)
    await offer('removed', 'rmdir "$ANP_TASK_DIR/out"')

    expect(await names('mixed')).toMatchObject({
      names: ['pages_1.txt', 'x\ufffd'],
      said: expect.stringMatching(/left out.*token/),
    })
    for (const name of ['swapped', 'removed'])
      expect(await names(name)).toMatchObject({ state: 'completed', names: undefined })
  })

  test('may leave many files, but not more than 255', async () => {
    await offer('many', 'cd "$ANP_TASK_DIR/out"; for n in $(seq "$(cat)"); do echo $n >$n; done')

    expect((await requester.client.delegate(worker.did, 'many', '40')).outputFiles).toHaveLength(40)
    expect((await requester.client.delegate(worker.did, 'many', '256')).error?.code).toBe('too_large')
  })

  test.skipIf(!IS_ROOT)("of another user reads its files, and gives back none of root's", async () => {
    const command = 'cd "$ANP_TASK_DIR"; cat in/b >out/copy; until [ -e out/planted ]; do sleep 0.05; done'
    await offer('other', '', { handler: { type: 'exec', command, user: 'nobody', cwd: '/' } })
    const { id } = await requester.client.delegate(worker.did, 'other', '', {
      files: [file('b', 'two')],
      detach: true,
    })
    const prefix = `anp-node-${hashText(worker.home).slice(0, 12)}-`
    const folder = await until(() => readdirSync(tmpdir()).find((name) => name.startsWith(prefix)))
    await until(() => existsSync(join(tmpdir(), folder, 'out/copy')))
    writeFileSync(join(tmpdir(), folder, 'out/planted'), 'secret')

    expect((await outcome(id)).outputFiles).toMatchObject([{ name: 'copy', size: 3 }])
  })
})

describe('an agent', () => {
  test('that pulls reads and returns files, and a large output', async () => {
    await worker.must('offer', 'add', 'pulled', '--pull', '--allow', 'anyone')
    const { id } = await requester.client.delegate(worker.did, 'pulled', '', {
      files: [file('b', 'two')],
      detach: true,
    })

    const [{ lease }] = (await worker.must('work', 'claim', 'pulled', '--wait', '30s', '--in', 'claimed'))
      .items
    sandbox.write('long.txt', 'x'.repeat(4 * 2 ** 20))
    await worker.must('work', 'complete', '--lease', lease, '--text', '@long.txt', '--file', 'claimed/b')

    const task = await requester.must('task', 'wait', id, '--out', 'pulled')
    expect([task.output.length, sandbox.read('pulled/b')]).toEqual([4 * 2 ** 20, 'two'])
  })

  test("behind a webhook reads and returns its own task's files, and no others", async () => {
    const other = await requester.client.delegate(worker.did, 'pulled', '', {
      files: [file('c', 'private')],
      detach: true,
    })
    const { files: [foreign] = [] } = await until(() =>
      worker.client.tasks.get({ id: other.id }).catch(() => undefined),
    )
    const operators = await worker.client.files.upload([file('d', 'private')])
    const refused: string[] = []
    const serve = async (request: IncomingMessage, response: ServerResponse) => {
      const { id, input, files, apiUrl: url, token } = ((await json(request)) as any).data
      const agent = createClient({ url, token })
      for (const task of [id, other.id])
        refused.push(
          await buffer(agent.files.read(task, foreign as never)).then(String, (error) => error.code),
        )
      const own = await agent.files.upload([{ name: 'echo', bytes: agent.files.read(id, files[0]) }])
      response.end(JSON.stringify({ output: 'done', files: input === 'own' ? own : operators }))
    }
    const { port, close } = await listenOnLoopback(
      createServer((request, response) => void serve(request, response)),
    )
    onTestFinished(close)
    await worker.must('offer', 'add', 'hook', '--webhook', `http://127.0.0.1:${port}`, '--allow', 'anyone')
    const call = (input: string) =>
      requester.client.delegate(worker.did, 'hook', input, {
        files: [file('b', 'two')],
        out: join(sandbox.folder, 'hooked'),
      })

    await call('own')

    expect(sandbox.read('hooked/echo')).toBe('two')
    expect(refused).toEqual(['not_found', 'not_found'])
    expect(await call('foreign')).toMatchObject({ state: 'failed', error: { code: 'invalid_output' } })
  })

  const agentOf = async (node: Daemon, name: string, peer: string) => {
    const { token } = await node.client.tokens.create({ name, scope: 'agent', peers: [peer] })
    return createClient({ url: node.apiUrl, token })
  }
  const read = (agent: Client, id: string, files: Task['files'] = []) =>
    buffer(agent.files.read(id, files[0] as never)).then(String, (error) => error.code)

  test('that claims a task is the only one to read its files', async () => {
    const [own, other] = [
      await agentOf(worker, 'own', requester.did),
      await agentOf(worker, 'other', requester.did),
    ]
    await worker.client.offers.add({ name: 'claimed', handler: { type: 'pull' }, allow: ['anyone'] })
    const { id } = await requester.client.delegate(worker.did, 'claimed', '', {
      files: [file('b', 'two')],
      detach: true,
    })

    const { items } = await own.work.claim({ capabilities: ['claimed'], wait: '30s' })

    expect([await read(own, id, items[0]?.files), await read(other, id, items[0]?.files)]).toEqual([
      'two',
      'forbidden',
    ])
  })

  test("reaches no file of another's task, no upload of another, and no path", async () => {
    const own = await agentOf(requester, 'own', worker.did)
    const other = await agentOf(requester, 'other', worker.did)
    const outside = await agentOf(requester, 'outside', 'domain:other.example')
    const { id, outputFiles } = await own.delegate(worker.did, 'copy', '', { files: [file('b', 'two')] })
    const task = { peer: worker.did, capability: 'copy', input: '' }

    await expect(other.tasks.release({ id })).rejects.toMatchObject({ code: 'forbidden' })
    expect(await Promise.all([own, other, outside].map((agent) => read(agent, id, outputFiles)))).toEqual([
      'two',
      'forbidden',
      'not_found',
    ])
    await expect(
      own.tasks.create({ ...task, files: await other.files.upload([file('b', 'x')]) }),
    ).rejects.toMatchObject({ code: 'not_found' })
    const path = join(requester.home, 'keys.json')
    for (const named of [path, { path, name: 'k' }, { id: '../../keys.json', name: 'k' }])
      expect((await http(requester, 'POST /v1/tasks', { ...task, files: [named] })).json.error.code).toMatch(
        /invalid_input|not_found/,
      )
  })
})

test('files and large values go to and from a did:key that only libp2p reaches', async () => {
  const key = ['--did-method', 'key']
  const [dialled, hidden] = await Promise.all([
    sandbox.start('dialled', [...key, '--p2p', '/ip4/127.0.0.1/tcp/0']),
    sandbox.start('hidden', key),
  ])
  const [address = ''] = (await dialled.must('status')).multiaddrs
  const input = 'x'.repeat(2 ** 21)
  for (const node of [dialled, worker])
    await offerCommand(node, 'mirror', 'cd "$ANP_TASK_DIR"; cp in/* out/; cat')

  for (const [from, to] of [
    [hidden, address],
    [requester, address],
    [dialled, worker.url],
  ] as const) {
    const out = join(from.home, 'received')
    const task = await from.client.delegate(to, 'mirror', input, { files: [file('b', 'two')], out })
    expect([task.output === input, readFileSync(join(out, 'b'), 'utf8')]).toEqual([true, 'two'])
  }
})

test('kill -9 of each node in each transfer loses nothing, and the command runs once', async () => {
  const data = noise(2 ** 20)
  const whole = Buffer.concat(Array.from({ length: 64 }, () => data))
  sandbox.write('large.bin', whole)
  // Nothing can run the task until the first two kills are over, however quick the transfer is.
  await offer('once', '', { handler: { type: 'pull' } })
  const id = (await delegate('once', '--file', 'large.bin', '--detach')).stdout.trim()
  const killInTurn = async (leg: string, isOver: (task: Task) => boolean) => {
    for (const [share, node] of [
      [0.01, worker],
      [0.2, requester],
    ] as const) {
      await until(async () => {
        const task = await requester.client.tasks.get({ id })
        return isOver(task) || (task.transfer?.of === leg && task.transfer.bytes >= whole.length * share)
      }, `the ${leg} to pass ${share}`)
      await node.kill()
      await node.start()
    }
  }

  await killInTurn('inputs', ({ state, transfer }) => state === 'accepted' && transfer === undefined)
  await offer('once', 'echo ran >>runs; mv "$ANP_TASK_DIR"/in/* "$ANP_TASK_DIR/out/"')
  await killInTurn('outputs', ({ state }) => state === 'completed')

  await requester.must('task', 'wait', id, '--out', 'survived')
  expect(isSame('survived/large.bin', whole)).toBe(true)
  expect(sandbox.read('runs')).toBe('ran\n')
})
