import { Ajv2020 } from 'ajv/dist/2020.js'
import { expect, test } from 'vitest'
import { ROUTES } from '../../client/calls.ts'
import { http, startPair } from '../e2e/fixtures.ts'
import { callAttachments } from './routes/attachments.ts'
import { callBridges } from './routes/bridges.ts'
import { callBudgets } from './routes/budgets.ts'
import { callCrawl } from './routes/crawl.ts'
import { callDirectory } from './routes/directory.ts'
import { callHiring } from './routes/hiring.ts'
import { callHub } from './routes/hub.ts'
import { callLedger } from './routes/ledger.ts'
import { callMessages } from './routes/messages.ts'
import { callPairing } from './routes/pairing.ts'
import { callReputation } from './routes/reputation.ts'
import { callSkills } from './routes/skills.ts'
import { callTaskFiles } from './routes/tasks.ts'
import { callTransfers } from './routes/transfers.ts'

const { sandbox, requester, worker, offer, outcome } = await startPair()
await offer('echo', 'cat')
await offer('pull', '', { handler: { type: 'pull' } })

test('OpenAPI lists every route, and real requests and answers meet it', async () => {
  const { json: document } = await http(requester, 'GET /v1/openapi.json')
  const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(document, 'api')
  const unseen = new Set<string>(Object.values(ROUTES))
  const listed = Object.entries<object>(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  )
  expect(listed).toEqual(expect.arrayContaining([...unseen, 'GET /v1/events', 'GET /healthz', 'GET /readyz']))

  const call = async (
    node: typeof requester,
    name: keyof typeof ROUTES,
    member = '',
    body?: object,
    query = '',
  ) => {
    const [method = '', path = ''] = ROUTES[name].split(' ')
    const { status, json } = await http(
      node,
      `${method} ${path.replace(/\{\w+\}/, encodeURIComponent(member))}${query}`,
      body,
    )
    expect(status, JSON.stringify(json)).toBe(200)
    const operation = `api#/paths/${encodeURIComponent(path.replaceAll('/', '~1'))}/${method.toLowerCase()}`
    for (const [part, value] of [
      ['responses/200', json],
      ['requestBody', body],
    ]) {
      if (value === undefined || Object.keys(value).length === 0) continue
      const valid = ajv.validate({ $ref: `${operation}/${part}/content/application~1json/schema` }, value)
      expect(valid, `${name}: ${ajv.errorsText()}`).toBe(true)
    }
    unseen.delete(ROUTES[name])
    return json
  }
  const begin = async () => {
    const { id } = await call(requester, 'tasks.create', '', {
      peer: worker.did,
      capability: 'pull',
      input: [1],
    })
    return { id, lease: (await call(worker, 'work.claim', '', { limit: 1 }, '?wait=30s')).items[0].lease }
  }
  const { id, lease } = await begin()
  await call(worker, 'work.heartbeat', lease)
  await call(worker, 'work.progress', lease, { message: 'half' })
  await call(worker, 'work.ask', lease, { question: 'Sure?' })
  await call(requester, 'tasks.get', id, undefined, '?wait=30s')
  await call(requester, 'tasks.answer', id, { answer: true })
  await call(worker, 'work.complete', lease, { output: { a: null } })
  await outcome(id)
  for (const verb of ['export', 'verify', 'trail'] as const) await call(requester, `tasks.${verb}`, id)
  await call(requester, 'node.activity')
  await call(worker, 'work.fail', (await begin()).lease, {})
  await call(requester, 'tasks.cancel', (await begin()).id, undefined, '?wait=30s')
  await call(requester, 'peers.add', '', { name: 'p', peer: worker.url })
  await call(requester, 'peers.show', worker.url)
  await call(requester, 'peers.match', worker.did, { need: 'echo' })
  await call(requester, 'peers.terms', 'p', { capability: 'echo' })
  await call(requester, 'offers.add', '', { name: 'o', handler: { type: 'pull' }, price: '1 USD' })
  await call(requester, 'offers.show', 'o')
  await call(requester, 'tokens.create', '', { name: 't', scope: 'agent' })
  await call(requester, 'blocks.add', '', { who: 'domain:localhost/x' })
  for (const noun of ['tasks', 'peers', 'offers', 'tokens', 'blocks', 'audit'] as const)
    await call(requester, `${noun}.list`)
  for (const name of ['audit.verify', 'node.status', 'node.doctor'] as const) await call(requester, name)
  for (const name of ['node.reload', 'restore.confirm', 'console.link'] as const)
    await call(requester, name, '', {})
  await call(requester, 'peers.remove', 'p')
  await call(requester, 'offers.remove', 'o')
  await call(requester, 'tokens.revoke', 't')
  await call(requester, 'blocks.remove', 'domain:localhost/x')

  const issued = await call(worker, 'credentials.issue', '', { subject: requester.did, type: 'Member' })
  const { credential } = issued
  await call(requester, 'credentials.add', '', { credential })
  await call(requester, 'credentials.verify', '', { credential })
  await call(requester, 'credentials.present', '', { ids: [issued.id] })
  await call(requester, 'credentials.list')
  for (const verb of ['show', 'remove'] as const) await call(requester, `credentials.${verb}`, issued.id)
  for (const verb of ['suspend', 'resume', 'revoke'] as const)
    await call(worker, `credentials.${verb}`, issued.id, {})
  await call(requester, 'trust.add', 'club', { issuers: [worker.did] })
  await call(requester, 'trust.list')
  await call(requester, 'trust.remove', 'club')

  const { key } = await call(requester, 'memory.add', '', { body: 'Tea at five', tags: ['habit'] })
  const { head } = await call(requester, 'state.put', '', { key: 'profile/home', body: { town: 'Oslo' } })
  await call(requester, 'state.propose', '', { operations: [{ op: 'put', key: 'task/a', body: null }] })
  await call(requester, 'state.remove', '', { key: 'task/a' })
  await call(requester, 'memory.search', '', { query: 'tea', explain: true })
  await call(requester, 'memory.context', '', { query: 'tea', budget: 1000 })
  await call(requester, 'memory.list', '', { tags: ['habit'] })
  await call(requester, 'state.restore', '', { head })
  const migrator = { prefix: 'profile/', rules: [{ rename: 'town', to: 'city' }] }
  await call(requester, 'state.migrate', '', { to: 1, migrator })
  for (const verb of ['approve', 'reject'] as const) {
    const { review } = await call(requester, 'state.put', '', { key: `role/${verb}`, body: 'Be brief.' })
    await call(requester, 'reviews.list')
    await call(requester, 'reviews.show', review)
    await call(requester, `reviews.${verb}`, review, {})
  }
  await call(requester, 'memory.consent', '', { key, consent: 'withdrawn' })
  for (const name of ['state.get', 'memory.history'] as const)
    await call(requester, name, '', undefined, `?key=${key}`)
  await call(requester, 'memory.forget', '', { keys: [key] })
  await call(requester, 'spaces.retain', '', { history: '30d' })
  await call(requester, 'memory.gc', '', { yes: true })
  for (const name of ['spaces.list', 'state.log', 'state.hash', 'state.verify'] as const)
    await call(requester, name)
  const { seq } = await call(requester, 'state.export', '', { records: true })
  for (const name of ['state.exportCommits', 'state.exportRecords'] as const)
    await call(requester, name, '', undefined, `?through=${seq}`)

  const space = 'lent'
  const owner = requester.did
  await call(requester, 'memory.add', '', { space, body: 'Gate four' })
  await call(requester, 'allow.add', '', { what: 'requests', who: worker.did })
  await call(worker, 'allow.add', '', { what: 'grants', who: owner })
  await call(requester, 'allow.list')
  for (const verb of ['deny', 'approve'] as const) {
    const asked = await call(worker, 'memory.request', '', {
      peer: owner,
      space: verb === 'deny' ? 'none' : space,
      purpose: 'Orders',
    })
    await call(requester, 'grants.show', asked.id)
    await call(requester, `grants.${verb}`, asked.id, {})
  }
  await call(requester, 'allow.remove', '', { what: 'requests', who: worker.did })
  await call(requester, 'grants.preview', '', { space })
  const actions = ['read', 'export', 'write', 'delegate']
  const grant = await call(requester, 'memory.share', '', { space, peer: worker.did, actions })
  const passed = await call(worker, 'grants.delegate', grant.id, { peer: (await sandbox.start('third')).did })
  await call(requester, 'grants.list')
  await call(requester, 'grants.revoke', passed.id, {})
  await call(worker, 'memory.search', '', { from: owner, query: 'gate' })
  await call(worker, 'memory.follow', '', { peer: owner, space }, '?wait=30s')
  await call(worker, 'spaces.show', '', undefined, `?space=${space}`)
  const edits = [{ op: 'set', path: ['city'], value: 'Oslo' }]
  await call(worker, 'state.edit', '', { to: owner, key: 'profile/me', edits })
  const { sent } = await call(worker, 'state.put', '', { to: owner, key: 'task/a', body: 1, ifRevision: 9 })
  await call(worker, 'state.sent')
  await call(worker, 'state.outcome', String(sent))
  await call(worker, 'state.resend', String(sent), {})
  await call(worker, 'spaces.remove', '', { space })
  // Only while its target is away does a handoff stay open for long enough to be called off.
  await worker.kill('SIGTERM')
  await call(requester, 'state.handoff', '', { space, peer: worker.did })
  await call(requester, 'state.cancelHandoff', '', { space })
  await worker.start()

  const saw = (name: keyof typeof ROUTES) => void unseen.delete(ROUTES[name])
  for (const feature of [
    callAttachments,
    callTaskFiles,
    callMessages,
    callPairing,
    callHub,
    callBudgets,
    callLedger,
    callDirectory,
    callCrawl,
    callReputation,
    callHiring,
    callBridges,
    callSkills,
    callTransfers,
  ])
    await feature({ sandbox, requester, worker, call, saw })

  await call(worker, 'node.move', '', { url: `${worker.url}/moved` })
  const rootFile = await call(requester, 'keys.exportRoot', '', {})
  await call(requester, 'keys.dropRoot', '', { publicKey: rootFile.root.publicKey })
  const { request } = await call(requester, 'keys.rotate', '', {})
  sandbox.write('request.json', JSON.stringify(request))
  sandbox.write('root.json', JSON.stringify(rootFile))
  await sandbox.run(['key', 'sign', 'request.json', '--root-file', 'root.json', '--out', 'signed.json'])
  await call(requester, 'keys.apply', '', { answer: JSON.parse(sandbox.read('signed.json')) })
  await call(requester, 'keys.list')
  await call(worker, 'keys.deactivate', '', { did: (await call(worker, 'node.status')).did })
  expect([...unseen]).toEqual(['POST /v1/stop'])
})
