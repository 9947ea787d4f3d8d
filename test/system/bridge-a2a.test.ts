// A2A against both official SDKs, in both versions and both directions.
import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { jsClient, pythonClient } from './a2a/clients.ts'
import { A2A_PYTHON, startJsPainter, startPythonPainter } from './a2a/servers.ts'
import { serve } from './python/sdk.ts'
import { requireThat } from './support.ts'

const SDKS = [
  { sdk: '@a2a-js/sdk', connect: jsClient, start: startJsPainter, isThere: true },
  { sdk: 'a2a-sdk', connect: pythonClient, start: startPythonPainter, isThere: A2A_PYTHON !== undefined },
].flatMap((one) => ['1.0', '0.3'].map((version) => ({ ...one, version })))

const NEED = 'TEST_A2A_PYTHON, an interpreter that has test/system/a2a/requirements.txt'
const LATER = { returnImmediately: true }

function saying(skill: string | undefined, parts: object[], more: object = {}) {
  return { messageId: randomUUID(), role: 'ROLE_USER', parts, metadata: skill && { skill }, ...more }
}

const stateOf = (task: any) => task.status.state.replace('TASK_STATE_', '')
const claim = async ({ client }: Daemon) =>
  (await client.work.claim({ wait: '30s' })).items[0] as { id: string; lease: string }

describe.each(SDKS)('$sdk, speaking $version', ({ connect, start, isThere, version }) => {
  async function meet() {
    const node = await createSandbox().start('node', ['--a2a'])
    const { token } = await node.must('token', 'create', 'partner', '--scope', 'a2a')
    const offer = (name: string, ...flags: string[]) =>
      node.must('offer', 'add', name, '--allow', 'token:partner', ...flags)
    await offer('manual', '--pull')
    return { node, token, offer, call: connect({ url: node.url, version, token }) }
  }

  test('sends, repeats, gets, lists and cancels tasks at a node', async (context) => {
    requireThat(context, isThere, NEED)
    const { node, offer, call } = await meet()
    await offer('shout', '--exec', 'tr a-z A-Z')
    await offer(
      'mirror',
      '--exec',
      'cp "$ANP_TASK_DIR"/in/* "$ANP_TASK_DIR"/out/; cat',
      '--output-schema',
      '{}',
    )
    await offer('slow', '--exec', 'sleep 6; echo -n late', '--unlisted')

    const message = saying('shout', [{ text: 'é abc' }])
    const task = await call('send', { message })
    expect([stateOf(task), task.artifacts[0].parts[0].text]).toEqual(['COMPLETED', 'é ABC'])
    expect((await call('send', { message })).id).toBe(task.id)
    expect((await call('get', { id: task.id, historyLength: 1 })).history).toMatchObject([
      { parts: [{ text: 'é abc' }] },
    ])
    const file = { raw: 'AP8=', filename: 'a.bin', mediaType: 'application/octet-stream' }
    const mirrored = await call('send', { message: saying('mirror', [{ data: { n: [1] } }, file]) })
    expect(mirrored.artifacts.map(({ parts }: any) => parts[0])).toMatchObject([{ data: { n: [1] } }, file])
    // Longer than the Python client bears silence.
    expect(stateOf(await call('send', { message: saying('slow', [{ text: 'x' }]) }))).toBe('COMPLETED')
    expect((await call('extendedCard', {})).skills.map(({ id }: any) => id)).toContain('slow')

    const waiting = await call('send', { message: saying('manual', [{ text: 'x' }]), configuration: LATER })
    expect([stateOf(waiting), stateOf(await call('cancel', { id: waiting.id }))]).toEqual([
      'SUBMITTED',
      'CANCELED',
    ])
    await expect(call('cancel', { id: task.id })).rejects.toThrow(/already completed/)
    await expect(call('get', { id: 'nothing' })).rejects.toThrow(/no task/)
    await expect(call('send', { message: saying(undefined, [{ text: 'x' }]) })).rejects.toThrow(
      /one of: manual, mirror/,
    )
    expect((await node.must('task', 'list')).items).toHaveLength(4)
    // 0.3 has no list.
    if (version === '0.3') return
    const page = await call('list', { pageSize: 3 })
    expect(page).toMatchObject({ totalSize: 4, tasks: [{ id: waiting.id }, {}, { id: mirrored.id }] })
    expect((await call('list', { pageToken: page.nextPageToken })).tasks).toMatchObject([{ id: task.id }])
  })

  test('streams a task, answers its question, and is pushed its end', async (context) => {
    requireThat(context, isThere, NEED)
    const { node, call } = await meet()
    const pushed: any[] = []
    const hook = await serve((_path, body) => pushed.push(JSON.parse(body)))
    const streaming = call('stream', { message: saying(undefined, [{ text: 'a wall' }]) })
    const { id, lease } = await claim(node)
    await node.client.work.ask({ lease, question: 'Which colour?' })
    const asked = (await streaming).at(-1)
    expect((asked.statusUpdate ?? asked.task).status).toMatchObject({
      state: 'TASK_STATE_INPUT_REQUIRED',
      message: { parts: [{ text: 'Which colour?' }] },
    })

    await call('addPush', { taskId: id, id: 'p', url: hook.url, token: 't' })
    await call('addPush', { taskId: id, id: 'q', url: `${hook.url}/unwanted` })
    await call('deletePush', { taskId: id, id: 'q' })
    expect((await call('listPushes', { taskId: id })).configs).toMatchObject([{ id: 'p', token: 't' }])
    const answering = call('stream', { message: saying(undefined, [{ text: 'red' }], { taskId: id }) })
    expect((await node.client.work.heartbeat({ lease, wait: '30s' })).answer).toBe('red')
    await node.client.work.progress({ lease, message: 'half' })
    await node.client.work.complete({ lease, output: 'a red wall' })
    expect((await answering).slice(-2)).toMatchObject([
      { artifactUpdate: { taskId: id, artifact: { parts: [{ text: 'a red wall' }] } } },
      { statusUpdate: { status: { state: 'TASK_STATE_COMPLETED' } } },
    ])
    const last = await until(() => pushed.map((one) => one.task ?? one).find(({ artifacts }) => artifacts))
    expect(last).toMatchObject({ id, artifacts: [{ parts: [{ text: 'a red wall' }] }] })
  })

  test('gets the result of a task whose node was killed', async (context) => {
    requireThat(context, isThere, NEED)
    const { node, offer, call } = await meet()
    await offer(
      'patient',
      '--exec',
      'test $ANP_TASK_ATTEMPT = 1 && sleep 600; sleep 3; echo -n survived',
      '--attempts',
      '2',
    )
    const message = saying('patient', [{ text: 'x' }])
    const { id } = await call('send', { message, configuration: LATER })
    await until(async () => (await node.client.tasks.get({ id })).state === 'working')
    await node.kill('SIGKILL')
    await node.start()
    const events = await call('subscribe', { id })
    expect(events.at(-2).artifactUpdate.artifact.parts).toEqual([{ text: 'survived' }])
    expect(await call('send', { message })).toMatchObject({
      id,
      artifacts: [{ parts: [{ text: 'survived' }] }],
    })
  })

  test("reaches an offer for anyone by that offer's own card, and no other without a token", async (context) => {
    requireThat(context, isThere, NEED)
    const { node } = await meet()
    for (const name of ['one', 'two'])
      await node.must('offer', 'add', name, '--exec', `echo -n ${name}`, '--allow', 'anyone')
    const message = saying(undefined, [{ text: 'x' }])
    const task = await connect({ url: `${node.url}/a2a/two`, version })('send', { message })
    expect(task.artifacts[0].parts).toEqual([{ text: 'two' }])
    await expect(connect({ url: `${node.url}/a2a/manual`, version })('send', { message })).rejects.toThrow(
      /401|does not admit/,
    )
  })

  test('serves an agent that a node hires by its card', async (context) => {
    requireThat(context, isThere, NEED)
    const sandbox = createSandbox()
    const [node, url] = await Promise.all([sandbox.start('node'), start(version)])
    const card = `${url}/.well-known/agent-card.json`
    expect(await node.must('peer', 'show', url)).toMatchObject({
      url: card,
      bridge: 'a2a',
      version,
      capabilities: [{ id: 'paint' }],
    })
    const locked = await node.run(['delegate', card, 'paint', '--text', 'x'])
    expect(locked.stderr).toMatch(/was rejected: .*HTTP 401[^]*--token/)
    await node.must(
      'peer',
      'add',
      'painter',
      url,
      '--token',
      `@${sandbox.write('token', '\ufeffsesame\r\n')}`,
    )
    const paint = async (...flags: string[]) =>
      (await node.run(['delegate', 'painter', 'paint', '--json', ...flags])).json

    const done = await node.run(['delegate', card, 'paint', '--text', 'a door'])
    expect([done.stdout, done.stderr]).toEqual([
      'painted a door',
      expect.stringContaining('A2A, with no agreed terms'),
    ])
    expect((await paint('--text', 'chat')).output).toBe('hello')
    expect((await paint('--input', '{"a":[1]}')).output).toEqual({ a: [1] })
    expect((await paint('--text', 'fail')).error.message).toContain('no ink')
    await paint('--text', 'it', '--file', sandbox.write('sketch.txt', 'lines'), '--out', 'results')
    expect(sandbox.read('results/sketch.txt')).toBe('lines')

    const asking = await paint('--text', 'ask', '--detach')
    expect((await node.client.tasks.get({ id: asking.id, wait: '30s' })).question).toBe('Which colour?')
    const hanging = await paint('--text', 'hang', '--detach')
    await until(async () => (await node.client.tasks.get({ id: hanging.id })).state === 'working')
    await node.kill('SIGKILL')
    await node.start()
    await node.must('task', 'answer', asking.id, '--text', 'red')
    expect((await node.must('task', 'wait', asking.id)).output).toBe('painted red')
    expect(await node.client.tasks.cancel({ id: hanging.id, wait: '30s' })).toMatchObject({
      state: 'canceled',
    })
    expect((await paint('--text', 'hang', '--deadline', '2s')).error.message).toBe(
      'the task passed its deadline; the agent canceled it',
    )
  })

  test('serves an agent that one node wraps and another hires, with terms and a receipt', async (context) => {
    requireThat(context, isThere, NEED)
    const sandbox = createSandbox()
    const [[requester, worker], url] = await Promise.all([
      sandbox.startAll(['requester', 'worker']),
      start(version),
    ])
    const header = ['--header', 'Authorization: Bearer sesame']
    await worker.must(
      'offer',
      'add',
      'studio',
      '--a2a',
      url,
      ...header,
      '--allow',
      requester.did,
      '--price',
      '1 USD',
    )
    const paint = (input: string, options: object = {}) =>
      requester.client.delegate(worker.did, 'studio.paint', input, { maxPrice: '1 USD', ...options })
    expect(await paint('ask', { answer: () => 'blue' })).toMatchObject({
      output: 'painted blue',
      receipt: { issuer: worker.did },
    })
    expect((await paint('fail')).error?.message).toBe('no ink')
    const files = [{ name: 'sketch.txt', bytes: Buffer.from('lines') }]
    expect((await paint('it', { files })).outputFiles).toMatchObject([{ name: 'sketch.txt', size: 5 }])
    // A restart follows the agent's task on, and asks its question again.
    const { id } = await paint('ask')
    await worker.kill('SIGKILL')
    await worker.start()
    await until(async () => {
      const { attempt, question } = await requester.client.tasks.get({ id })
      return attempt === 2 && question
    })
    await requester.must('task', 'answer', id, '--text', 'green')
    expect((await requester.must('task', 'wait', id)).output).toBe('painted green')
    await worker.must('offer', 'add', 'keyless', '--a2a', url, '--only', 'paint', '--allow', requester.did)
    expect((await requester.client.delegate(worker.did, 'keyless', 'x')).error?.message).toContain('--header')
    expect(JSON.stringify(await worker.must('offer', 'show', 'studio.paint'))).not.toContain('sesame')
  })
})
