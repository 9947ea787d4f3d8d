import { existsSync } from 'node:fs'
import { createServer, type IncomingMessage } from 'node:http'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { createClient } from '../../client/index.ts'
import { refusal, startPair } from '../e2e/fixtures.ts'
import { filesOn } from '../sim/files-support.ts'
import { listenOnLoopback, until } from '../support/processes.ts'

const { sandbox, requester, worker, offer, delegate, submit, outcome } = await startPair()
await worker.client.peers.add({ name: 'requester', peer: requester.url })
await requester.client.peers.add({ name: 'worker', peer: worker.url })
await offer('copy', 'cd "$ANP_TASK_DIR"; cp in/* out/')
sandbox.write('a.txt', 'one')
sandbox.write('binary', Buffer.from([0xff, 0xfd, 0]))
sandbox.write('long.txt', 'x'.repeat(2 ** 22))

const refused = async (...args: string[]) =>
  (await requester.run([...args, '--json'], { stdin: 'in' })).json.error

test('a refused message keeps no upload', async () => {
  expect((await refused('message', 'send', 'nobody', '--file', 'a.txt')).message).toContain('nobody')
  await until(() => filesOn(requester).length === 0, 'the upload to be erased')
})

test.each([500, 0])(
  'an attempt whose webhook uploads and then ends with %d keeps no upload',
  async (status) => {
    let late: (() => Promise<unknown>) | undefined
    const serve = async (request: IncomingMessage) => {
      const { apiUrl: url, token } = ((await json(request)) as any).data
      late = () => createClient({ url, token }).attachments.upload(Buffer.from('half done'))
      await late()
    }
    const server = createServer(
      (request, response) =>
        void serve(request).then(() => (status ? response.writeHead(status).end() : response.destroy())),
    )
    const { port, close } = await listenOnLoopback(server)
    onTestFinished(close)
    await worker.must(
      'offer',
      'add',
      `hook${status}`,
      '--webhook',
      `http://127.0.0.1:${port}`,
      '--allow',
      'anyone',
    )

    expect((await delegate(`hook${status}`)).state).toBe('failed')

    await expect(late?.()).rejects.toThrow(/ended|token/)
    await until(() => filesOn(worker).length === 0, 'the upload to be erased')
  },
)

test.each([
  ['delegate worker copy --text @binary', /--file/],
  ['message send worker @binary', /--file/],
  ['message send worker @long.txt', /--file/],
  ['delegate worker copy --text x --out a.txt', /a.txt is not a folder/],
  ['delegate worker copy --text x --out -', /not to standard output/],
  ['delegate worker copy --text - --file -', /only once/],
  ['verify a.txt --file .', /^. is a folder/],
  ['artifact get artifact/none --from worker --out missing/x', /^cannot write/],
])('%s says what to do instead', async (line, said) => {
  const { status, stderr, stdout } = await requester.run(line.split(' '), { stdin: 'in' })

  expect([status === 0, stdout, existsSync(join(sandbox.folder, '-'))]).toEqual([false, '', false])
  expect(stderr.replace('error: ', '')).toMatch(said)
})

test('a command that prints bytes is told where files go', async () => {
  await offer('bytes', 'cat binary')
  expect((await delegate('bytes')).error?.message).toContain('$ANP_TASK_DIR/out/')
})

test('a file comes from standard input, and one that was released says so', async () => {
  const { json: task } = await requester.run('delegate worker copy --file - --out piped --json'.split(' '), {
    stdin: 'piped',
  })
  expect(sandbox.read('piped/stdin')).toBe('piped')

  await requester.client.tasks.release({ id: task.id })
  expect(refusal(await requester.run(['task', 'wait', task.id, '--out', 'late', '--json'])).hint).toContain(
    'task release',
  )
})

test('the client gives the paths that it saved, and a file alone completes a task', async () => {
  const out = join(sandbox.folder, 'own')
  const files = [join(sandbox.folder, 'a.txt')]
  expect((await requester.client.delegate('worker', 'copy', '', { files, out })).saved).toEqual([
    join(out, 'a.txt'),
  ])

  await offer('pulled', '', { handler: { type: 'pull' } })
  const { id } = await submit('pulled')
  const [claimed] = (await worker.client.work.claim({ wait: '30s' })).items
  await worker.must('work', 'complete', '--lease', claimed?.lease ?? '', '--file', 'a.txt')
  expect(await outcome(id)).toMatchObject({ output: '', outputFiles: [{ name: 'a.txt' }] })
})

test('adding a file to a peer twice makes one record, whatever other spaces have', async () => {
  await worker.must('artifact', 'add', 'a.txt', '--space', 'shown')
  await worker.client.memory.add({ space: 'open', body: 'For files' })
  await worker.client.memory.share({ space: 'shown', peer: 'requester' })
  await worker.client.memory.share({ space: 'open', peer: 'requester', actions: ['read', 'write'] })
  const add = () => requester.must('artifact', 'add', 'a.txt', '--to', 'worker')

  const { key, disposition } = await add()

  expect(disposition).toBe('commit')
  expect(await add()).toMatchObject({ key, unchanged: true })
})

test('message list --follow prints each message as it comes', async () => {
  const child = sandbox.spawn([
    'message',
    'list',
    '--follow',
    '--after',
    '0',
    '--json',
    '--home',
    worker.home,
  ])
  let lines = ''
  child.stdout.on('data', (chunk) => (lines += chunk))
  for (const text of ['first', 'second']) {
    await requester.client.messages.send({ peer: 'worker', text })
    await until(() => lines.includes(text), text)
  }
  child.kill()

  expect(
    lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).text),
  ).toEqual(['first', 'second'])
})
