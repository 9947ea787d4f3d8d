import { spawn } from 'node:child_process'
import { mkdirSync, symlinkSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { Webhook } from 'standardwebhooks'
import { describe, expect, onTestFinished, test } from 'vitest'
import { createClient } from '../../client/index.ts'
import { finished, listenOnLoopback, ROOT, until } from '../support/processes.ts'
import { http, startPair } from './fixtures.ts'

const { sandbox, requester, worker, delegate, submit, outcome } = await startPair()

/** An agent that takes only what the Standard Webhooks package verifies. */
async function offerWebhook(name: string, answer: (task: any) => [status: number, body?: unknown]) {
  const received: any[] = []
  let secret = ''
  const serve = async (request: IncomingMessage, response: ServerResponse) => {
    const body = await text(request)
    try {
      const { data } = new Webhook(secret).verify(body, request.headers as Record<string, string>) as any
      received.push(data)
      const [status, json] = answer(data)
      response.writeHead(status).end(JSON.stringify(json))
    } catch {
      response.writeHead(401).end()
    }
  }
  const server = createServer((request, response) => void serve(request, response))
  let listener = await listenOnLoopback(server)
  onTestFinished(() => listener.close())
  const url = `http://127.0.0.1:${listener.port}/hook`
  const added = await worker.run(['offer', 'add', name, '--webhook', url, '--allow', 'anyone', '--json'])
  secret = added.json.handler.secret
  const resume = async () => void (listener = await listenOnLoopback(server, listener.port))
  return { received, secret, pause: () => listener.close(), resume }
}

describe('a webhook', () => {
  test('completes with 200, and its secret is not listed or published', async () => {
    const { received, secret } = await offerWebhook('hook', ({ input }) => [200, { output: { got: input } }])
    const task = await delegate('hook', 'é')
    expect(task).toMatchObject({ state: 'completed', output: { got: 'é' } })
    expect(received).toMatchObject([{ id: task.id, caller: requester.did, attempt: 1 }])
    const shown = JSON.stringify(await worker.client.offers.list()) + (await (await fetch(worker.url)).text())
    expect(shown + worker.log).not.toContain(secret)
  })

  test('leaves the task to the API with 202', async () => {
    const { received } = await offerWebhook('later', () => [202])
    const { id } = await submit('later')
    const { apiUrl, token, lease } = await until(() => received[0])
    const agent = createClient({ url: apiUrl, token })
    await agent.work.progress({ lease, message: 'on it' })
    await agent.work.complete({ lease, output: 'done later' })
    expect(await outcome(id)).toMatchObject({ state: 'completed', output: 'done later' })
  })

  test('fails once with 500, or with 200 and no output, and its body stays private', async () => {
    const { received } = await offerWebhook('sick', ({ input }) => [input, { stack: 'private' }])
    for (const status of [500, 200]) {
      const { error } = await delegate('sick', status)
      expect(error).toEqual({ code: 'handler_failed', message: expect.stringContaining(String(status)) })
      expect(error?.message).not.toContain('private')
    }
    expect(received).toHaveLength(2)
  })

  test("the attempt's token may repeat its complete, and learns of a cancel", async () => {
    const { received } = await offerWebhook('twice', () => [202])
    const post = (task: any, verb: string, body?: object) =>
      http(worker, `POST /v1/work/${task.lease}/${verb}`, body, { authorization: `Bearer ${task.token}` })
    await submit('twice')
    const done = await until(() => received[0])
    const { id } = await submit('twice')
    const canceled = await until(() => received[1])
    await requester.client.tasks.cancel({ id, wait: '40s' })

    expect((await post(done, 'complete', { output: 1 })).json).toMatchObject({
      state: 'completed',
      output: 1,
    })
    expect((await post(done, 'complete', { output: 2 })).json).toMatchObject({
      state: 'completed',
      output: 1,
    })
    expect((await post(canceled, 'heartbeat')).json.error.code).toBe('lease_lost')
    expect((await post(canceled, 'complete', { output: 3 })).json.error.code).toBe('lease_lost')
  })

  test('waits for an agent that is down, and spends no attempt on it', async () => {
    const { received, pause, resume } = await offerWebhook('sleepy', () => [200, { output: 'awake' }])
    await pause()
    const { id } = await submit('sleepy')
    await until(async () =>
      JSON.stringify(await requester.client.tasks.get({ id })).includes('cannot be reached'),
    )
    const { checks } = await worker.client.node.doctor()
    expect(checks).toContainEqual(expect.objectContaining({ name: 'offer sleepy', status: 'warn' }))
    // Longer than the first two pauses between tries, none of which may show as work.
    await sleep(1600)
    await resume()
    const task = await outcome(id)
    expect(task).toMatchObject({ state: 'completed', output: 'awake', attempt: 1 })
    expect(task.timeline.filter(({ state }) => state === 'working')).toHaveLength(2)
    expect(received).toHaveLength(1)
  })
})

describe('a pulling agent, by plain HTTP', async () => {
  const outputSchema = { type: 'number' }
  await worker.client.offers.add({ name: 'pull', handler: { type: 'pull' }, allow: ['anyone'], outputSchema })
  const { token } = await worker.client.tokens.create({ name: 'puller', scope: 'agent' })
  const post = (path: string, body?: object) =>
    http(worker, `POST ${path}`, body, { authorization: `Bearer ${token}` })
  const claim = async () => (await post('/v1/work/claim?wait=30s', { capabilities: ['pull'] })).json.items[0]

  test('claims, reports, asks and completes', async () => {
    const claimed = claim()
    const request = { peer: worker.url, capability: 'pull', input: { n: 1 } }
    const create = () => http(requester, 'POST /v1/tasks', request, { 'idempotency-key': 'k1' })
    const { id } = (await create()).json
    expect((await create()).json.id).toBe(id)
    const { lease, ...task } = await claimed
    expect(task).toMatchObject({ id, input: { n: 1 }, caller: requester.did })
    expect((await post('/v1/work/claim')).json.items).toEqual([])
    expect((await post(`/v1/work/${lease}/heartbeat`)).json.state).toBe('working')
    expect((await post(`/v1/work/${lease}/progress`, { message: 'half' })).status).toBe(200)

    const asked = post(`/v1/work/${lease}/ask?wait=30s`, { question: 'How many?' })
    expect((await http(requester, `GET /v1/tasks/${id}?wait=30s`)).json.question).toBe('How many?')
    await http(requester, `POST /v1/tasks/${id}/answer`, { answer: null })
    expect((await asked).json.answer).toBe(null)

    expect((await post(`/v1/work/${lease}/complete`, { output: 'two' })).json.error.code).toBe(
      'invalid_output',
    )
    for (const _retry of [1, 2])
      expect((await post(`/v1/work/${lease}/complete`, { output: 2 })).status).toBe(200)
    expect(await outcome(id)).toMatchObject({ state: 'completed', output: 2 })
  })

  test('fails a task, after which its lease is gone', async () => {
    const { id } = await submit('pull')
    const { lease } = await claim()
    await post(`/v1/work/${lease}/fail`, { message: 'no can do' })
    expect((await outcome(id)).error).toEqual({ code: 'handler_failed', message: 'no can do' })
    expect(await post(`/v1/work/${lease}/heartbeat`)).toMatchObject({
      status: 409,
      json: { error: { code: 'lease_lost' } },
    })
  })
})

test('a program embeds the built package, offers functions, and exits by itself', async () => {
  mkdirSync(join(sandbox.folder, 'node_modules'))
  symlinkSync(ROOT, join(sandbox.folder, 'node_modules/anp-node'))
  const program = sandbox.write(
    'embed.mjs',
    `import { createNode, TaskFailure } from 'anp-node'
    import { createClient } from 'anp-node/client'
    const node = await createNode({ home: 'embedded', settings: { port: 0, api: { port: 0 } } })
    const options = { allow: ['anyone'] }
    await node.offer('add', async ({ a }, task) => a + (await task.ask('And b?')), options)
    await node.offer('refuse', () => { throw new TaskFailure('not today') }, options)
    await node.offer('crash', () => { throw new Error('private') }, options)
    const client = createClient()
    const tasks = [await client.delegate(node.url, 'add', { a: 1 }, { answer: () => 2 })]
    for (const name of ['refuse', 'crash']) tasks.push(await client.delegate(node.url, name, null))
    await node.close()
    console.log(JSON.stringify(tasks))`,
  )
  const env = { ...sandbox.env, ANP_API_URL: requester.apiUrl, ANP_TOKEN: requester.token }
  const result = await finished(spawn(process.execPath, [program], { cwd: sandbox.folder, env }))
  expect(result.status, result.stderr).toBe(0)
  expect(result.json).toMatchObject([
    { state: 'completed', output: 3 },
    { state: 'failed', error: { message: 'not today' } },
    { state: 'failed', error: { message: expect.not.stringContaining('private') } },
  ])
})
