import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { isAlive } from '../../cli/context.ts'
import { until } from '../support/processes.ts'
import { CLI, http, IS_ROOT, refusal, startPair } from './fixtures.ts'

const PASSPHRASE = 'a passphrase of the node'
const HAS_PROC = existsSync('/proc/self/fd')
const { sandbox, requester, worker, offer, delegate, submit, outcome } = await startPair(
  { ANP_NODE_PASSPHRASE: PASSPHRASE, AGENT_KEY: 'for the agent', ANP_NODE_LOG_LEVEL: 'debug' },
  { ANP_NODE_LOG_LEVEL: 'debug' },
)

const pidsIn = async (file: string) =>
  (await until(() => sandbox.read(file), file)).trim().split(' ').map(Number)

test('a string is passed as it is, and anything else as JSON', async () => {
  await worker.run(['offer', 'add', 'echo', '--exec', 'cat', '--allow', requester.url])
  const text = '$(touch pwned) `touch pwned`; "\' | & \\ é\r\nno last line end'
  const echo = (...flags: string[]) =>
    requester.run(['delegate', worker.url, 'echo', ...flags], { stdin: text })
  expect(await echo('--text', '-')).toMatchObject({ status: 0, stdout: text })
  expect(existsSync(join(sandbox.folder, 'pwned'))).toBe(false)
  expect(JSON.parse((await echo('--input', '{"a": [1, null]}')).stdout)).toEqual({ a: [1, null] })
  expect(await delegate('echo', '')).toMatchObject({ state: 'completed', output: '' })
})

test("the environment has the task's facts and none of the node's secrets", async () => {
  await offer('env', 'env; ls "$ANP_TASK_DIR"')
  const { id, output } = await delegate('env')
  expect((output as string).split('\n')).toEqual(
    expect.arrayContaining([
      `ANP_TASK_ID=${id}`,
      'ANP_TASK_ATTEMPT=1',
      `ANP_CALLER=${requester.did}`,
      `ANP_API_URL=${worker.apiUrl}`,
      'AGENT_KEY=for the agent',
      'in',
      'out',
    ]),
  )
  for (const secret of [PASSPHRASE, worker.token, 'ANP_NODE_']) expect(output).not.toContain(secret)
})

test.skipIf(!HAS_PROC)("a command inherits none of the store's open files", async () => {
  await offer('files', 'ls -l /proc/self/fd/')
  const { output } = await delegate('files')
  expect(output).toMatch(/ 0 -> /)
  expect(output).not.toContain('/store/')
})

test.skipIf(!HAS_PROC)('a command starts with no child, so it can wait for all of its own', async () => {
  await offer('childless', 'exec grep -ls "^PPid:[[:space:]]*$$\\$" /proc/[0-9]*/status >children')
  await delegate('childless')
  expect(existsSync(join(sandbox.folder, 'children'))).toBe(true)
  expect(sandbox.read('children')).toBe('')
})

test("an attempt's token is good for that attempt alone", async () => {
  await offer('hold', 'echo "$ANP_TOKEN $ANP_LEASE" >"$(cat)"; until [ -e release ]; do sleep 0.05; done')
  const [mine, other] = [await submit('hold', 'mine'), await submit('hold', 'other')]
  const read = async (file: string) => (await until(() => sandbox.read(file))).trim().split(' ')
  const [[token, lease], [, otherLease]] = [await read('mine'), await read('other')]
  const status = async (route: string, body?: object) =>
    (await http(worker, route, body, { authorization: `Bearer ${token}` })).status
  expect(await status(`GET /v1/tasks/${mine.id}`)).toBe(200)
  expect(await status(`POST /v1/work/${lease}/heartbeat`)).toBe(200)
  expect(await status(`GET /v1/tasks/${other.id}`)).toBe(404)
  expect(await status(`POST /v1/work/${otherLease}/complete`, { output: 1 })).toBe(403)
  for (const route of [
    'GET /v1/tasks',
    'GET /v1/offers',
    'GET /v1/events',
    'POST /v1/work/claim',
    'POST /v1/tasks',
  ])
    expect(await status(route), route).toBe(403)
  sandbox.write('release', '')
  expect(await outcome(other.id)).toMatchObject({ state: 'completed', output: '' })
  await outcome(mine.id)
  expect(await status(`GET /v1/tasks/${mine.id}`)).toBe(401)
})

test("a failure gives its status, and its errors stay in the worker's log", async () => {
  await offer('broken', 'echo "private trouble $ANP_TOKEN" >&2; exit 3', { attempts: 3 })
  const result = await requester.run(['delegate', worker.did, 'broken', '--text', 'x', '--json'])
  expect(result.status).toBe(1)
  expect(result.json).toMatchObject({
    state: 'failed',
    attempt: 1,
    error: { code: 'handler_failed', message: expect.stringContaining('status 3') },
  })
  expect(result.stdout + result.stderr + requester.log).not.toContain('private trouble')
  expect(worker.log).toContain('private trouble [token]')
})

test('the log keeps the last 16 KiB of standard error', async () => {
  await offer('noisy', 'cat >&2')
  const kept = 'first'.padEnd(16_384, '.')
  for (const text of [kept, `>${kept}`]) await delegate('noisy', text)
  const logged = () => worker.log.split('\n').filter((line) => line.includes('first...'))
  await until(() => logged().length === 2, 'both lines')
  expect(logged().map((line) => JSON.parse(line).text)).toEqual([kept, kept])
})

test.each([
  ['not UTF-8', "printf '\\377'", undefined, 'invalid_output'],
  ['not JSON', 'echo hello', {}, 'invalid_output'],
  ['against the schema', 'echo 1', { type: 'object' }, 'invalid_output'],
  ['an inexact number', 'echo 9007199254740993', {}, 'invalid_output'],
  ['endless', 'yes', undefined, 'too_large'],
  ['too large once escaped', 'head -c 6000000 /dev/zero', undefined, 'too_large'],
])('an output that is %s fails the task', async (_what, command, outputSchema, code) => {
  const name = `bad-${Buffer.from(command).toString('hex').slice(0, 20)}`
  await offer(name, command, { outputSchema })
  expect(await delegate(name)).toMatchObject({ state: 'failed', error: { code } })
})

// Both ignore SIGTERM, so that only a kill of the whole group ends them.
const stubborn = (file: string) => `trap '' TERM; sleep 600 & echo "$$ $!" >${file}; wait`

test('cancel ends the whole process group', async () => {
  await offer('stubborn', stubborn('canceled.pids'))
  const { id } = await submit('stubborn')
  const pids = await pidsIn('canceled.pids')
  expect((await requester.run(['task', 'cancel', id])).status).toBe(0)
  await until(() => !pids.some(isAlive), 'the group to end')
  expect((await outcome(id)).state).toBe('canceled')
  expect((await worker.client.tasks.get({ id })).state).toBe('canceled')
})

test('a timeout ends the whole process group', async () => {
  await offer('late', stubborn('late.pids'), { timeout: '2s' })
  expect(await delegate('late')).toMatchObject({
    state: 'failed',
    error: { message: expect.stringContaining('timeout') },
  })
  const pids = await pidsIn('late.pids')
  await until(() => !pids.some(isAlive), 'the group to end')
})

test('a command reports progress, asks, and gets the answer', async () => {
  await offer('curious', `${CLI} work progress 'half way' && ${CLI} work ask 'Which colour?'`)
  const { id } = await submit('curious')
  expect(await requester.client.tasks.get({ id, wait: '40s' })).toMatchObject({
    state: 'input_required',
    question: 'Which colour?',
  })
  expect((await requester.run(['task', 'answer', id, '--text', 'blue'])).status).toBe(0)
  expect(await requester.run(['task', 'wait', id])).toMatchObject({ status: 0, stdout: 'blue' })
  expect((await requester.run(['task', 'show', id])).stdout).toMatch(
    /Z +queued.*Z +accepted.*working +half way.*input_required.*Z +completed/s,
  )
})

test.skipIf(!IS_ROOT)("--user runs it as another user, who cannot read the node's home", async () => {
  const command = `id -un; cat; : >"$ANP_TASK_DIR/out/x" && echo wrote; cat '${worker.home}/admin.token'; echo "key=$AGENT_KEY"`
  await worker.run([
    'offer',
    'add',
    'other',
    '--exec',
    command,
    '--user',
    'nobody',
    '--cwd',
    '/',
    '--allow',
    'anyone',
  ])
  expect((await delegate('other', 'input\n')).output).toBe('nobody\ninput\nwrote\nkey=\n')
})

test.skipIf(IS_ROOT)('--user is refused unless the node runs as root', async () => {
  const result = await worker.run(['offer', 'add', 'other', '--exec', 'id', '--user', 'root', '--json'])
  expect(refusal(result).code).toBe('forbidden')
})

// Go's module cache and copies of read-only trees are like this.
const READ_ONLY = 'mkdir -p "$ANP_TASK_DIR/a/b"; : >"$ANP_TASK_DIR/a/b/c"; chmod -R a-w "$ANP_TASK_DIR/a"'

test('a scratch folder is removed though the command made it read-only', async () => {
  await offer('litter', `${READ_ONLY}; printf %s "$ANP_TASK_DIR"`)
  const { output } = await delegate('litter')
  expect(output).toContain(worker.home)
  expect(existsSync(output as string)).toBe(false)
})

test('logs hold no task contents or tokens', async () => {
  await offer('shout', 'tr a-z A-Z; echo "$ANP_TOKEN" >attempt.token')
  const { token } = await requester.client.tokens.create({ name: 'logged', scope: 'agent' })
  const { id, output } = await delegate('shout', 'confidential')
  expect(output).toBe('CONFIDENTIAL')
  const logs = requester.log + worker.log
  expect(logs).toContain(id)
  for (const secret of [
    'confidential',
    'CONFIDENTIAL',
    'Which colour',
    PASSPHRASE,
    token,
    worker.token,
    requester.token,
    sandbox.read('attempt.token').trim(),
  ])
    expect(logs).not.toContain(secret)
  for (const line of logs.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('event')
})

test('a node that is killed while a command reads 900 KB takes the command with it', async () => {
  const size = 900_000
  // The second reader leaves the group, so it lives to tell what the end of the input looked like.
  sandbox.write(
    'leave.cjs',
    `require('node:child_process').spawn('/bin/sh', ['-c', 'while [ -e leave.cjs ] && [ ! -e dead ]; do sleep 0.1; done; wc -c >rest'], { detached: true, stdio: [0, 'ignore', 'ignore'] }).unref()`,
  )
  await offer(
    'reader',
    `${READ_ONLY}; dd bs=1000 count=1 >/dev/null; '${process.execPath}' leave.cjs; sleep 600 & echo "$$ $!" >reader.pids; wait; : >survived`,
  )
  const { id } = await submit('reader', 'x'.repeat(size))
  const pids = await pidsIn('reader.pids')
  await worker.kill()
  sandbox.write('dead', '')
  await until(() => !pids.some(isAlive), 'the command to die')
  expect(Number(await until(() => sandbox.read('rest')))).toBe(size - 1000)

  await worker.start()
  expect(await outcome(id)).toMatchObject({ state: 'failed', attempt: 1, error: { code: 'interrupted' } })
  expect(existsSync(join(sandbox.folder, 'survived'))).toBe(false)
  expect(readdirSync(worker.home)).not.toContain('work')
})
