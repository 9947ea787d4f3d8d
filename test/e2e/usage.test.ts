import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { createSandbox, listenOnLoopback } from '../support/processes.ts'
import { refusal } from './fixtures.ts'

test('every command has help, which says what it does', async () => {
  const sandbox = createSandbox()
  const seen: string[] = []
  const visit = async (words: string[]): Promise<void> => {
    const { status, stdout } = await sandbox.run([...words, '--help'])
    expect(status).toBe(0)
    expect(stdout).toMatch(new RegExp(`^Usage: ${['anp-node', ...words].join(' ')} .*\n\n(?!Options)\\w`))
    expect(stdout).toMatch(/--home <dir>.*--json/s)
    const listed = /\nCommands:\n(.*?)(\n\n|$)/s.exec(stdout)?.[1] ?? ''
    const commands = [...listed.matchAll(/^ {2}(?!help)([a-z]+)(.*)/gm)]
    for (const [at, [, name = '', rest]] of commands.entries()) {
      seen.push([...words, name].join(' '))
      expect(rest, name).toMatch(/ {2}\w/)
      // A group's list shows the description of each of its commands, so one of them stands for all.
      if (words.length === 0 || at === 0) await visit([...words, name])
    }
  }
  await visit([])
  expect(seen).toEqual(expect.arrayContaining(['start', 'offer add', 'task export', 'work ask']))
}, 180_000)

test.each([
  ['', 'a command is needed'],
  ['delegat', 'Did you mean delegate'],
  ['offer add x', 'exactly one of --exec'],
  ['delegate peer x', 'exactly one of --text'],
  ['delegate peer x --text a --deadline 5', 'such as 30s'],
  ['start --port 70000', 'port number'],
  ['memory forget --yes', 'nothing says what to forget'],
])('"anp-node %s" is wrong usage', async (line, words) => {
  const result = await createSandbox().run([...line.split(' ').filter(Boolean), '--json'])
  expect(result.status).toBe(2)
  expect(result.json.error).toMatchObject({ code: 'usage', message: expect.stringContaining(words) })
})

test('without --json an error goes to standard error, with what to do', async () => {
  expect(await createSandbox().run(['status', '--home', 'none'])).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('anp-node start --detach --home none'),
  })
})

test('a flag that names a missing file says so, with no advice about text', async () => {
  const result = await createSandbox().run([
    'offer',
    'add',
    'x',
    '--pull',
    '--input-schema',
    'none.json',
    '--json',
  ])
  expect(refusal(result)).toMatchObject({ code: 'not_found', hint: expect.not.stringContaining('@@') })
})

test("the home's admin token goes to the home's own API only", async () => {
  const sandbox = createSandbox()
  const node = await sandbox.start('a')
  const heard: unknown[] = []
  const other = await listenOnLoopback(
    createServer((request, response) =>
      response.end(JSON.stringify(heard.push(request.headers.authorization))),
    ),
  )
  onTestFinished(other.close)
  const status = (url: string) => node.run(['status', '--json'], { env: { ANP_API_URL: url } })
  expect(refusal(await status(`http://127.0.0.1:${other.port}`)).hint).toContain('ANP_TOKEN')
  expect(heard).toEqual([])
  expect((await status(`${node.apiUrl.replace('127.0.0.1', 'localhost')}/`)).json.did).toBe(node.did)
})

test("a typed home is never overruled by another node's URL and token", async () => {
  const sandbox = createSandbox()
  const [a, b] = await Promise.all([sandbox.start('a'), sandbox.start('b')])
  const run = (...args: string[]) =>
    sandbox.run([...args, '--json'], { env: { ANP_API_URL: a.apiUrl, ANP_TOKEN: a.token } })

  expect(refusal(await run('stop', '--home', 'b'))).toMatchObject({
    code: 'invalid_input',
    hint: expect.stringContaining('Unset ANP_API_URL'),
  })
  await b.run(['stop'])
  expect(refusal(await run('stop', '--home', 'b')).code).toBe('node_unreachable')
  for (const home of [[], ['--home', 'a'], ['--home', 'none']])
    expect((await run('status', ...home)).json.did).toBe(a.did)
})
