import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { Webhook } from 'standardwebhooks'
import { expect, onTestFinished, test } from 'vitest'
import { createSandbox, type Daemon, listenOnLoopback, until } from '../support/processes.ts'

async function startAccount() {
  const sandbox = createSandbox()
  const [shop, studio] = await sandbox.startAll(['shop', 'studio'] as const)
  await shop.client.peers.add({ name: 'studio', peer: studio.url })
  await studio.client.peers.add({ name: 'shop', peer: shop.url })
  const hire = async (price: string) => {
    const handler = { type: 'exec', command: 'cat' } as const
    await studio.client.offers.add({ name: price.slice(-3), handler, allow: [shop.did], price })
    return (await shop.client.delegate('studio', price.slice(-3), 'a', { maxPrice: price })).id
  }
  return { sandbox, shop, studio, hire }
}

const isSettled = async ({ client }: Daemon, id: string) =>
  (await client.ledger.entry({ id })).state === 'settled'

test('two operators agree on an account, settle it and export it', async () => {
  const { sandbox, shop, studio, hire } = await startAccount()
  const [first, disputed] = [await hire('0.1 USD'), await hire('0.1 USD')]
  await hire('0.000000000000000001 EUR')
  expect((await shop.run(['ledger', 'show'])).stdout).toMatch(/you pay +USD +0\.20 .* 2 +studio/)
  await shop.must('ledger', 'dispute', disputed)
  expect((await shop.run(['ledger', 'show', disputed])).stdout).toMatch(/state +disputed/)

  const differs = await studio.run(['ledger', 'statement', 'shop'])
  expect(differs.status).toBe(1)
  expect(differs.stdout).toMatch(new RegExp(`${disputed} +they pay +disputed`))
  expect(differs.stdout).not.toContain(first)
  const [id = ''] = /[0-9a-f]{40}/.exec(differs.stdout) ?? []
  expect((await shop.must('ledger', 'settle', id, '--dry-run')).amounts).toEqual([
    { amount: '0.000000000000000001', currency: 'EUR', tasks: 1 },
    { amount: '0.10', currency: 'USD', tasks: 1 },
  ])

  const mistakes = [
    [['settle', id], '--reference is needed'],
    [['settle', 'studio', '--reference', 'r'], 'ledger statement PEER'],
    [['export', 'studio'], '--peer'],
    [['show', 'nobody'], 'name of a saved peer'],
  ] as const
  for (const [args, advice] of mistakes) {
    const { status, stderr } = await shop.run(['ledger', ...args])
    expect([status === 0, stderr]).toEqual([false, expect.stringContaining(advice)])
  }

  await shop.must('ledger', 'settle', id, '--reference', '=1+1;@A1,"x"\u001b[2J')
  const confirmed = await studio.run(['ledger', 'confirm', id])
  expect(confirmed.stdout).toMatch(/state +settled/)
  expect(confirmed.stdout).toContain(String.raw`"x"\u001b[2J`)
  await until(() => isSettled(shop, first))
  const again = await shop.run(['ledger', 'settle', first, '--reference', 'another'])
  expect([again.status, again.stderr]).toEqual([1, expect.stringContaining('is paid already')])

  const rows = (await studio.run(['ledger', 'export', '--state', 'settled'])).stdout.split('\r\n')
  expect(rows).toHaveLength(4)
  expect(rows[0]).toMatch(/^at,task,side,amount,currency,state,/)
  expect(rows[1]).toContain(`"${first}","receivable","0.10","USD","settled"`)
  expect(rows[1]).toContain(String.raw`,"'=1+1;'@A1,""x""\u001b[2J",`)

  await shop.must('ledger', 'export', id, '--out', 'statement.json')
  const verify = async (file: string) =>
    (await sandbox.run(['verify', file, '--signer', studio.did, '--json'])).json
  expect(await verify('statement.json')).toMatchObject({ valid: true, paper: { id, outcome: 'differs' } })
  sandbox.write('altered.json', sandbox.read('statement.json').replace('"0.1 USD"', '"0.2 USD"'))
  expect(await verify('altered.json')).toMatchObject({ valid: false, error: { code: 'bad_signature' } })
})

test('payment systems settle an account by webhook, though one is failing when its node is killed', async () => {
  const { shop, studio, hire } = await startAccount()
  const secrets = new Map<string | undefined, string>()
  const posts: { path: string | undefined; id: unknown; type: string; data: any; status: number }[] = []
  let status = 503
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      const { url: path, headers } = request
      const notice = new Webhook(secrets.get(path) as string).verify(body, headers as Record<string, string>)
      posts.push({ ...(notice as { type: string; data: object }), path, id: headers['webhook-id'], status })
      response.writeHead(status).end()
    })
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  const listen = async (node: Daemon, path: string) =>
    secrets.set(path, (await node.must('ledger', 'webhook', 'set', `http://127.0.0.1:${port}${path}`)).secret)
  const taken = (path: string, type: string) =>
    until(() => posts.find((one) => one.status === 204 && one.path === path && one.type === type), type)

  await listen(shop, '/shop')
  const task = await hire('0.07 USD')
  await studio.client.ledger.statement({ peer: 'shop', wait: '30s' })
  await until(async () => (await shop.client.ledger.webhook()).trouble?.includes('HTTP 503'))
  await shop.kill()
  status = 204
  await Promise.all([shop.start(), listen(studio, '/studio')])
  expect((await taken('/shop', 'ledger.agreed')).id).toBe(posts[0]?.id)

  const { data: due } = await taken('/shop', 'ledger.due')
  expect(due).toMatchObject({ name: 'studio', amounts: [{ amount: '0.07', currency: 'USD', tasks: 1 }] })
  await shop.client.ledger.settle({ id: due.id, reference: 'wire 7' })
  const { data: claim } = await taken('/studio', 'ledger.claimed')
  expect(claim).toMatchObject({ direction: 'received', reference: 'wire 7', unmatched: 0 })
  await studio.client.ledger.confirm({ id: claim.id })
  const [here, there] = [await taken('/shop', 'ledger.confirmed'), await taken('/studio', 'ledger.confirmed')]
  expect(here.id).not.toBe(there.id)
  for (const node of [shop, studio]) expect(await isSettled(node, task)).toBe(true)
  await until(async () => (await shop.client.ledger.webhook()).waiting === 0)
})
