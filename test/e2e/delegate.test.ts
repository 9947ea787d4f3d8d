import { expect, onTestFinished, test } from 'vitest'
import { until } from '../support/processes.ts'
import { refusal, startPair } from './fixtures.ts'

const { sandbox, requester, worker, offer, delegate, submit, outcome } = await startPair()
await offer('echo', 'cat')

const cli = (name: string, ...flags: string[]) =>
  requester.run(['delegate', worker.url, name, '--json', ...flags])
const tasksAtWorker = async (capability: string) => (await worker.client.tasks.list({ capability })).items

test('an input is checked before it is sent, and an output comes back as JSON', async () => {
  sandbox.write(
    'schema.json',
    JSON.stringify({ type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }),
  )
  const schemas = ['--input-schema', 'schema.json', '--output-schema', 'schema.json']
  await worker.run(['offer', 'add', 'typed', '--exec', 'cat', '--allow', 'anyone', ...schemas])
  expect(refusal(await cli('typed', '--input', '{"n": "one"}')).code).toBe('invalid_input')
  expect(await tasksAtWorker('typed')).toEqual([])
  expect((await cli('typed', '--input', '{"n": 1}')).json.output).toEqual({ n: 1 })
  await expect(offer('typo', 'cat', { inputSchema: { type: 'objekt' } })).rejects.toMatchObject({
    code: 'invalid_schema',
  })
})

test('a priced offer needs a --max-price that covers it', async () => {
  await offer('paid', 'cat', { price: '0.05 USD' })
  expect(refusal(await cli('paid', '--text', 'x')).hint).toContain('--max-price')
  for (const maxPrice of ['0.049 USD', '1 EUR'])
    await expect(requester.client.delegate(worker.did, 'paid', 'x', { maxPrice })).rejects.toMatchObject({
      code: 'price_exceeded',
    })
  expect(await tasksAtWorker('paid')).toEqual([])
  expect((await cli('paid', '--text', 'x', '--max-price', '1 USD')).json).toMatchObject({
    state: 'completed',
    price: '0.05 USD',
  })
})

test('a repeated --key gives the same task and one run', async () => {
  await offer('once', 'echo run >>runs')
  const detached = await requester.run([
    'delegate',
    worker.did,
    'once',
    '--text',
    'a',
    '--key',
    'k',
    '--detach',
  ])
  expect((await cli('once', '--text', 'a', '--key', 'k')).json).toMatchObject({
    id: detached.stdout.trim(),
    state: 'completed',
  })
  expect(refusal(await cli('once', '--text', 'b', '--key', 'k')).code).toBe('idempotency_conflict')
  expect(sandbox.read('runs')).toBe('run\n')
})

test.each([
  ['9007199254740993', 'inexact_number'],
  ['{"a": 1e400}', 'inexact_number'],
  ['{"a": 1, "a": 2}', 'duplicate_key'],
])('--input %s is refused, not changed', async (input, code) => {
  expect(refusal(await cli('echo', '--input', input)).code).toBe(code)
})

test('--text @FILE drops a byte order mark and keeps line ends, and @@ is a plain @', async () => {
  const text = 'é\r\nb\rc\n\n'
  sandbox.write('windows.txt', Buffer.from(`\ufeff${text}`, 'utf16le'))
  expect((await cli('echo', '--text', '@windows.txt')).json.output).toBe(text)
  expect((await cli('echo', '--text', '@@me')).json.output).toBe('@me')
  sandbox.write('latin1.txt', Buffer.from(text, 'latin1'))
  expect(refusal(await cli('echo', '--text', '@latin1.txt')).hint).toContain('UTF-8')
})

test('a value that is spelt like one of our flags is still a value', async () => {
  for (const text of ['--version', '--json', '--home=elsewhere'])
    expect((await requester.run(['delegate', worker.did, 'echo', '--text', text])).stdout).toBe(text)
})

test('--home and --json may stand anywhere, also beside filters and paging', async () => {
  const { id } = await delegate('echo')
  const list = ['list', '--capability', 'echo', '--limit', '1']
  const common = ['--home', requester.home, '--json']
  for (const words of [
    [...common, 'task', ...list],
    ['task', ...common, ...list],
    ['task', ...list, ...common],
  ])
    expect((await sandbox.run(words)).json.items).toMatchObject([{ id }])
})

test('only those whom a rule admits are served', async () => {
  await worker.client.peers.add({ name: 'friend', peer: requester.url })
  const { host } = new URL(requester.url)
  const admitted = [requester.did, requester.url, 'friend', 'domain:localhost', `domain:${host}`, 'anyone']
  for (const [at, who] of admitted.entries()) {
    await offer(`open${at}`, 'cat', { allow: [who] })
    expect((await delegate(`open${at}`)).state, who).toBe('completed')
  }
  for (const allow of [
    [],
    [worker.did],
    [`domain:${host}/elsewhere`],
    [`domain:${new URL(worker.url).host}`],
  ]) {
    await offer('closed', 'cat', { allow })
    await expect(delegate('closed')).rejects.toMatchObject({
      code: 'forbidden',
      hint: expect.stringContaining(requester.did),
    })
  }
  expect(await tasksAtWorker('closed')).toEqual([])
})

test('a block wins over a rule and over terms that were already agreed', async () => {
  await offer('guarded', 'echo run >>guarded')
  await delegate('guarded')
  expect((await worker.run(['peer', 'block', requester.url])).status).toBe(0)
  onTestFinished(async () => {
    await worker.client.blocks.remove({ who: requester.did })
  })
  expect(refusal(await cli('guarded', '--text', 'x')).code).toBe('forbidden')
  expect(sandbox.read('guarded')).toBe('run\n')
})

test('an unlisted offer is described only to those admitted, and no handler to anyone', async () => {
  await offer('for-you', 'cat # private line', { unlisted: true })
  await offer('not-for-you', 'cat', { unlisted: true, allow: [] })
  const published = await (await fetch(`${worker.url}/ad.json`)).text()
  expect(published).toContain('"echo"')
  for (const hidden of ['for-you', requester.did]) expect(published).not.toContain(hidden)
  const { stdout } = await requester.run(['peer', 'show', worker.url])
  expect(stdout).toMatch(/offer +for-you/)
  expect(stdout).not.toMatch(/not-for-you|private line/)
})

test('peer match finds an offer for a need, and peer terms agrees it', async () => {
  await offer('translate', 'cat', { description: 'Translates text into French', price: '2 EUR' })
  const matched = await requester.run(['peer', 'match', worker.url, 'translate into French', '--json'])
  expect(matched.json.items[0].id).toBe('translate')
  const { stdout } = await requester.run(['peer', 'terms', worker.url, 'translate'])
  expect(stdout).toMatch(/price +2(\.00)? EUR/)
  expect(stdout).toContain(worker.did)
})

test("a peer's control characters never reach a terminal", async () => {
  const nasty = 'MARK\u001b]0;title\u0007\u009b2J\r\u202e'
  await worker.client.offers.add({
    name: 'nasty',
    handler: { type: 'pull' },
    allow: ['anyone'],
    description: nasty,
    inputSchema: { title: nasty },
  })
  const work = async (verb: 'complete' | 'fail') => {
    const { id } = await submit('nasty', nasty)
    const lease = (await worker.client.work.claim({ wait: '30s' })).items[0]?.lease as string
    await worker.client.work.progress({ lease, message: nasty })
    await (verb === 'fail'
      ? worker.client.work.fail({ lease, message: nasty })
      : worker.client.work.complete({ lease, output: nasty }))
    return (await outcome(id)).id
  }
  const [done, failed] = [await work('complete'), await work('fail')]
  const terminal = sandbox.write('terminal.cjs', 'process.stdout.isTTY = true')
  for (const words of [
    ['peer', 'show', worker.did],
    ['task', 'wait', done],
    ['task', 'wait', failed],
    ['task', 'show', done],
    ['task', 'show', failed, '--json'],
  ]) {
    const { stdout, stderr } = await requester.run(words, {
      env: { NODE_OPTIONS: `--require "${terminal}"` },
    })
    expect(stdout + stderr).toContain('MARK')
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u)
  }
})

test('a delegation to a stopped peer survives a restart, and completes when the peer returns', async () => {
  await offer('patient', 'cat')
  await worker.kill('SIGTERM')
  const { id, state } = (await cli('patient', '--text', 'kept', '--detach')).json
  expect(state).toBe('queued')
  await requester.kill()
  await requester.start()
  expect((await until(async () => (await requester.client.tasks.get({ id })).waiting)).message).toContain(
    'localhost',
  )
  await worker.start()
  expect(await requester.run(['task', 'wait', id])).toMatchObject({ status: 0, stdout: 'kept' })
  expect(await tasksAtWorker('patient')).toHaveLength(1)
})
