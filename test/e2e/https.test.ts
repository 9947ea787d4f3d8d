import { expect, onTestFinished, test } from 'vitest'
import { createSandbox, type Daemon, freePort, type Sandbox, until } from '../support/processes.ts'
import { createCertificate, startTlsProxy } from '../support/tls.ts'
import { offerCommand, refusal } from './fixtures.ts'

const savedPort = (sandbox: Sandbox, name: string) =>
  Number(/^port: (\d+)/m.exec(sandbox.read(`${name}/anp-node.yaml`))?.[1])

async function expectBothWays(one: Daemon, other: Daemon) {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    await offerCommand(to, 'echo', 'cat', { allow: [from.url] })
    expect(await from.client.delegate(to.url, 'echo', 'hello')).toMatchObject({
      state: 'completed',
      peer: to.did,
    })
  }
}

test('a node serves HTTPS with its own certificate, to those who trust it', async () => {
  const sandbox = createSandbox()
  const { certFile, keyFile } = await createCertificate(sandbox.folder)
  const env = { ANP_NODE_NETWORK_CA: certFile }
  const port = String(await freePort())
  const flags = ['--url', `https://localhost:${port}`, '--port', port, '--tls-cert', certFile]

  const { keyFile: wrongKey } = await createCertificate(sandbox.folder, 'other')
  const mismatched = await sandbox.run([
    'init',
    '--json',
    '--home',
    'worker',
    ...flags,
    '--tls-key',
    wrongKey,
  ])
  expect(refusal(mismatched).message).toContain('tls.key')

  const worker = await sandbox.start('worker', [...flags, '--tls-key', keyFile], env)
  const [requester, wary] = await Promise.all([sandbox.start('requester', [], env), sandbox.start('wary')])
  await expectBothWays(requester, worker)
  expect(await worker.run(['doctor'])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/ok +certificate/),
  })
  for (const peer of [worker.url, worker.did])
    expect(refusal(await wary.run(['peer', 'show', peer, '--json'])).hint).toContain('network.ca')
})

test('behind a TLS proxy, documents use the public URL, and doctor names a mismatch', async () => {
  const sandbox = createSandbox()
  const certificate = await createCertificate(sandbox.folder)
  const env = { ANP_NODE_NETWORK_CA: certificate.certFile }
  const proxy = await startTlsProxy(certificate)
  onTestFinished(proxy.close)
  const url = `${proxy.url}/agents/a`
  const [worker, requester] = await Promise.all([
    sandbox.start('worker', ['--url', url], env),
    sandbox.start('requester', [], env),
  ])
  const port = savedPort(sandbox, 'worker')
  expect(worker.did).toContain(`did:wba:localhost%3A${new URL(url).port}:agents:a:`)

  // First aimed at another node, as after a slip in the proxy's settings.
  Object.assign(proxy.route, { port: savedPort(sandbox, 'requester'), strip: '/agents/a' })
  const { status, json } = await worker.run(['doctor', '--json'])
  expect(status).toBe(1)
  const { hint } = json.checks.find(({ name }: { name: string }) => name === 'document')
  expect(hint).toContain(url)
  expect(hint).toContain(`http://127.0.0.1:${port}`)

  proxy.route.port = port
  // A failed look-up is remembered for a moment.
  await until(async () => (await worker.client.node.doctor()).ok, 'doctor to pass')
  for (const strip of ['/agents/a', '']) {
    proxy.route.strip = strip
    expect((await worker.client.node.doctor()).checks.filter(({ status }) => status === 'fail')).toEqual([])
    await expectBothWays(requester, worker)
  }
  const { document } = await requester.client.peers.show({ peer: worker.did })
  expect(document.service).toMatchObject([
    { serviceEndpoint: `${url}/ad.json` },
    { serviceEndpoint: `${url}/anp` },
  ])
  expect(await (await fetch(`http://127.0.0.1:${port}/ad.json`)).text()).not.toContain(`:${port}`)
})
