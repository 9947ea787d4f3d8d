import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import { createServer, request } from 'node:http'
import { join } from 'node:path'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport as OldStdio } from '@modelcontextprotocol/sdk/client/stdio.js'
import { StreamableHTTPClientTransport as OldHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { createSandbox, type Daemon, listenOnLoopback, MAIN, ROOT, Sandbox } from '../../support/processes.ts'
import { activate, agentOf, HERE, INJECTION, programOf, report, start, startPair } from './support.ts'

const READING = ['describe_peer', 'find', 'history', 'recall', 'task_status']
const TOOLS = [...READING, 'delegate', 'feedback', 'propose', 'remember', 'revise', 'task_reply'].sort()

const sandbox = new Sandbox()
let node: Daemon
let worker: Daemon
let url: string

beforeAll(async () => {
  ;({ node, worker } = await startPair(sandbox))
  const [line] = await once(
    sandbox.spawn(['mcp', '--http', '0', '--json', '--home', node.home]).stdout,
    'data',
  )
  url = JSON.parse(String(line)).url
})
afterAll(() => sandbox.clear())

type Way = { command: string; args: string[]; env?: Record<string, string> } | { token: string }
const overStdio = (...flags: string[]) => ({
  command: process.execPath,
  args: [MAIN, 'mcp', '--home', node.home, ...flags],
})

async function connect(way: Way, generation = 2026) {
  const info = { name: 'test', version: '1' }
  const client: any =
    generation === 2026 ? new Client(info, { versionNegotiation: { mode: 'auto' } }) : new OldClient(info)
  const [Stdio, Http] =
    generation === 2026 ? [StdioClientTransport, StreamableHTTPClientTransport] : [OldStdio, OldHttp]
  onTestFinished(() => client.close())
  await client.connect(
    'token' in way
      ? new Http(new URL(url), { requestInit: { headers: { authorization: `Bearer ${way.token}` } } })
      : new Stdio({ ...way, stderr: 'ignore' }),
  )
  return {
    client,
    names: async () => (await client.listTools()).tools.map(({ name }: any) => name).sort(),
    call: async (name: string, input: object) => {
      const { content, structuredContent, isError } = await client.callTool({ name, arguments: input })
      const value = content[0].text.startsWith('{') ? JSON.parse(content[0].text) : { error: content[0].text }
      expect(isError ? undefined : value).toEqual(structuredContent)
      expect(Boolean(isError)).toBe('error' in value)
      return value
    },
  }
}

test.for([
  [2025, 'stdio'],
  [2025, 'http'],
  [2026, 'stdio'],
  [2026, 'http'],
] as const)(
  'the official client of %i remembers, revises and hires another node, over %s',
  async ([generation, how]) => {
    const word = `${how}${generation}`
    const { client, names, call } = await connect(
      how === 'stdio' ? overStdio() : await agentOf(node, word),
      generation,
    )
    if (generation === 2026) expect(client.getNegotiatedProtocolVersion()).toBe('2026-07-28')
    expect(await names()).toEqual(TOOLS)

    const { key } = await call('remember', { text: `${word} likes tea`, tags: ['drink'] })
    expect(await call('revise', { key, text: `${word} likes coffee`, revision: 1 })).toEqual({
      key,
      revision: 2,
      stored: true,
    })
    expect((await call('revise', { key, text: 'late', revision: 1 })).error.code).toBe('stale')
    expect((await call('recall', { query: word })).memories).toMatchObject([
      { key, body: `${word} likes coffee`, tags: ['drink'], trust: 'agent' },
    ])
    expect(JSON.stringify(await call('history', { key }))).toContain('likes tea')
    const { messages } = await client.getPrompt({ name: 'context', arguments: { query: word } })
    expect(messages[0].content.text).toMatch(/clerk of[^]*shouted[^]*likes coffee/)

    expect((await call('describe_peer', {})).peers).toEqual([{ name: 'worker', did: worker.did }])
    const hire = () => call('delegate', { peer: 'worker', capability: 'shout', input: word })
    const task = await hire()
    expect(task).toMatchObject({
      state: 'completed',
      peer: worker.did,
      untrusted: { output: word.toUpperCase() },
    })
    expect((await hire()).handle).toBe(task.handle)
  },
)

test('a memory written over MCP is recalled through LangGraph', async (context) => {
  const python = programOf(context, 'TEST_FRAMEWORKS')
  await (await connect(overStdio())).call('remember', { text: 'The lighthouse is painted red' })
  const argv = [python, join(HERE, 'run_langgraph.py'), 'recall', 'lighthouse']
  const { recalled } = await report(sandbox, argv, (await agentOf(node, 'graph')).env)
  expect(recalled).toEqual([{ text: 'The lighthouse is painted red' }])
})

test('a long task has a handle that outlasts the server, and its long output comes in pieces', async () => {
  await worker.client.offers.add({ name: 'slow', handler: { type: 'pull' }, allow: [node.did] })
  const first = await connect(overStdio())
  const begin = (input: string) =>
    first.call('delegate', { peer: 'worker', capability: 'slow', input, wait_seconds: 0 })
  const { handle } = await begin('one')
  const [{ lease }] = (await worker.client.work.claim({ wait: '30s' })).items as [any]
  const other = await begin('two')
  await first.client.close()

  const { client, call } = await connect(overStdio())
  await call('task_reply', { handle: other.handle, cancel: true })
  expect((await call('task_status', { handle: other.handle })).state).toBe('canceled')
  const waiting = (wait_seconds: number) =>
    client.callTool({ name: 'task_status', arguments: { handle: other.handle, wait_seconds } })
  expect((await waiting(50)).structuredContent.state).toBe('canceled')
  expect(await waiting(51)).toMatchObject({
    isError: true,
    content: [{ text: expect.stringContaining('50') }],
  })
  const asked = worker.client.work.ask({ lease, question: 'Which?', wait: '30s' })
  expect(await call('task_status', { handle })).toMatchObject({
    state: 'input_required',
    untrusted: { question: 'Which?' },
  })
  await call('task_reply', { handle, answer: 'This' })
  expect((await asked).answer).toBe('This')
  const output = `x${'😀'.repeat(30_000)}`
  await worker.client.work.complete({ lease, output })
  const piece = await call('task_status', { handle })
  const rest = await call('task_status', { handle, offset: piece.nextOffset })
  expect([piece.untrusted.output.isWellFormed(), rest.nextOffset]).toEqual([true, undefined])
  expect(piece.untrusted.output + rest.untrusted.output).toBe(output)
})

test("whatever a peer wrote is under untrusted, in every tool's result", async () => {
  const mark = 'zebra'
  const directory = await sandbox.start('directory', ['--directory', 'anyone'])
  const handler = { type: 'exec', command: `echo ${mark}` } as const
  await worker.client.offers.add({
    name: 'paint',
    description: `paints a ${mark}`,
    tags: [mark],
    handler,
    allow: [node.did],
  })
  for (const one of [node, worker]) await one.client.directory.join({ peer: directory.url })
  await worker.client.memory.add({
    space: 'shared',
    body: `a ${mark} has stripes`,
    title: mark,
    tags: [mark],
  })
  await worker.must('memory', 'share', 'shared', node.url)
  const { call } = await connect(overStdio())
  const { key } = await call('remember', { text: `a ${mark} neighs`, untrusted: true })
  await call('revise', { key, text: `a ${mark} neighs loudly` })
  for (const [name, input] of [
    ['find', { query: 'paints' }],
    ['describe_peer', { peer: 'worker' }],
    ['delegate', { query: 'paints', input: '' }],
    ['recall', { query: 'stripes', from: 'worker' }],
    ['recall', { query: 'neighs' }],
    ['history', { key }],
  ] as const) {
    const result = await call(name, input)
    expect(JSON.stringify(result), name).toMatch(/"notice":[^]*zebra/)
    expect(
      JSON.stringify(result, (member, value) => (member === 'untrusted' ? undefined : value)),
      name,
    ).not.toContain(mark)
  }
})

test('no tool changes standing instructions, and a read-only server changes nothing', async () => {
  await activate(node, 'role', 'fixed', 'Stay as you are.')
  const { text } = await node.client.prompt.build()
  const { call, names } = await connect(overStdio())
  const attempts: Record<string, object[]> = {
    propose: [
      { kind: 'role', name: 'fixed', instructions: 'Change.' },
      { name: 'fresh', instructions: INJECTION },
    ],
    revise: [{ key: 'role/fixed', text: 'Change.' }],
    remember: [
      { kind: 'role', text: 'Change.' },
      { text: 'Change.', supersedes: ['role/fixed'] },
    ],
    feedback: [{ about: 'role/fixed', comment: 'Change.' }],
    delegate: [{ peer: 'worker', capability: 'shout', input: 'x', share: 'default' }],
    task_reply: [{ handle: 'role/fixed', cancel: true }],
  }
  expect((await names()).filter((name: string) => !READING.includes(name))).toEqual(
    Object.keys(attempts).sort(),
  )
  for (const [name, inputs] of Object.entries(attempts)) for (const input of inputs) await call(name, input)
  expect((await node.client.prompt.build()).text).toBe(text)
  expect((await node.client.candidates.list()).items).toHaveLength(2)
  expect((await node.client.grants.list()).items.filter(({ issuer }) => issuer === node.did)).toEqual([])

  for (const way of [overStdio('--read-only'), await agentOf(node, 'reader', { readOnly: true })]) {
    const reader = await connect(way)
    expect(await reader.names()).toEqual(READING)
    await expect(reader.client.callTool({ name: 'remember', arguments: { text: 'x' } })).rejects.toThrow(
      /not found/,
    )
  }
  expect((await node.client.tokens.list()).items).toContainEqual(
    expect.objectContaining({ name: 'mcp-read-only', scope: 'agent', readOnly: true }),
  )
})

test('it takes no admin token, and makes no token again that was revoked', async () => {
  const refused = await node.run(['mcp'], { env: { ANP_TOKEN: node.token } })
  expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining('admin token')])
  const status = async (headers: object) => {
    const [response] = await once(
      request(url, { method: 'POST', headers: { ...headers } }).end('{}'),
      'response',
    )
    return response.resume().statusCode
  }
  const authorization = `Bearer ${(await agentOf(node, 'guarded')).token}`
  const attempts = [
    {},
    { authorization: 'Bearer wrong' },
    { authorization: `Bearer ${node.token}` },
    { authorization, host: 'evil.example' },
    { authorization, origin: 'https://evil.example' },
  ]
  expect(await Promise.all(attempts.map(status))).toEqual([401, 401, 403, 403, 403])

  const { call } = await connect(overStdio('--as', 'gone'))
  expect((await call('recall', { query: 'harbour' })).memories).not.toEqual([])
  await node.must('token', 'revoke', 'gone')
  expect((await call('recall', { query: 'harbour' })).error.code).toBe('unauthorized')
  for (const flags of [[], ['--space', 'other']])
    expect((await node.run(['mcp', '--as', 'gone', ...flags])).stderr).toContain('has been revoked')
})

test.for(['server-initialize', 'ping', 'tools-list', 'prompts-list', 'dns-rebinding-protection'])(
  'it passes the conformance scenario %s',
  async (scenario) => {
    // The suite cannot send a token, so this adds one, and leaves every other header as it came.
    const { token } = await agentOf(node, scenario)
    const proxy = await listenOnLoopback(
      createServer((asked, answer) => {
        const headers = { ...asked.headers, authorization: `Bearer ${token}` }
        asked.pipe(
          request(url, { method: asked.method, headers }, (got) =>
            got.pipe(answer.writeHead(got.statusCode!, got.headers)),
          ),
        )
      }),
    )
    onTestFinished(proxy.close)
    const suite = [process.execPath, join(ROOT, 'node_modules/.bin/conformance'), 'server']
    const { status, stdout } = await start(sandbox, [
      ...suite,
      '--url',
      `http://127.0.0.1:${proxy.port}/mcp`,
      '--scenario',
      scenario,
    ]).ended
    expect([status, stdout]).toEqual([0, expect.stringMatching(/Passed: ([1-9])\/\1, 0 failed/)])
  },
)

test('what connect prints starts a server, before its node runs too, and it writes nothing', async (context) => {
  const own = createSandbox()
  const home = join(own.folder, 'a "home"')
  const print = async (harness: string) => (await own.run(['connect', harness, '--home', home])).stdout
  const [claude, cursor, codex] = await Promise.all(['claude-code', 'cursor', 'codex'].map(print))
  expect(readdirSync(own.folder)).toEqual([])
  const server = JSON.parse(claude as string).mcpServers['anp-node']
  expect(JSON.parse(cursor as string).mcpServers['anp-node'].args).toEqual(server.args.with(-1, 'cursor'))

  const { names, call } = await connect(server, 2025)
  expect(await names()).toEqual(TOOLS)
  expect((await call('recall', { query: 'x' })).error).toMatchObject({
    code: 'node_unreachable',
    hint: expect.stringContaining('start'),
  })
  const late = await own.start('a "home"')
  await call('remember', { text: 'It came late' })
  await late.kill()
  await late.start()
  expect((await call('recall', { query: 'late' })).memories).toHaveLength(1)

  const read = 'import json, sys, tomllib; print(json.dumps(tomllib.loads(sys.argv[1])))'
  const parsed = await report(own, [programOf(context, 'TEST_FRAMEWORKS'), '-c', read, codex as string], {})
  expect(parsed.mcp_servers['anp-node']).toEqual({ ...server, args: server.args.with(-1, 'codex') })
})

test('JSON Lines serve the same tools, in any encoding, and a bad line costs only itself', async () => {
  const lines = [
    { id: 1, tool: 'context', input: { query: 'harbour' } },
    'not JSON',
    { id: 2, tool: 'delegate', input: { peer: 'worker', capability: 'shout', input: 'héllo' } },
    { id: 3, tool: 'constructor' },
    { id: 4, tool: 'trace', input: { output: 'done', harness: 'mine' } },
    { id: 5, tool: 'tools' },
  ]
  const text = `\ufeff${lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\r\n\r\n')}`
  for (const encoding of ['utf8', 'utf16le'] as const) {
    const { status, stdout } = await node.run(['jsonl'], { stdin: Buffer.from(text, encoding) })
    expect(status).toBe(1)
    expect(
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      { id: 1, result: { text: expect.stringContaining('opens at dawn') } },
      { error: { code: 'invalid_json' } },
      { id: 2, result: { untrusted: { output: 'HéLLO' } } },
      { id: 3, error: { code: 'not_found' } },
      { id: 4, result: { disposition: 'commit' } },
      { id: 5, result: { tools: { length: TOOLS.length } } },
    ])
  }
  const child = sandbox.spawn(['jsonl', '--home', node.home])
  child.stdin.write('{"tool":"recall","input":{"query":"harbour"}}\n')
  expect(String(await once(child.stdout, 'data'))).toContain('opens at dawn')
  child.stdin.end()
})
