import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { rotatingLog } from '../../cli/detach.ts'
import { locateHome } from '../../config/home.ts'
import { createSandbox, until } from '../support/processes.ts'
import { offerCommand, refusal, startPair } from './fixtures.ts'

const { sandbox, requester, worker, offer, delegate, submit, outcome } = await startPair()

test('a shell can work a pull offer, and events tell of it', async () => {
  await worker.client.offers.add({ name: 'manual', handler: { type: 'pull' }, allow: ['anyone'] })
  const events = sandbox.spawn(['events', '--after', '0', '--home', requester.home])
  let heard = ''
  events.stdout.setEncoding('utf8').on('data', (chunk) => (heard += chunk))
  const claim = async () =>
    (await worker.run(['work', 'claim', '--wait', '30s', '--json'])).json.items[0].lease

  const first = await submit('manual')
  const lease = await claim()
  expect((await worker.run(['work', 'heartbeat', '--lease', lease, '--json'])).json.state).toBe('working')
  await worker.run(['work', 'complete', '--lease', lease, '--input', '{"n": 1}'])
  expect((await outcome(first.id)).output).toEqual({ n: 1 })
  const second = await submit('manual')
  await worker.run(['work', 'fail', 'no luck', '--lease', await claim()])
  expect((await outcome(second.id)).error).toEqual({ code: 'handler_failed', message: 'no luck' })

  await until(() => heard.includes('task.failed') && heard.endsWith('\n'))
  const ofFirst = heard
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter(({ task }) => task === first.id)
  expect(ofFirst.map(({ state }) => state)).toEqual(['queued', 'accepted', 'working', 'completed'])
})

test('a refusal under cached terms still names its cure, and a block can be lifted', async () => {
  const run = () => requester.run(['delegate', worker.url, 'cat', '--text', 'hi'])
  await offer('cat', 'cat')
  await delegate('cat')

  await worker.run(['peer', 'block', requester.url])
  expect((await worker.run(['peer', 'list', '--blocked'])).stdout).toContain(requester.did)
  expect((await run()).stderr).toContain(`--allow ${requester.did}`)
  await worker.run(['peer', 'unblock', requester.url])
  expect((await run()).stdout).toBe('hi')
  await offer('cat', 'cat', { price: '1 USD' })
  expect((await run()).stderr).toContain('--max-price "1 USD"')
})

test('a suggested command names the home that was given', async () => {
  const { hint } = refusal(await worker.run(['task', 'show', 'none', '--json']))
  expect(hint).toContain(`See "anp-node task list --home ${worker.home}".`)
})

test("an offer's missing folder is named in the log and by the doctor", async () => {
  const folder = join(sandbox.folder, 'gone')
  mkdirSync(folder)
  await offerCommand(worker, 'homeless', 'true', {}, folder)
  rmdirSync(folder)

  expect((await delegate('homeless')).error?.code).toBe('handler_failed')
  expect(worker.log).toContain(`${folder} is gone`)
  expect((await worker.run(['doctor'])).stdout).toMatch(/warn +offer homeless +its folder/)
})

test('a frozen node is named, not waited on for ever', async () => {
  process.kill(worker.pid, 'SIGSTOP')
  try {
    expect(refusal(await worker.run(['status', '--json'])).code).toBe('node_unresponsive')
  } finally {
    process.kill(worker.pid, 'SIGCONT')
  }
})

test('a full log moves aside, and loses no line', () => {
  const home = locateHome(createSandbox().folder, {})
  writeFileSync(home.log, 'x'.repeat(16 * 2 ** 20))
  const log = rotatingLog(home)
  log('last of the old\n')
  log('first of the new\n')

  expect(readFileSync(`${home.log}.1`, 'utf8').slice(-17)).toBe('xlast of the old\n')
  expect(readFileSync(home.log, 'utf8')).toBe('first of the new\n')
})

test('behind a proxy, an address that sends rubbish is slowed, and cannot hide behind another', async () => {
  // The node only listens here: nothing is sent to this URL, or to the addresses in the header.
  const node = await createSandbox().start('proxied', ['--url', 'https://agent.invalid'], {
    ANP_NODE_LIMITS_STRANGER_RATE: '1',
  })
  const port = /^port: (\d+)/m.exec(readFileSync(join(node.home, 'anp-node.yaml'), 'utf8'))?.[1]
  const post = async (forwarded: string) => {
    const headers = { 'x-forwarded-for': forwarded }
    return (await fetch(`http://127.0.0.1:${port}/anp`, { method: 'POST', body: 'rubbish', headers })).status
  }

  const statuses = await Promise.all(
    Array.from({ length: 20 }, (_none, at) => post(`127.0.1.${at}, 127.0.0.2`)),
  )
  expect(statuses).toContain(429)
  expect(await post('127.0.0.3')).toBe(200)
})
