import { randomBytes } from 'node:crypto'
// No way in or out is a way round a rule, a limit, the egress guard or the audit log.
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createClient } from '../../client/index.ts'
import type { SettingsInput } from '../../config/settings.ts'
import { type Signer, seedSigner } from '../../did/signer.ts'
import { systemClock } from '../../node/core/world.ts'
import { createNode } from '../../node/index.ts'
import type { OfferOptions } from '../../node/tasks/index.ts'
import { frame } from '../../protocol/envelope.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import { createTestNetwork } from '../support/network.ts'
import { freePort, listenOnLoopback, until } from '../support/processes.ts'
import {
  bearer,
  callPlain,
  type Door,
  doorOf,
  fresh,
  knock,
  legacy,
  realDoorOf,
  rpc,
  saying,
} from './bridge-support.ts'
import { keyCaller } from './support.ts'

const OPEN = { a2a: true, legacyHeader: true, wait: '1s' }

interface Visitor {
  signer: Signer
  token?: string
  /** An address that the caller would have the node post to. */
  push?: string
}

interface Entry {
  entry: string
  knows: 'did' | 'token' | 'nothing'
  call: (door: Door, visitor: Visitor, offer: string, text: string) => ReturnType<typeof knock>
}

function a2a(entry: string, knows: Entry['knows'], method: string, hasOwnUrl = false): Entry {
  const call: Entry['call'] = (door, { token, push }, skill, text) => {
    const message = saying(text, hasOwnUrl ? {} : { metadata: { skill } })
    const configuration = { returnImmediately: true, taskPushNotificationConfig: push && { url: push } }
    return knock(
      door,
      hasOwnUrl ? `/a2a/${skill}` : '/a2a',
      rpc(method, { message, configuration }),
      bearer(knows === 'token' ? token : undefined),
    )
  }
  return { entry, knows, call }
}

const WAYS_IN: Entry[] = [
  {
    entry: 'an envelope',
    knows: 'did',
    async call(door, { signer }, capability, input) {
      const target = { kind: 'agent', did: door.did }
      const meta = {
        profile: 'anpnode.task.v1',
        security_profile: 'transport-protected',
        sender_did: signer.keyId.replace(/#.*/, ''),
        target,
        operation_id: fresh(),
      }
      const envelope = { method: 'anpnode.task.submit', meta, body: { task_id: fresh(), capability, input } }
      const created = Math.floor(door.now() / 1000)
      const auth = await signOrigin(envelope, signer, { created, expires: created + 300, nonce: fresh() })
      return knock(door, '/anp', JSON.stringify(frame({ ...envelope, auth }, '1')))
    },
  },
  {
    entry: 'plain ANP',
    knows: 'did',
    call: (door, { signer }, name, input) => callPlain(door, signer, name, { input }),
  },
  {
    entry: 'plain ANP under the legacy header',
    knows: 'did',
    call: async (door, { signer }, name, input) =>
      knock(door, '/rpc', rpc(name, { input }), await legacy(door, signer)),
  },
  a2a('A2A 1.0', 'token', 'SendMessage'),
  a2a('A2A 1.0, streaming', 'token', 'SendStreamingMessage'),
  a2a("A2A 1.0, at an offer's own URL", 'token', 'SendMessage', true),
  a2a('A2A 0.3', 'token', 'message/send'),
  a2a('A2A 0.3, streaming', 'token', 'message/stream'),
  a2a('A2A without a token', 'nothing', 'SendMessage'),
]

/** A node that takes itself for a public one, on the real egress guard, and a private server that it must not reach. */
async function guarded(limits: SettingsInput['limits'] = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'anp-guard-'))
  vi.stubEnv('XDG_CONFIG_HOME', folder)
  const touched = vi.fn()
  const canary = await listenOnLoopback(
    createServer((_request, response) => response.end('{}')).on('connection', touched),
  )
  const settings = {
    url: 'https://node.test',
    port: await freePort(),
    api: { port: 0 },
    bridges: OPEN,
    limits,
  }
  // Rates do not refill, however slow the machine.
  const clock = { ...systemClock, monotonic: () => 0 }
  const node = await createNode({ home: join(folder, 'home'), env: {}, settings, clock, log: () => {} })
  onTestFinished(async () => {
    await Promise.all([node.close(), canary.close()])
    vi.unstubAllEnvs()
    rmSync(folder, { recursive: true })
  })
  return { node, touched, port: settings.port, inside: `localhost:${canary.port}` }
}

describe.each(WAYS_IN)('by $entry', ({ knows, call: send }) => {
  async function meet(limits: SettingsInput['limits'] = {}) {
    const net = createTestNetwork({ seed: 8 })
    const worker = await net.join('worker', { bridges: OPEN, limits })
    const { did, signer } = keyCaller(net)
    const { token } = await worker.api.tokens.create({ name: 'partner', scope: 'a2a' })
    const name = { did, token: 'token:partner', nothing: 'anonymous' }[knows]
    const rule = knows === 'nothing' ? 'anyone' : name
    const handler = vi.fn((input) => input)
    const offer = (options?: OfferOptions) => worker.offer('echo', handler, { allow: [rule], ...options })
    const call = (text = 'hi') => send(doorOf(net, worker), { signer, token }, 'echo', text)
    const audited = async () =>
      (await worker.api.audit.list({})).items.filter(({ peer }: any) => peer === name)
    await offer()
    return {
      net,
      worker,
      name,
      rule,
      handler,
      offer,
      call,
      audited,
      [Symbol.asyncDispose]: () => net[Symbol.asyncDispose](),
    }
  }

  test('an admitted caller is served, and audited', async () => {
    await using m = await meet()
    expect((await m.call()).code).toBeUndefined()
    await m.net.settle()
    expect(m.handler.mock.calls).toMatchObject([['hi', { caller: m.name }]])
    expect(await m.audited()).toMatchObject([{ type: 'task.finished' }, { type: 'task.accepted' }])
  })

  test('each rule refuses, and is audited', async () => {
    await using m = await meet()
    const { did: issuer } = m.worker
    const rules: [string, OfferOptions][] = [
      ['forbidden', { allow: [issuer] }],
      ['forbidden', { allow: ['domain:worker.test'] }],
      ['not_found', { allow: [issuer], unlisted: true }],
      ['credential_required', { allow: [`credential:Partner@${issuer}`] }],
      ['terms_required', { price: '1 USD' }],
      ['invalid_input', { inputSchema: { type: 'string', minLength: 3 } }],
    ]
    const codes = []
    for (const [, options] of rules)
      codes.push(await m.offer(options).then(async () => (await m.call()).code))
    await m.offer({ allow: ['anyone'] })
    await m.worker.api.blocks.add({ who: m.rule })
    // A stranger's refusals are audited only so often.
    await m.net.clock.advance(5000)
    codes.push((await m.call()).code)
    expect(codes).toEqual([...rules.map(([code]) => code), 'forbidden'])
    expect((await m.audited())[0]).toMatchObject({ type: 'request.refused', code: 'forbidden' })
    expect([m.handler.mock.calls, m.worker.keys('task/')]).toEqual([[], []])
  })

  test.each(
    knows === 'nothing'
      ? ['strangerRate']
      : knows === 'token'
        ? ['peerRate', 'rate']
        : ['peerRate', 'rate', 'strangerRate'],
  )('limits.%s holds', async (limit) => {
    await using m = await meet({ [limit]: 1 })
    if (limit === 'strangerRate') await m.offer({ allow: ['anyone'] })
    const answers = [await m.call(), await m.call(), await m.call()]
    expect(answers.map(({ code }) => code)).toEqual([undefined, undefined, 'rate_limited'])
    expect([answers[2]?.status, answers[2]?.headers.get('retry-after')]).toEqual([429, '1'])
    expect(m.worker.keys('task/')).toHaveLength(2)
  })

  test('the limits on size and storage hold', async () => {
    await using m = await meet({ envelope: '64KiB', peerStored: '4KiB', strangerStored: '4KiB' })
    expect(await m.call('x'.repeat(65_536))).toMatchObject({ status: 413, code: 'too_large' })
    expect([(await m.call()).code, (await m.call()).code]).toEqual([undefined, 'rate_limited'])
  })

  test('an address that sends what it cannot prove is slowed, and no other', async () => {
    const { node, port } = await guarded({ strangerRate: 2 })
    const { token } = await node.api.tokens.create({ name: 'partner', scope: 'a2a' })
    const { did, signer } = keyCaller({ random: randomBytes } as never)
    await node.offer('echo', (input) => input, { allow: [did, 'token:partner', 'anyone'] })
    const from = (address: string, isGarbled = false): Door => ({
      ...realDoorOf(node),
      async fetch(request) {
        const headers = { ...Object.fromEntries(request.headers), 'x-forwarded-for': address }
        const body = isGarbled ? '{' : await request.text()
        const response = await fetch(`http://127.0.0.1:${port}${new URL(request.url).pathname}`, {
          method: 'POST',
          headers,
          body,
        })
        return { status: response.status, headers: response.headers, text: await response.text() }
      },
    })
    const codeFrom = async (door: Door) => (await send(door, { signer, token }, 'echo', 'hi')).code
    for (let count = 0; count < 4; count++) expect(await codeFrom(from('a', true))).toBe('invalid_json')
    expect([await codeFrom(from('a')), await codeFrom(from('b'))]).toEqual(['rate_limited', undefined])
  })

  test('an address that the caller names is held to the egress guard', async () => {
    const { node, touched, inside } = await guarded()
    const { token } = await node.api.tokens.create({ name: 'partner', scope: 'a2a' })
    await node.offer('echo', (input) => input, { allow: ['anyone'] })
    // That the operator once typed a host opens it to no caller's notifications.
    if (knows !== 'did')
      await node.api.tokens.create({ name: 'own', scope: 'agent', peers: [`domain:${inside}`] })
    const signer = seedSigner(new Uint8Array(32), `did:web:${inside.replace(':', '%3A')}#key`)
    const { code } = await send(
      realDoorOf(node),
      { signer, token, push: `http://${inside}/hook` },
      'echo',
      'hi',
    )
    if (knows === 'did') expect(code).toBe('did_unresolvable')
    else {
      const abandoned = async () =>
        touched.mock.calls.length > 0 ||
        (await node.api.audit.list({})).items.find(({ type }) => type === 'push.abandoned')
      expect(await until(abandoned)).toMatchObject({ code: 'forbidden', to: `http://${inside}` })
    }
    expect(touched).not.toHaveBeenCalled()
  })
})

const card = (url: string) => ({
  name: 'x',
  skills: [{ id: 'echo' }],
  supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
})
const methods = (url: string) => ({
  openrpc: '1.3.2',
  servers: [{ url }],
  methods: [{ name: 'echo', description: 'x', params: [], result: {} }],
})
const described = (more: object) => ({ name: 'x', interfaces: [{ protocol: 'openrpc', ...more }] })

const WAYS_OUT = [
  { entry: 'an agent card', path: '/.well-known/agent-card.json', naming: card },
  {
    entry: "an ad.json's server",
    path: '/ad.json',
    naming: (url: string) => described({ content: methods(url) }),
  },
  { entry: "an ad.json's interface", path: '/ad.json', naming: (url: string) => described({ url }) },
]

describe.each(WAYS_OUT)('to $entry', ({ path, naming }) => {
  async function publish(document: (own: string) => object) {
    const requests = vi.fn()
    const server = createServer((request, response) => {
      requests(request.method)
      const isCall = request.method === 'POST'
      response.end(
        JSON.stringify(
          isCall ? { result: { parts: [] } } : request.url === path ? document(own) : methods(own),
        ),
      )
    })
    const { port, close } = await listenOnLoopback(server)
    const own = `http://localhost:${port}/rpc`
    onTestFinished(close)
    return { requests, host: `localhost:${port}`, url: `http://localhost:${port}${path}` }
  }

  test('an address that it names is held to the egress guard', async () => {
    const { node, touched, inside } = await guarded()
    const { url } = await publish(() => naming(`http://${inside}/rpc`))
    // That the operator once typed a host opens it to no other's description.
    await node.api.tokens.create({ name: 'own', scope: 'agent', peers: [`domain:${inside}`] })
    const { error } = await node.delegate(url, 'echo', {}).catch((refusal) => ({ error: refusal }))
    expect(error).toMatchObject({ code: 'forbidden' })
    await node.api.bridges.show({ peer: url }).catch(() => {})
    await node.api.conformance.run({ peer: url })
    expect(touched).not.toHaveBeenCalled()
  })

  test("a token's reach, the block list and --require hold, and a task is audited", async () => {
    const { node } = await guarded()
    const { url, host, requests } = await publish(naming)
    const as = async (name: string, peers: string[]) =>
      createClient({
        url: node.apiUrl as string,
        token: (await node.api.tokens.create({ name, scope: 'agent', peers })).token,
      })
    const codeOf = (call: Promise<any>) =>
      call.then(
        ({ error, state }) => error?.code ?? state,
        ({ code }) => code,
      )

    // An agent that may reach anyone may still not choose a private address.
    expect(await codeOf((await as('free', ['anyone'])).delegate(url, 'echo', {}, { bridge: true }))).toBe(
      'forbidden',
    )
    const narrow = await as('narrow', ['domain:other.test'])
    expect([
      await codeOf(narrow.delegate(url, 'echo', {})),
      await codeOf(narrow.bridges.show({ peer: url })),
    ]).toEqual(['forbidden', 'forbidden'])
    expect(requests).not.toHaveBeenCalled()

    // It cannot prove a DID on its host, or a credential.
    const did = `did:web:${host.replace(':', '%3A')}`
    for (const [at, rule] of [did, `credential:Partner@${node.did}`].entries()) {
      expect(await codeOf((await as(`token${at}`, [rule])).delegate(url, 'echo', {}))).toBe('forbidden')
      expect(await codeOf(node.delegate(url, 'echo', {}, { require: [rule] }))).toBe('unsupported')
    }
    expect(await codeOf(node.delegate(url, 'echo', {}, { require: ['domain:other.test'] }))).toBe('forbidden')
    expect(await codeOf(node.delegate(url, 'echo', {}, { maxPrice: '1 USD' }))).toBe('unsupported')
    await node.api.memory.add({ body: 'x' })
    expect(await codeOf(node.delegate(url, 'echo', {}, { share: ['default'] }))).toBe('unsupported')
    await node.api.blocks.add({ who: `domain:${host}` })
    expect([
      await codeOf(node.delegate(url, 'echo', {})),
      await codeOf(node.api.conformance.run({ peer: url })),
    ]).toEqual(['forbidden', 'forbidden'])
    expect(requests).not.toHaveBeenCalledWith('POST')

    await node.api.blocks.remove({ who: `domain:${host}` })
    expect(
      await codeOf(
        (await as('near', [`domain:${host}`])).delegate(url, 'echo', {}, { require: [`domain:${host}`] }),
      ),
    ).toBe('completed')
    expect((await node.api.audit.list({})).items.filter(({ peer }: any) => peer === url)).toMatchObject([
      { type: 'task.finished', bridge: expect.any(String) },
      { type: 'task.delegated', by: 'near' },
    ])
  })
})

test('a token for A2A opens nothing of the local API', async () => {
  const { node } = await guarded()
  const { token } = await node.api.tokens.create({ name: 'partner', scope: 'a2a' })
  await expect(createClient({ url: node.apiUrl as string, token }).tasks.list({})).rejects.toMatchObject({
    code: 'unauthorized',
  })
})
