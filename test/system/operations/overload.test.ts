import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { expect, onTestFinished, type TestContext, test } from 'vitest'
import { createCaller, hangUp, post } from '../../support/caller.js'
import { createSandbox, until } from '../../support/processes.ts'
import { allTasks, requireThat } from '../support.ts'

const MB = 2 ** 20
const upTo = (count: number) => Array.from({ length: count }, (_, at) => at)

async function setUp(context: TestContext, env = {}) {
  requireThat(context, process.platform === 'linux', "Linux's record of a process's peak memory")
  const node = await createSandbox().start('node', [], env)
  const caller = createCaller()
  await node.client.offers.add({ name: 'slow', handler: { type: 'pull' }, allow: [caller.did] })
  onTestFinished(hangUp)
  const peak = () =>
    Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${node.pid}/status`, 'utf8'))?.[1]) * 1024
  return { node, caller, port: Number(new URL(node.url).port), peak }
}

/** Sends the head of a request, and gives what came back once the node has hung up. */
function begin(port: number, framing: string) {
  const socket = connect(port, '127.0.0.1').on('error', () => {})
  onTestFinished(() => void socket.destroy())
  socket.write(`POST /anp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n${framing}`)
  let answer = ''
  socket.on('data', (chunk) => (answer += chunk.toString()))
  return { socket, ended: new Promise<string>((resolve) => socket.on('close', () => resolve(answer))) }
}

test('of ten times the requests that it serves at once, each is stored or told when to come back', async (context) => {
  const { node, caller, port } = await setUp(context, { ANP_NODE_LIMITS_OPEN_REQUESTS: '100' })
  const bodies = await Promise.all(
    upTo(1000).map(() => caller.submit(node.did, { capability: 'slow', wait_ms: '8000' })),
  )
  const answers = await Promise.all(bodies.map((body) => post(port, body)))
  const [taken, refused] = [answers.filter(({ result }) => result), answers.filter(({ result }) => !result)]
  expect(new Set(refused.map(({ status, code, retryAfter }) => `${status} ${code} ${retryAfter}`))).toEqual(
    new Set(['429 rate_limited 1']),
  )
  expect(taken.length).toBeGreaterThanOrEqual(100)
  expect((await allTasks(node.client)).map(({ id }) => id).sort()).toEqual(
    taken.map(({ result }) => result.task_id as string).sort(),
  )
  expect(await (await fetch(`${node.apiUrl}/metrics`)).text()).toContain(
    `code="rate_limited"} ${refused.length}\n`,
  )
})

test('ten times the bytes that it holds at once are refused in bounded memory, and a small request gets through', async (context) => {
  const { node, caller, port, peak } = await setUp(context)
  const before = peak()
  const nearlyAll = Buffer.alloc(MB - 1, ' ')
  const senders = upTo(640).map(() => begin(port, `Connection: close\r\nContent-Length: ${MB}\r\n\r\n`))
  for (const { socket } of senders) await new Promise((resolve) => socket.write(nearlyAll, resolve))
  expect((await post(port, await caller.submit(node.did, { capability: 'slow' }))).result.state).toBe(
    'accepted',
  )
  for (const { socket } of senders) socket.write(' ')
  const answers = await Promise.all(senders.map(({ ended }) => ended))
  const refused = answers.filter((answer) =>
    /^HTTP\/1.1 429 [^]*retry-after: 1[^]*limits\.openBytes/i.test(answer),
  )
  expect(refused.length).toBeGreaterThan(320)
  expect(peak() - before).toBeLessThan(320 * MB)
  // The room is all given back.
  const large = await caller.submit(node.did, { capability: 'slow', input: 'x'.repeat(MB / 2) })
  await until(async () => (await post(port, large)).result, 'room for a large request')
})

test('a head or a body that is slow, or never ends, is cut off', async (context) => {
  const { port } = await setUp(context, { ANP_NODE_LIMITS_REQUEST_TIME: '1s' })
  const slow = [begin(port, 'X-Slow: '), begin(port, 'Content-Length: 100000\r\n\r\n')]
  const drip = setInterval(() => slow.forEach(({ socket }) => socket.write(' ')), 100)
  onTestFinished(() => clearInterval(drip))
  for (const { ended } of slow) expect(await ended).toMatch(/^HTTP\/1.1 408/)

  const { socket, ended } = begin(port, 'Transfer-Encoding: chunked\r\n\r\n')
  const chunk = `10000\r\n${' '.repeat(0x10000)}\r\n`
  while (!socket.destroyed)
    if (!socket.write(chunk)) await Promise.race([once(socket, 'drain').catch(() => {}), ended])
  expect(socket.bytesWritten).toBeLessThan(128 * MB)
})

test('a connection beyond limits.connections is closed', async (context) => {
  const { port } = await setUp(context, { ANP_NODE_LIMITS_CONNECTIONS: '10' })
  const all = upTo(15).map(() => begin(port, ''))
  await until(() => all.filter(({ socket }) => socket.destroyed).length === 5, 'five to be closed', 8000)
})
