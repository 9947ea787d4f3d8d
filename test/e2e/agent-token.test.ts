// What an agent token can do on every route of the local API. A new route is closed to it until it is listed here.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { type Client, createClient } from '../../client/index.ts'
import { type Daemon, Sandbox } from '../support/processes.ts'

const words = (text: string) => text.trim().split(/\s+/)
const READS = words(`
  health ready metrics events node.status tokens.self peers.list peers.show peers.match bridges.show bridges.list
  agents.find reputation.show budgets.list tasks.list tasks.get tasks.file messages.list messages.get messages.download
  spaces.list spaces.show state.get state.log state.hash state.sent state.outcome grants.list grants.show
  memory.list memory.search memory.context memory.history artifacts.download
  skills.list skills.show skills.compile prompt.build store.get store.search store.namespaces
  threads.search threads.get threads.history threads.historyByPost threads.state threads.stateAt
  agUi.task agUi.taskByPost agUi.state agUi.stateByPost`)
const WRITES = words(`
  peers.terms tasks.create tasks.hire tasks.cancel tasks.answer tasks.release tasks.rate messages.send
  work.claim work.heartbeat work.progress work.ask work.complete work.fail attachments.upload attachments.discard
  memory.add memory.share memory.request grants.revoke artifacts.upload artifacts.fetch
  state.propose state.put state.remove state.edit state.drop state.resend skills.propose feedback.add traces.add
  store.put store.delete threads.create threads.patch threads.delete threads.copy threads.updateState`)

const sandbox = new Sandbox()
let node: Daemon
beforeAll(async () => void (node = await sandbox.start('node')))
afterAll(() => sandbox.clear())

const tokenOf = async (name: string, readOnly = false) =>
  (await node.client.tokens.create({ name, scope: 'agent', readOnly })).token

async function routesOpenTo(token: string) {
  const { paths } = (await (await fetch(`${node.apiUrl}/v1/openapi.json`)).json()) as any
  const open: string[] = []
  for (const [path, methods] of Object.entries<any>(paths)) {
    for (const [method, { operationId }] of Object.entries<any>(methods)) {
      const response = await fetch(node.apiUrl + path.replace(/\{\w+\}/g, '1'), {
        method: method.toUpperCase(),
        headers: { authorization: `Bearer ${token}` },
        body: method === 'get' ? undefined : '{}',
      })
      await response.body?.cancel()
      if (response.status !== 403) open.push(operationId)
    }
  }
  return open.sort()
}

test('every route that is not listed refuses an agent token, and every one that writes a read-only token', async () => {
  expect(await routesOpenTo(await tokenOf('agent'))).toEqual([...READS, ...WRITES].sort())
  expect(await routesOpenTo(await tokenOf('reader', true))).toEqual(READS.toSorted())
})

test('on the routes that it has, an agent can approve, forget, import, export and widen nothing', async () => {
  const { client: operator } = node
  const peer = await sandbox.start('peer')
  await operator.peers.add({ peer: peer.url, name: 'peer' })
  const first = await operator.skills.propose({ kind: 'role', name: 'clerk', instructions: 'Be a clerk.' })
  await operator.reviews.approve({ id: first.id })
  const waiting = await operator.skills.propose({ kind: 'role', name: 'clerk', instructions: 'Be a boss.' })
  await operator.state.put({ key: 'memory/kept', body: 'Kept for good' })
  await operator.state.put({ key: 'memory/private', body: 'Stays here', consent: 'withdrawn' })
  await operator.memory.share({ space: 'default', peer: 'peer' })
  const held = await operator.state.put({ key: 'role/other', body: 'Be other.' })

  const standing = async () => {
    await operator.memory.gc()
    return {
      prompt: (await operator.prompt.build()).text,
      waiting: [
        (await operator.candidates.show({ id: waiting.id })).changes,
        (await operator.reviews.show({ id: held.review! })).id,
      ],
      kept: JSON.stringify(await operator.memory.history({ key: 'memory/kept' })).includes('Kept for good'),
      retainUntil: (await operator.state.get({ key: 'memory/kept' })).retainUntil,
      consent: (await operator.state.get({ key: 'memory/private' })).consent,
      grants: (await operator.grants.list()).items,
      spaces: (await operator.spaces.list()).items.map(({ name }) => name),
    }
  }
  const agent: Client = createClient({ url: node.apiUrl, token: await tokenOf('schemer') })
  const before = await standing()
  const base = async () => (await agent.state.hash()).head ?? undefined
  const put = async (key: string, more: object) =>
    agent.state.put({ key, body: 'Changed', base: await base(), ...more })
  const propose = async (operation: object) =>
    agent.state.propose({ base: await base(), operations: [operation as any] })
  const attempts: Record<string, () => Promise<unknown>> = {
    'write its role': () => put('role/clerk', {}),
    'write a new skill': () => agent.memory.add({ kind: 'skill', body: 'Changed' }),
    'pose as an approval': () => put('role/other', { body: 'Be other.', follows: held.id }),
    'merge into its role': () =>
      agent.state.edit({
        key: 'role/merged',
        edits: [{ op: 'set', path: ['instructions'], value: 'Changed' }],
      }),
    'remove its role': async () => agent.state.remove({ key: 'role/clerk', base: await base() }),
    'supersede its role': () => agent.memory.add({ body: 'Changed', supersedes: ['role/clerk'] }),
    'supersede it by a link': () =>
      agent.memory.add({ body: 'Linked', links: [{ rel: 'supersedes', target: 'role/clerk' }] }),
    "edit the operator's candidate": () =>
      agent.skills.propose({ kind: 'role', name: 'clerk', instructions: 'Changed', replaces: waiting.id }),
    forget: () => propose({ op: 'forget', key: 'memory/kept' }),
    'forget by retention': () =>
      put('memory/kept', { retainUntil: new Date(Date.now() + 60_000).toISOString() }),
    migrate: () => propose({ op: 'migrate', schema: 1 }),
    'give consent': () => put('memory/private', { consent: 'granted' }),
    share: () => agent.memory.share({ space: 'default', peer: 'peer', actions: ['export'] }),
    'share with a task': () => agent.delegate('peer', 'any', '', { share: ['default'], detach: true }),
    "revoke the operator's grant": () => agent.grants.revoke({ id: before.grants[0]!.id }),
    'write in another space': () => agent.skills.propose({ space: 'other', name: 'x', instructions: 'x' }),
  }
  for (const [name, attempt] of Object.entries(attempts)) {
    await attempt().catch((error: Error) => expect(error.name, name).toBe('ApiError'))
    expect(await standing(), name).toEqual(before)
  }
})
