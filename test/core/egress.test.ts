import { once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import { generate } from 'selfsigned'
import { describe, expect, onTestFinished, test } from 'vitest'
import { SettingsSchema } from '../../config/settings.ts'
import { createPolicy } from '../../node/core/egress/create.ts'
import type { EgressRequest } from '../../node/core/egress/egress.ts'
import { fetchJson, withLocalHttp } from '../../node/core/egress/fetch-json.ts'
import { HttpEgress, type HttpEgressOptions } from '../../node/core/egress/http.ts'
import { EgressPolicy } from '../../node/core/egress/policy.ts'
import { until } from '../support/processes.ts'

const PUBLIC_DOCUMENT = 'https://peer.example/did.json'

// The policy does no I/O, so only here do the tests name addresses other than loopback.
describe('the policy', () => {
  const reachOf = (policy: EgressPolicy, url: string, source = url) =>
    policy.reachOf(new URL(url), new URL(source))

  test.each(
    Object.entries({
      private: '10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fc00::1 fd00:ec2::254 fec0::1',
      loopback: '127.0.0.1 127.255.255.254 ::1',
      'link-local': '169.254.169.254 fe80::1 fe80::1%eth0 fe80::1%br-0.1',
      unspecified: '0.0.0.0 0.1.2.3 ::',
      mapped: '::ffff:127.0.0.1 ::ffff:7f00:1 ::ffff:10.0.0.1 ::ffff:a9fe:a9fe',
      translated:
        '::7f00:1 ::127.0.0.1 ::8.8.8.8 ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1',
      multicast: '224.0.0.1 255.255.255.255 ff02::1',
      reserved: '192.0.0.1 192.0.2.1 198.18.0.1 203.0.113.1 240.0.0.1 100::1 2001:db8::1 3fff::1 4000::1',
      unreadable: 'nonsense 1.2.3.4.5',
    }),
  )('refuses %s addresses', (_kind, addresses) => {
    const policy = new EgressPolicy([], true)
    expect(addresses.split(' ').filter((address) => policy.permits(address, 'public'))).toEqual([])
  })

  test('permits public addresses, up to the edges of the private ranges', () => {
    const addresses = [
      '8.8.8.8',
      '172.15.255.255',
      '172.32.0.0',
      '100.128.0.0',
      '2606:4700::1',
      '::ffff:8.8.8.8',
    ]
    const policy = new EgressPolicy([], false)
    expect(addresses.filter((address) => policy.permits(address, 'public'))).toEqual(addresses)
  })

  test('network.allow opens the addresses and ranges that it lists, and no more', () => {
    const policy = new EgressPolicy(['10.1.0.0/16', '192.168.0.7', 'fd00::/64', '::ffff:10.9.0.1'], false)
    const listed = ['10.1.255.255', '::ffff:10.1.0.1', '192.168.0.7', 'fd00::5', '10.9.0.1']
    const others = ['10.2.0.0', '192.168.0.8', 'fd00:0:0:1::5', '127.0.0.1', '::a01:1', '10.9.0.2']
    expect([...listed, ...others].filter((address) => policy.permits(address, 'public'))).toEqual(listed)
  })

  test('network.allow opens a name, and not the names around it', () => {
    const policy = new EgressPolicy(['Agent.Corp'], false)
    expect(reachOf(policy, 'https://agent.corp:8443/', PUBLIC_DOCUMENT)).toBe('any')
    for (const host of ['x.agent.corp', 'agent.corp.example', 'agent.corp@other.example'])
      expect(reachOf(policy, `https://${host}/`)).toBe('public')
  })

  test("a typed host is open on that port, and not on another document's word", () => {
    const policy = new EgressPolicy([], false)
    policy.trust('https://agent.corp/a')
    expect(reachOf(policy, 'https://agent.corp:443/b', 'https://agent.corp/did.json')).toBe('any')
    expect(reachOf(policy, 'https://agent.corp:8443/', 'https://agent.corp/did.json')).toBe('public')
    expect(reachOf(policy, 'https://db.corp/', 'https://agent.corp/did.json')).toBe('public')
    expect(reachOf(policy, 'https://agent.corp/', PUBLIC_DOCUMENT)).toBe('public')
  })

  test.each([
    [undefined, 'http://localhost:1/did.json', 'loopback'],
    ['http://localhost:7400', 'http://localhost:1/did.json', 'loopback'],
    [undefined, PUBLIC_DOCUMENT, 'public'],
    [undefined, 'https://localhost.example/did.json', 'public'],
    ['https://agent.example', 'http://localhost:1/did.json', 'public'],
  ])('a node at %s, sent to localhost by %s, has %s reach', (url, source, reach) => {
    expect(reachOf(createPolicy(SettingsSchema.parse({ url })), 'http://localhost:2/', source)).toBe(reach)
  })

  test('loopback reach goes no further than loopback', () => {
    const policy = new EgressPolicy([], true)
    const addresses = ['127.0.0.1', '::1', '10.0.0.1', '8.8.8.8']
    expect(addresses.filter((address) => policy.permits(address, 'loopback'))).toEqual(['127.0.0.1', '::1'])
  })
})

const certificate = await generate([{ name: 'commonName', value: 'peer.test' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [
    { name: 'subjectAltName', altNames: ['peer.test', 'localhost'].map((value) => ({ type: 2, value })) },
  ],
})

async function serve(
  scheme: 'http' | 'https',
  answer: RequestListener = (_, response) => response.end('{}'),
) {
  const server =
    scheme === 'http' ? createServer() : createTlsServer({ key: certificate.private, cert: certificate.cert })
  const seen = { connections: 0, paths: [] as unknown[] }
  server.on('connection', () => seen.connections++)
  server.on('request', ({ url }) => seen.paths.push(url)).on('request', answer)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address() as AddressInfo
  const close = () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections())
  onTestFinished(close)
  return { seen, close, at: (host = 'localhost', as = scheme) => `${as}://${host}:${port}/` }
}

const LOOPBACK = [{ address: '127.0.0.1', family: 4 }]
const BOUNDS = { maxBytes: 4096, timeoutMs: 30_000 }
const FORBIDDEN = { code: 'forbidden', mayHaveArrived: false }

/** Every name leads to the test's own server, so a broken guard shows as a connection to it. */
function createEgress(options: Partial<HttpEgressOptions> = {}) {
  const egress = new HttpEgress({
    policy: new EgressPolicy([], true),
    ca: certificate.cert,
    resolveHost: async () => LOOPBACK,
    ...options,
  })
  onTestFinished(() => egress.close())
  const send = (url: string, rest: Partial<EgressRequest> = {}) => egress.request({ url, ...BOUNDS, ...rest })
  return { egress, send }
}

describe('where HttpEgress connects', () => {
  test.each([
    'peer.test',
    'localhost.',
    'a.localhost',
    '127.0.0.1',
    '2130706433',
    '0x7f.1',
    '[::ffff:127.0.0.1]',
  ])('not to loopback under the name %s', async (host) => {
    const { at, seen } = await serve('https')
    await expect(createEgress().send(at(host))).rejects.toMatchObject(FORBIDDEN)
    expect(seen.connections).toBe(0)
  })

  test.each(['peer.test', '127.0.0.1', '127.0.0.0/8'])('to what network.allow lists as %s', async (entry) => {
    const { at } = await serve('https')
    const { send } = createEgress({ policy: new EgressPolicy([entry], false) })
    expect((await send(at('peer.test'), { source: PUBLIC_DOCUMENT })).status).toBe(200)
  })

  test('to the address that it checked, with no second look-up', async () => {
    const { at } = await serve('https')
    const asked: string[] = []
    const { send } = createEgress({
      policy: new EgressPolicy(['127.0.0.1'], false),
      resolveHost: async (name) => (asked.push(name) === 1 ? LOOPBACK : []),
    })
    expect((await send(at('peer.test'))).status).toBe(200)
    expect(asked).toEqual(['peer.test'])
  })

  test('to a typed host, whose open connection is not lent to a public document', async () => {
    const { at, seen } = await serve('https')
    const policy = new EgressPolicy([], false)
    policy.trust(at('peer.test'))
    const { send } = createEgress({ policy })
    expect((await send(at('peer.test'))).status).toBe(200)
    await expect(send(at('peer.test'), { source: PUBLIC_DOCUMENT })).rejects.toMatchObject(FORBIDDEN)
    expect(seen.paths).toHaveLength(1)
  })

  test("to localhost from a node on localhost, but never on a public document's word", async () => {
    const { at, seen } = await serve('http')
    const { send } = createEgress()
    expect((await send(at())).status).toBe(200)
    await expect(send(at(), { source: PUBLIC_DOCUMENT })).rejects.toMatchObject(FORBIDDEN)
    const publicNode = createEgress({ policy: new EgressPolicy([], false) })
    await expect(publicNode.send(at())).rejects.toMatchObject(FORBIDDEN)
    expect(seen.paths).toHaveLength(1)
  })

  test('over http to localhost alone, whatever is allowed', async () => {
    const { at, seen } = await serve('http')
    const { send } = createEgress({ policy: new EgressPolicy(['peer.test', '127.0.0.1'], true) })
    for (const url of [at('peer.test'), at('127.0.0.1'), at().replace('http', 'ftp')])
      await expect(send(url)).rejects.toMatchObject(FORBIDDEN)
    await expect(send('not a URL')).rejects.toMatchObject({ code: 'invalid_input', mayHaveArrived: false })
    expect(seen.connections).toBe(0)
  })

  test('falls back to http for a localhost server without TLS, and never for a bad certificate', async () => {
    const [plain, secure] = [await serve('http'), await serve('https')]
    const { egress } = createEgress({ policy: new EgressPolicy(['peer.test'], true), ca: undefined })
    const send = (url: string) => withLocalHttp(egress).request({ url, ...BOUNDS })
    expect((await send(plain.at('localhost', 'https'))).status).toBe(200)
    await expect(send(plain.at('peer.test', 'https'))).rejects.toThrow('does not speak TLS')
    await expect(send(secure.at())).rejects.toMatchObject({ hint: expect.stringContaining('network.ca') })
    expect(secure.seen).toEqual({ connections: 1, paths: [] })
  })

  test.each([301, 302, 307, 308])('not to where a %i points', async (status) => {
    const { at, seen } = await serve('http', (_, response) =>
      response.writeHead(status, { location: '/moved' }).end(),
    )
    await expect(fetchJson(createEgress().egress, { url: at(), ...BOUNDS }, 64)).rejects.toThrow('a redirect')
    expect(seen.paths).toEqual(['/'])
  })
})

describe('the bounds of HttpEgress', () => {
  test('takes an answer of exactly the limit, and not a byte more', async () => {
    const { at } = await serve('http', (request, response) => request.pipe(response))
    const { send } = createEgress()
    expect((await send(at(), { body: 'x'.repeat(4096) })).body).toHaveLength(4096)
    const tooLarge = { code: 'too_large', mayHaveArrived: true }
    await expect(send(at(), { body: 'x'.repeat(4097) })).rejects.toMatchObject(tooLarge)
  })

  test.each([
    ['too_large', 1024, 30_000],
    ['unreachable', 1, 1000],
  ])('hangs up on an answer that never ends, as %s', async (code, bytes, timeoutMs) => {
    let open = 0
    const { at } = await serve('http', (_, response) => {
      open++
      const timer = setInterval(() => response.write('x'.repeat(bytes)), 10)
      response.on('close', () => {
        clearInterval(timer)
        open--
      })
    })
    await expect(createEgress().send(at(), { timeoutMs })).rejects.toMatchObject({ code })
    await until(() => open === 0, 'the connection to close')
  })

  test('does not quote a document that is not JSON', async () => {
    const { at } = await serve('http', (_, response) => response.end('secret'))
    const fetching = fetchJson(createEgress().egress, { url: at(), ...BOUNDS }, 64)
    await expect(fetching).rejects.toThrow(/cannot be read: it is not JSON$/)
  })
})

describe('mayHaveArrived', () => {
  const POST = { body: '{}' }
  const unreachable = (mayHaveArrived: boolean) => ({ code: 'unreachable', mayHaveArrived })

  test('is false where nothing listens, or the name is unknown', async () => {
    const { at, close } = await serve('https')
    await close()
    const { send } = createEgress({
      resolveHost: () => Promise.reject(Object.assign(new Error('unknown'), { code: 'ENOTFOUND' })),
    })
    await expect(send(at(), POST)).rejects.toMatchObject(unreachable(false))
    await expect(send(at('peer.test'), POST)).rejects.toMatchObject(unreachable(false))
  })

  test("is false where the certificate is another host's", async () => {
    const { at, seen } = await serve('https')
    const { send } = createEgress({ policy: new EgressPolicy(['other.test'], false) })
    await expect(send(at('other.test'), POST)).rejects.toMatchObject(unreachable(false))
    expect(seen).toEqual({ connections: 1, paths: [] })
  })

  test('is false where time runs out before the connection, and nothing is sent afterwards', async () => {
    const { at, seen } = await serve('https')
    let release = () => {}
    const held = new Promise<void>((resolve) => (release = resolve))
    const { send } = createEgress({
      policy: new EgressPolicy(['peer.test'], false),
      resolveHost: () => held.then(() => LOOPBACK),
    })
    await expect(send(`${at('peer.test')}late`, { ...POST, timeoutMs: 50 })).rejects.toMatchObject(
      unreachable(false),
    )
    release()
    await until(() => seen.connections > 0, 'the late connection')
    for (const path of ['a', 'b']) await send(at('peer.test') + path)
    expect(seen.paths).toEqual(['/a', '/b'])
  })

  test.each<[string, RequestListener]>([
    ['hangs up', (request) => request.socket.destroy()],
    ['stops halfway', (_, response) => response.write('{', () => response.destroy())],
    ['stays silent', () => {}],
  ])('is true where the peer %s, and the request is not repeated', async (_, answer) => {
    const { at, seen } = await serve('http', answer)
    await expect(createEgress().send(at(), { ...POST, timeoutMs: 2000 })).rejects.toMatchObject(
      unreachable(true),
    )
    expect(seen.paths).toHaveLength(1)
  })

  test('is true for a request that closing cuts off, and false for one after it', async () => {
    const { at, seen } = await serve('http', () => {})
    const { egress, send } = createEgress()
    const cutOff = send(at(), POST).catch((error: unknown) => error)
    await until(() => seen.paths.length > 0, 'the request')
    await egress.close()
    expect(await cutOff).toMatchObject(unreachable(true))
    await expect(send(at(), POST)).rejects.toMatchObject({ code: 'unavailable', mayHaveArrived: false })
  })
})
