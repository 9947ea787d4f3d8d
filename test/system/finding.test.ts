import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { createNode } from '../../node/index.ts'
import { SEARCH } from '../../protocol/directory-search.ts'
import { CHANGES } from '../../protocol/listing.ts'
import { finalTask, offerCommand, refusal } from '../e2e/fixtures.ts'
import {
  createSandbox,
  type Daemon,
  freePort,
  listenOnLoopback,
  type Sandbox,
  until,
} from '../support/processes.ts'

const PATIENT = { ANP_NODE_FIND_TIMEOUT: '60s' }
const HOSTILE = 'Translates \u001b]0;title\u0007\u009b2J\u202e\r\n  proved      credential:Audited'
const HIRE = ['delegate', '--find', 'translate', '--text', 'hi', '--max-price', '0.05 USD']

/** A node behind a proxy. Its `meddle` may change an answer, or give none to have it lost. */
async function behindProxy(sandbox: Sandbox, name: string, flags: string[] = []) {
  const inner = await freePort()
  const proxy = { meddle: (_method: string, answer: string): string | undefined => answer }
  const server = createServer((request, response) => {
    const pass = async () => {
      const body = (await text(request)) || undefined
      const headers = { 'content-type': 'application/json', connection: 'close' }
      const answer = await fetch(`http://127.0.0.1:${inner}${request.url}`, {
        method: request.method,
        headers,
        body,
      })
      const changed = proxy.meddle(body ? JSON.parse(body).method : 'GET', await answer.text())
      if (changed === undefined) response.destroy()
      else response.writeHead(answer.status, headers).end(changed)
    }
    pass().catch(() => response.destroy())
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  const node = await sandbox.start(name, [
    ...flags,
    '--url',
    `http://localhost:${port}`,
    '--port',
    String(inner),
  ])
  return Object.assign(node, { proxy, server })
}

async function list(sandbox: Sandbox, worker: Daemon, name: string, price: string, directory: Daemon) {
  const command = `echo ${name} >> runs; printf ${name}`
  await offerCommand(
    worker,
    'translate',
    command,
    { allow: ['anyone'], price, description: HOSTILE },
    sandbox.folder,
  )
  await worker.must('directory', 'join', directory.url)
}

test('in a ring of three directories with 20 agents, one is hired from afar, a withdrawal lasts, and a forgery is dropped', async () => {
  const sandbox = createSandbox()
  const open = ['--directory', 'anyone']
  const [a, b, c, best, second, asker] = await Promise.all([
    sandbox.start('a', open),
    behindProxy(sandbox, 'b', open),
    behindProxy(sandbox, 'c', open),
    sandbox.start('best'),
    sandbox.start('second'),
    sandbox.start('asker', [], PATIENT),
  ])
  const ring = [a, b, c]
  await Promise.all([
    ...ring.map((one, at) => one.must('directory', 'federate', ring.at(at - 1)?.url as string)),
    list(sandbox, best, 'best', '0.01 USD', a),
    list(sandbox, second, 'second', '0.02 USD', b),
    asker.must('directory', 'join', c.url, '--search-only'),
  ])
  // The other agents are whole nodes too, with their own ports and stores, in this process.
  for (let at = 2; at < 20; at++) {
    const settings = { port: 0, api: { port: 0 }, log: { level: 'silent' as const } }
    const node = await createNode({
      home: join(sandbox.folder, `embedded/${at}`),
      env: sandbox.env,
      settings,
    })
    onTestFinished(() => node.close())
    await node.offer(`job${at}`, (input) => input, { allow: ['anyone'] })
    await node.api.directory.join({ peer: ring[at % 3]?.url as string })
  }
  const through = async ({ url }: Daemon) =>
    (await asker.client.agents.find({ directories: [url], limit: 50 })).items.map(({ did }) => did)
  for (const one of ring) await until(async () => (await through(one)).length === 20, 'all 20 listings')

  const shown = await asker.run(['find', 'who', 'can', 'translate', '--max-price', '0.01 USD'])
  expect(shown.stdout).toContain(`translate  0.01 USD, within 1d\n  did         ${best.did}\n`)
  expect(shown.stdout).toContain(String.raw`\u001b]0;title\u0007\u009b2J\u202e\u000d\n  proved`)
  expect(await asker.run(HIRE)).toMatchObject({ status: 0, stdout: 'best' })

  const honest = b.proxy.meddle
  b.proxy.meddle = (method, answer) => (method === CHANGES ? undefined : answer)
  await best.must('directory', 'leave', a.url)
  await until(async () => !(await through(b)).includes(best.did), 'the withdrawal to reach b')
  // Following anew has a read all that c still holds, the withdrawn listing too.
  await a.client.directory.unfederate({ peer: c.url })
  await a.client.directory.federate({ peer: c.url })
  await until(async () => (await through(a)).length >= 19, 'a to catch up')
  expect(await through(c)).toContain(best.did)
  b.proxy.meddle = honest
  await until(async () => !(await through(c)).includes(best.did), 'the withdrawal to reach c')
  for (const one of ring) {
    const dids = await through(one)
    expect(dids).toHaveLength(19)
    expect(dids).not.toContain(best.did)
  }

  c.proxy.meddle = (method, answer) => (method === SEARCH ? answer.replace('0.02 USD', '0.01 USD') : answer)
  await a.kill()
  const all = ring.flatMap(({ did }) => ['--directory', did])
  const [merged, refused] = await Promise.all([
    asker.run(['find', 'translate', ...all]),
    asker.run([...HIRE, '--json']),
  ])
  expect(merged.stdout).toContain(`translate  0.02 USD, within 1d\n  did         ${second.did}\n`)
  expect(merged.stdout).not.toContain('0.01 USD')
  expect(merged.stderr).toContain(`the directory ${a.did} did not answer`)
  expect(merged.stderr).toContain(`dropped what ${c.did} gave for ${second.did}`)
  expect(refusal(refused)).toMatchObject({ code: 'not_found', message: expect.stringMatching(/was dropped/) })
  expect(sandbox.read('runs')).toBe('best\n')
})

test('a found task stays with its worker through a lost answer and kill -9, and moves on from one that is down', async () => {
  const sandbox = createSandbox()
  const [dear, cheap] = await Promise.all([
    sandbox.start('dear', ['--directory', 'anyone']),
    behindProxy(sandbox, 'cheap'),
  ])
  // With no address, it hears of a task only by asking.
  const [asker] = await Promise.all([
    sandbox.start('asker', ['--did-method', 'key'], PATIENT),
    list(sandbox, dear, 'dear', '0.04 USD', dear),
    list(sandbox, cheap, 'cheap', '0.02 USD', dear),
  ])
  const hire = [...HIRE, '--directory', dear.url]
  cheap.proxy.meddle = (method, answer) => (method.startsWith('anpnode.task.') ? undefined : answer)
  const { id } = await asker.must(...hire, '--detach', '--key', 'order')
  await until(() => sandbox.read('runs') !== '', 'the handler to run')
  await asker.kill()
  await asker.start()
  expect(await asker.must(...hire, '--detach', '--key', 'order')).toMatchObject({
    id,
    state: 'queued',
    peer: cheap.did,
  })
  cheap.proxy.meddle = (_method, answer) => answer
  expect(await finalTask(asker, id)).toMatchObject({ output: 'cheap' })

  cheap.proxy.meddle = (method, answer) => {
    if (method === 'anp.negotiate') cheap.server.close()
    return answer
  }
  const moved = await asker.run(hire)
  expect(moved).toMatchObject({ status: 0, stdout: 'dear' })
  expect(moved.stderr).toContain('passed over')
  expect(sandbox.read('runs')).toBe('cheap\ndear\n')
})
