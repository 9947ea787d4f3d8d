// What can be shown of docker/ without an engine, a cluster or a running systemd. Each absolute path of theirs is
// moved under a folder of the test's own, and each port to a free one on loopback.
import { spawn } from 'node:child_process'
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { validate } from 'dockerfile-utils'
import { expect, type TestContext, test } from 'vitest'
import { parse, parseAllDocuments } from 'yaml'
import { createClient } from '../../../client/index.ts'
import { IS_ROOT, offerCommand } from '../../e2e/fixtures.ts'
import { createSandbox, finished, freePort, MAIN, ROOT, until } from '../../support/processes.ts'
import { createCertificate } from '../../support/tls.ts'
import { emptyStore, requireThat } from '../support.ts'
import { folderFor, programOf, startNginx } from './servers.ts'

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')
const blocksOf = (page: string, language: string) =>
  [...read(page).matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs'))].map(
    ([, block]) => block as string,
  )

async function sh(script: string, options: Parameters<typeof spawn>[2]) {
  const { status, stdout, stderr } = await finished(spawn('/bin/sh', ['-ec', script], options))
  expect(status, `${script}\n${stdout}${stderr}`).toBe(0)
  return stdout
}

/** Gives a function that puts a free port in place of each usual one that these texts name. */
async function movePorts(...texts: string[]) {
  const ports = new Map<string, string>()
  for (const port of texts.join(' ').match(/\b74\d\d\b/g) ?? []) ports.set(port, String(await freePort()))
  return (text: string) =>
    text.replace(/\b74\d\d\b/g, (port) => ports.get(port) ?? port).replaceAll('0.0.0.0', '127.0.0.1')
}

/** Follows the Dockerfile. Only what it asks of apt is left out. */
async function buildImage(context: TestContext) {
  requireThat(context, IS_ROOT, 'root, to run as another user')
  const tini = programOf(context, 'tini')
  const folder = folderFor(context)
  const [source, build, root] = ['source', 'build', 'image'].map((name) => join(folder, name)) as [
    string,
    string,
    string,
  ]
  for (const [, name = ''] of read('docker/Dockerfile.dockerignore').matchAll(/^!(.*)/gm))
    cpSync(join(ROOT, name), join(source, name), { recursive: true })
  const image = {
    env: {} as Record<string, string>,
    entrypoint: [] as string[],
    cmd: [] as string[],
    health: [] as string[],
    uid: 0,
  }
  let [stage, cwd] = ['', '']
  const moved = (text: string, to = stage) =>
    text.replace(/(?<=^|[\s"=])\/(opt|usr\/local|data|etc\/anp-node)\b/g, `${to}/$1`)
  for (const [, verb, rest = ''] of read('docker/Dockerfile')
    .replaceAll('\\\n', '')
    .matchAll(/^([A-Z]+) (.*)/gm)) {
    const words = rest.split(' ')
    if (verb === 'FROM')
      mkdirSync(join((stage = rest.endsWith('build') ? build : root), 'usr/local/bin'), { recursive: true })
    if (verb === 'WORKDIR') mkdirSync((cwd = moved(rest)), { recursive: true })
    if (verb === 'RUN' && !rest.startsWith('apt-get'))
      await sh(moved(rest), {
        cwd,
        env: { ...process.env, npm_config_local_prefix: undefined, npm_config_prefer_offline: 'true' },
      })
    if (verb === 'COPY') {
      const from =
        words[0] === '--from=build' ? [build + words[1]] : words.slice(0, -1).map((one) => `${source}/${one}`)
      await sh(`cp -al ${from.join(' ')} ${words.at(-1)}`, { cwd })
    }
    if (verb === 'ENV') Object.assign(image.env, Object.fromEntries(words.map((one) => one.split('='))))
    if (verb === 'USER') image.uid = Number.parseInt(rest)
    if (verb === 'ENTRYPOINT') image.entrypoint = JSON.parse(rest)
    if (verb === 'CMD') image.cmd = JSON.parse(rest)
    if (verb === 'HEALTHCHECK') image.health = JSON.parse(rest.slice(rest.indexOf('[')))
  }
  expect(image.uid).toBeGreaterThan(0)
  expect(statSync(join(root, 'data')).uid).toBe(image.uid)
  expect(existsSync(join(root, 'opt/anp-node/node_modules/vitest'))).toBe(false)
  cpSync(process.execPath, join(root, 'usr/local/bin/node'))

  return function createContainer(name: string, given: Record<string, string>, settings?: string) {
    const own = join(folder, name)
    mkdirSync(join(own, 'data'), { recursive: true })
    chownSync(join(own, 'data'), image.uid, image.uid)
    mkdirSync(join(own, 'etc/anp-node'), { recursive: true })
    if (settings !== undefined) writeFileSync(join(own, 'etc/anp-node/anp-node.yaml'), settings)
    const script = join(own, 'entrypoint.sh')
    const shipped = moved(image.entrypoint.at(-1) as string, root)
    writeFileSync(script, moved(readFileSync(shipped, 'utf8'), own), { mode: statSync(shipped).mode })
    const base = {
      ANP_NODE_HOME: moved(image.env.ANP_NODE_HOME as string, own),
      PATH: `${root}/usr/local/bin:/usr/bin:/bin`,
    }
    const env = { ...image.env, ...base, ANP_NODE_HOST: '127.0.0.1', ANP_NODE_FIND_TIMEOUT: '60s', ...given }
    const options = { uid: image.uid, gid: image.uid, cwd: base.ANP_NODE_HOME, env }
    return {
      settings: join(own, 'etc/anp-node/anp-node.yaml'),
      exec: (line: string) => sh(line, options),
      isHealthy: async () => (await finished(spawn('/usr/bin/env', image.health, options))).status === 0,
      run(args = image.cmd) {
        const child = spawn(tini, ['-s', ...image.entrypoint.slice(1, -1), script, ...args], options)
        const ended = finished(child)
        const stop = () => (child.kill(), ended)
        context.onTestFinished(() => stop().then(() => {}))
        return { ended, stop }
      },
    }
  }
}

test("the image's commands build a node, on which the compose file and the manifest run as documented", async (context) => {
  const compose = programOf(context, 'docker-compose')
  const store = emptyStore(context)
  expect(validate(read('docker/Dockerfile'))).toEqual([])
  const createContainer = await buildImage(context)
  expect(await createContainer('bare', {}).run().ended).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('ANP_NODE_PASSPHRASE'),
  })

  const config = (env: object) =>
    finished(
      spawn(compose, ['config', '--format', 'json'], {
        cwd: join(ROOT, 'docker'),
        env: { PATH: process.env.PATH, ...env },
      }),
    )
  expect((await config({})).stderr).toContain('set ANP_NODE_PASSPHRASE')
  const { stdout } = await config({ ANP_NODE_PASSPHRASE: 'for compose' })
  const manifest = read('docker/kubernetes.yaml')
  const moved = await movePorts(stdout, manifest)
  const containers = new Map<string, ReturnType<typeof createContainer>>()
  for (const [name, { environment, command, volumes }] of Object.entries<any>(
    JSON.parse(moved(stdout)).services,
  )) {
    const mounted = volumes.find(({ target }: any) => target === '/etc/anp-node')?.source
    const container = createContainer(
      name,
      environment,
      mounted && readFileSync(join(mounted, 'anp-node.yaml'), 'utf8'),
    )
    containers.set(name, container)
    container.run(command)
  }
  expect([...containers.keys()].sort()).toEqual(['directory', 'hub', 'requester', 'worker'])
  for (const { isHealthy } of containers.values()) await until(isHealthy, 'a healthy container')
  const worker = containers.get('worker')
  await until(
    async () => JSON.parse((await worker?.exec('anp-node status --json')) ?? '').troubles.length === 0,
    'the hub',
  )
  let said = ''
  for (const [, name = '', line = ''] of read('docs/guides/operating.md').matchAll(
    /^docker compose exec (\w+) (.*)/gm,
  ))
    said = (await containers.get(name)?.exec(moved(line))) as string
  expect(said.trim()).toBe('HELLO')

  const [configMap, deployment, service] = parseAllDocuments(manifest).map((one) => one.toJS())
  const [{ ConfigMap, Service }, { Deployment }] = await Promise.all([
    import('kubernetes-models/v1'),
    import('kubernetes-models/apps/v1'),
  ])
  for (const model of [new ConfigMap(configMap), new Deployment(deployment), new Service(service)])
    model.validate()
  const [sidecar] = deployment.spec.template.spec.initContainers
  const secret: Record<string, string> = { passphrase: 'for the pods', 'store-url': store }
  const env = Object.fromEntries(
    sidecar.env.map(({ name, valueFrom }: any) => [name, secret[valueFrom.secretKeyRef.key]]),
  )
  const settings = (await movePorts(manifest))(configMap.data['anp-node.yaml'])
  expect(sidecar.ports).toContainEqual({
    name: 'metrics',
    containerPort: parse(configMap.data['anp-node.yaml']).metrics.port,
  })
  const apiPort = String(await freePort())
  const pod = createContainer('pod', { ...env, ANP_NODE_PORT: '0', ANP_NODE_API_PORT: apiPort }, settings)
  const { stop } = pod.run(sidecar.args)
  for (const { httpGet } of [sidecar.startupProbe, sidecar.readinessProbe, sidecar.livenessProbe]) {
    const url = `http://127.0.0.1:${parse(settings).metrics.port}${httpGet.path}`
    await until(
      () =>
        fetch(url).then(
          ({ ok }) => ok,
          () => false,
        ),
      url,
    )
  }
  const token = await pod.exec(
    /kubectl exec .* -- (.*)\)/.exec(read('docs/guides/operating.md'))?.[1] as string,
  )
  const agent = createClient({ url: `http://127.0.0.1:${apiPort}`, token: token.trim() })
  expect(await agent.work.claim({ capabilities: ['shout'] })).toEqual({ items: [] })
  writeFileSync(pod.settings, `${settings}  second: { pull: true, allow: [anyone] }\n`)
  await until(async () => (await agent.node.status()).offers === 2, 'the edit of the ConfigMap')
  expect((await stop()).status).toBe(0)
})

test("the operator's page leads to a public node: its unit's commands, behind its nginx", async (context) => {
  const unitPath = join(ROOT, 'docker/anp-node.service')
  const verified = await finished(spawn(programOf(context, 'systemd-analyze'), ['verify', unitPath]))
  expect(verified.stderr.split('\n').filter((line) => line.includes('anp-node'))).toEqual([])
  expect(verified.status).toBe(0)

  const sandbox = createSandbox()
  const { folder } = sandbox
  const [tlsPort, { certFile, keyFile }] = [await freePort(), await createCertificate(folder)]
  const [install = '', check = ''] = blocksOf('docs/guides/operating.md', 'sh')
  const ports = await movePorts('7400 7401')
  const moved = (text: string) =>
    ports(text)
      .replace(/\S+fullchain.pem/, certFile)
      .replace(/\S+privkey.pem/, keyFile)
      .replace('https://agent.example.com', `https://localhost:${tlsPort}`)
      .replace('listen 443', `listen 127.0.0.1:${tlsPort}`)
      .replaceAll('%d', '/etc/anp-node')
      .replace(/\/(etc|var\/lib)\/anp-node/g, `${folder}$&`)
      .replace(/ -[og] anp-node/g, '')
      // These change the machine.
      .replace(/^(npm|useradd|cp|systemctl) .*/gm, '')
  const bin = sandbox.write('anp-node', `#!/bin/sh\nexec "${process.execPath}" "${MAIN}" "$@"\n`)
  chmodSync(bin, 0o755)
  const here = {
    ANP_NODE_PORT: ports('7400'),
    ANP_NODE_API_PORT: ports('7401'),
    ANP_NODE_NETWORK_CA: certFile,
  }
  const options = {
    cwd: folder,
    env: { ...sandbox.env, ...here, PATH: `${dirname(bin)}:${process.env.PATH}` },
  }
  await sh(moved(install), options)
  const unit = (name: string) =>
    new RegExp(`^${name}=(.*)`, 'm').exec(moved(readFileSync(unitPath, 'utf8')))?.[1]
  const child = spawn('/bin/sh', ['-c', `${unit('Environment')} exec ${unit('ExecStart')}`], options)
  const ended = finished(child)
  context.onTestFinished(() => void child.kill('SIGKILL'))
  await startNginx(context, moved(blocksOf('docs/guides/operating.md', 'nginx')[0] as string), tlsPort)
  await until(() =>
    fetch(`http://127.0.0.1:${here.ANP_NODE_API_PORT}/readyz`).then(
      ({ ok }) => ok,
      () => false,
    ),
  )
  const peer = await sandbox.start('peer', [], { ANP_NODE_NETWORK_CA: certFile })
  await offerCommand(peer, 'echo', 'cat')
  const more = `${unit('ExecReload')}\nanp-node backup verify first.backup\nanp-node delegate ${peer.url} echo --text arrived`
  expect(await sh(moved(check) + more, options)).toMatch(/^valid\narrived/m)
  child.kill()
  expect((await ended).status).toBe(0)
})
