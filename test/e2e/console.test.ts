import { chmodSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { createClient } from '../../client/index.ts'
import { systemClock } from '../../node/core/world.ts'
import { createNode } from '../../node/index.ts'
import { createSandbox, Sandbox, until } from '../support/processes.ts'
import { offerCommand, refusal } from './fixtures.ts'

const sandbox = new Sandbox()
afterAll(() => sandbox.clear())
const node = await sandbox.start('node')

const codeOf = (url: string) => url.trim().split('#code=')[1] as string
const ask = async (
  url: string,
  path: string,
  token: string,
  init: { method?: string; headers?: object } = {},
) => fetch(new URL(path, url), { ...init, headers: { authorization: `Bearer ${token}`, ...init.headers } })
const redeem = async (url: string, headers = {}) =>
  ((await (await ask(url, '/console/session', codeOf(url), { method: 'POST', headers })).json()) as any).token
const statusWith = async (url: string, token: string) => (await ask(url, '/v1/status', token)).status

test("a link's code is no token, and of many who spend it at once, one gets a session", async () => {
  const { url } = await node.must('console')
  expect(await statusWith(url, codeOf(url))).toBe(401)
  expect(await redeem(url, { origin: 'http://localhost:1' })).toBeUndefined()
  const tokens = (await Promise.all(Array.from({ length: 10 }, () => redeem(url)))).filter(Boolean)
  expect(tokens).toHaveLength(1)
  expect(await statusWith(url, tokens[0])).toBe(200)
  expect((await node.client.audit.list({ type: 'console.' })).items).toMatchObject([
    { type: 'console.opened' },
  ])
})

test('links and sessions end with the token that made them, whatever then takes its name', async () => {
  const { tokens } = node.client
  const { token } = await tokens.create({ name: 'ops', scope: 'admin' })
  const link = async () => (await createClient({ url: node.apiUrl, token }).console.link()).url
  const [session, unspent] = [await redeem(await link()), await link()]
  expect(await createClient({ url: node.apiUrl, token: session }).tokens.self()).toMatchObject({
    name: 'ops',
  })
  await tokens.revoke({ name: 'ops' })
  await tokens.create({ name: 'ops', scope: 'admin' })
  expect([await statusWith(unspent, session), await redeem(unspent)]).toEqual([401, undefined])
})

test('a link lasts five minutes, and a session twelve hours', async (context) => {
  const time = { aheadMs: 0 }
  const clock = { ...systemClock, now: () => Date.now() + time.aheadMs }
  const settings = { port: 0, api: { port: 0 } }
  const own = await createNode({
    home: createSandbox().folder,
    passphrase: 'x',
    env: {},
    log() {},
    clock,
    settings,
  })
  context.onTestFinished(() => own.close())
  const [first, second] = [await own.api.console.link(), await own.api.console.link()]
  const session = await redeem(first.url)
  time.aheadMs = 5 * 60_000
  expect([await redeem(second.url), await statusWith(first.url, session)]).toEqual([undefined, 200])
  time.aheadMs = 12 * 3_600_000
  expect(await statusWith(first.url, session)).toBe(401)
})

test("the browser is given a private file, so the code is in no process's arguments", async () => {
  const BROWSER = sandbox.write('browser', '#!/bin/sh\necho "$@" > opened\n')
  chmodSync(BROWSER, 0o755)
  const { stdout } = await node.run(['console'], { env: { BROWSER } })
  const path = join(node.home, 'console.html')
  expect(await until(() => sandbox.read('opened').trim())).toBe(path)
  expect(sandbox.read('node/console.html')).toContain(stdout.trim())
  expect(statSync(path).mode & 0o777).toBe(0o600)
})

test('a node whose API is on a socket says why it has no console', async () => {
  const other = await sandbox.start('socket', [], { ANP_NODE_API_SOCKET: 'api.sock' })
  expect(refusal(await other.run(['console', '--json'])).hint).toContain('api.socket')
})

test('traffic counts each task once, however often it is asked for', async () => {
  const worker = await sandbox.start('worker')
  await offerCommand(worker, 'echo', 'cat')
  for (const sent of [1, 2, 3]) {
    await node.client.delegate(worker.did, 'echo', '')
    for (const { traffic } of await Promise.all([node.client.node.activity(), node.client.node.activity()]))
      expect(traffic).toMatchObject([{ peer: worker.did, sent, received: 0 }])
  }
})
