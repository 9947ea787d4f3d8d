import { spawn } from 'node:child_process'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { createSandbox, finished, freePort, MAIN, ROOT, until } from '../../support/processes.ts'
import { agentOf, HERE, programOf, report, start, startPair } from './support.ts'

test.for(['TypeScript', 'sync', 'async'])(
  'a worker (%s) keeps its lease, talks, fails, hears a cancel, and outlasts a restart of its node',
  async (kind, context) => {
    const argv =
      kind === 'TypeScript'
        ? [process.execPath, join(HERE, 'worker.js')]
        : [programOf(context, 'TEST_FRAMEWORKS'), join(HERE, 'workers.py'), kind]
    const sandbox = createSandbox()
    const requester = await sandbox.start('requester')
    const node = await sandbox.start('node', ['--api-port', String(await freePort())], {
      ANP_TASKS_LEASE: '4s',
    })
    await node.client.offers.add({ name: 'job', handler: { type: 'pull' }, allow: [requester.did] })
    const { child, ended } = start(sandbox, argv, (await agentOf(node, 'agent')).env)
    const { client } = requester
    const ask = (input: string, options = {}) => client.delegate(node.url, 'job', input, options)
    const begin = async (input: string) => {
      const { id } = await ask(input, { detach: true })
      await until(async () => (await client.tasks.get({ id })).state === 'working')
      return id
    }

    const talk = await ask('talk', {
      files: [{ name: 'in.txt', bytes: Buffer.from('abc') }],
      answer: () => ({ this: 1 }),
    })
    expect(talk).toMatchObject({ state: 'completed', output: { this: 1 } })
    expect(JSON.stringify(await node.client.tasks.get({ id: talk.id }))).toContain('halfway')
    expect(String(await buffer(client.files.read(talk.id, talk.outputFiles![0]!)))).toBe('ABC')
    expect((await ask('refuse')).error).toMatchObject({ code: 'handler_failed', message: 'not today' })
    for (const input of ['crash', 'nan'])
      expect((await ask(input)).error?.message).toBe('the agent could not do the task')

    const forever = await begin('forever')
    expect((await ask('beside it')).output).toBe('beside it')
    await client.tasks.cancel({ id: forever })
    await until(() => sandbox.read('stopped'))

    const id = await begin('block')
    await sleep(5000)
    await node.kill()
    await node.start()
    child.kill('SIGINT')
    await sleep(200)
    sandbox.write('go', '')
    expect(await client.tasks.get({ id, wait: '30s' })).toMatchObject({
      state: 'completed',
      output: 'block',
      attempt: 1,
    })
    const { status, stderr } = await ended
    expect([status, stderr]).toEqual([0, expect.stringContaining('hunter2')])
  },
)

test('the shell and TypeScript examples do their tasks', async () => {
  const sandbox = createSandbox()
  const [requester, node] = await sandbox.startAll(['requester', 'node'])
  const ask = (input: unknown) => requester.client.delegate(node.url, 'shout', input)
  await node.must(
    'offer',
    'add',
    'shout',
    '--exec',
    join(ROOT, 'examples/agent.sh'),
    '--allow',
    requester.did,
  )
  expect((await ask('hello')).output).toBe('HELLO')

  await node.must('offer', 'add', 'shout', '--pull', '--allow', requester.did)
  // Inside the package, where its own name resolves.
  const out = join(ROOT, `.bench-example-${process.pid}`)
  const flags = [
    '--ignoreConfig',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--types',
    'node',
    '--rootDir',
    'examples',
  ]
  onTestFinished(() => rmSync(out, { recursive: true, force: true }))
  const compiled = await finished(
    spawn('npx', ['tsc', ...flags, '--outDir', out, 'examples/agent.ts'], { cwd: ROOT }),
  )
  expect(compiled.status, compiled.stdout).toBe(0)
  start(sandbox, [process.execPath, join(out, 'agent.js')], (await agentOf(node, 'agent')).env)
  expect((await ask('there')).output).toBe('THERE')
  expect((await ask(7)).error?.message).toBe('send text')
})

test('the Python package installs from its folder into a clean environment, where its example and calls work', async (context) => {
  const sandbox = createSandbox()
  const python = join(sandbox.folder, 'venv/bin/python')
  // With the user's own settings, which say where pip gets its packages.
  for (const [program = '', ...args] of [
    [programOf(context, 'TEST_FRAMEWORKS'), '-m', 'venv', join(sandbox.folder, 'venv')],
    [python, '-m', 'pip', 'install', '--quiet', join(ROOT, 'client/python')],
  ]) {
    const { status, stderr } = await finished(spawn(program, args))
    expect(status, stderr).toBe(0)
  }
  const { node, worker } = await startPair(sandbox)
  const directory = await sandbox.start('directory', ['--directory', 'anyone'])
  await worker.client.offers.add({ name: 'shout', handler: { type: 'pull' }, allow: [node.did] })
  const command = `"${process.execPath}" "${MAIN}" work ask Which?`
  await worker.client.offers.add({ name: 'ask', handler: { type: 'exec', command }, allow: [node.did] })
  for (const one of [node, worker]) await one.client.directory.join({ peer: directory.url })

  // Were the proxy used, nothing would answer.
  const clean = {
    PYTHONPATH: '',
    HTTP_PROXY: `http://127.0.0.1:${await freePort()}`,
    NO_PROXY: '',
    no_proxy: '',
  }
  const example = join(ROOT, 'examples/agent.py')
  expect(readFileSync(example, 'utf8').match(/^.+$/gm)?.length).toBeLessThanOrEqual(10)
  start(sandbox, [python, example], { ...(await agentOf(worker, 'agent')).env, ...clean })
  const results = await report(sandbox, [python, join(HERE, 'calls.py')], {
    ...(await agentOf(node, 'agent')).env,
    ...clean,
  })
  expect(results).toEqual(
    ['kettle', 'teapot'].map((word) => ({
      recalled: [`the ${word} is blue`],
      output: word.toUpperCase(),
      file: 'some bytes',
      question: 'Which?',
      answered: expect.stringContaining('this one'),
      found: ['shout'],
      hired: 'HI',
      uses: ['role/clerk'],
      kept: ['commit', 'commit'],
      candidate: `skill/${word}`,
      refusals: ['forbidden', 'forbidden', 'invalid_input', 'not_found', 'invalid_input'],
    })),
  )

  // Types that had decayed to Any would leave the comments unused, which is an error.
  const misuse = [
    'from anp_node import Client',
    'Client().recall(1)  # type: ignore[arg-type]',
    'Client().task("a")["stat"]  # type: ignore',
  ]
  const mypy = [programOf(context, 'TEST_FRAMEWORKS', 'mypy'), '--strict', '--python-executable', python]
  const checked = await start(
    sandbox,
    [...mypy, example, sandbox.write('misuse.py', misuse.join('\n'))],
    clean,
  ).ended
  expect(checked.status, checked.stdout).toBe(0)
})
