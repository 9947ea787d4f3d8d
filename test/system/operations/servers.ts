import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { AwsClient } from 'aws4fetch'
import type { TestContext } from 'vitest'
import { freePort, ROOT, until } from '../../support/processes.ts'
import { onPath, requireThat } from '../support.ts'

export type Context = Pick<TestContext, 'skip' | 'onTestFinished'>

/** A program that `.ci/run tools` installs. */
export function programOf(context: Context, name: string) {
  const own = join(process.env.TEST_SERVERS ?? join(ROOT, '.ci/tools/servers'), 'bin', name)
  const path = existsSync(own) ? own : onPath(name)
  requireThat(context, path !== undefined, `${name}, which ".ci/run tools" installs`)
  return path as string
}

export function folderFor(context: Context) {
  const folder = mkdtempSync(join(tmpdir(), 'anp-server-'))
  // nginx's worker runs as another user.
  chmodSync(folder, 0o755)
  context.onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

const isListening = (port: number) =>
  new Promise<boolean>((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(!!socket.destroy())).on('error', () =>
      resolve(false),
    )
  })

/** Runs a server until the test ends, or until the function that it gives is called. */
export async function serve(context: Context, [command, ...args]: string[], port: number, env = {}) {
  const child = spawn(command as string, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  })
  let log = ''
  child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-4000)))
  const stop = async () => {
    if (child.kill()) await once(child, 'exit')
  }
  context.onTestFinished(stop)
  await until(() => {
    if (child.exitCode !== null) throw new Error(`${command} did not start: ${log}`)
    return isListening(port)
  }, `${command} to listen`)
  return stop
}

/** `servers` is what goes inside nginx's `http` block. */
export function startNginx(context: Context, servers: string, port: number) {
  const [nginx, folder] = [programOf(context, 'nginx'), folderFor(context)]
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (one) => `${one}_temp_path ${folder}/${one};`,
  )
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; pid ${folder}/pid; events { worker_connections 1024; }
     http { access_log off; ${paths.join(' ')} ${servers} }`,
  )
  return serve(context, [nginx, '-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], port)
}

/** MinIO with one empty bucket. */
export async function startS3(context: Context) {
  const [minio, folder] = [programOf(context, 'minio'), folderFor(context)]
  const [port, consolePort] = [await freePort(), await freePort()]
  const [keyId, secret] = ['anp-test', 'not-a-real-secret']
  const data = join(folder, 'data')
  mkdirSync(data)
  const start = async () => {
    const addresses = ['--address', `127.0.0.1:${port}`, '--console-address', `127.0.0.1:${consolePort}`]
    const quiet = { MINIO_UPDATE: 'off', MINIO_BROWSER: 'off', HOME: folder }
    const stop = await serve(context, [minio, 'server', '--quiet', ...addresses, data], port, {
      ...quiet,
      MINIO_ROOT_USER: keyId,
      MINIO_ROOT_PASSWORD: secret,
    })
    const client = new AwsClient({
      accessKeyId: keyId,
      secretAccessKey: secret,
      service: 's3',
      region: 'us-east-1',
    })
    await until(
      async () => [200, 409].includes((await client.fetch(url, { method: 'PUT' })).status),
      'the bucket',
    )
    return stop
  }
  const url = `http://127.0.0.1:${port}/bucket`
  return {
    url,
    start,
    stop: await start(),
    keys: { ANP_NODE_BLOBS_KEY_ID: keyId, ANP_NODE_BLOBS_SECRET: secret },
    /** The names of the objects, as MinIO has them on its disk. */
    objects: () =>
      readdirSync(join(data, 'bucket'), { recursive: true, encoding: 'utf8' })
        .filter((name) => name.endsWith('/xl.meta'))
        .map((name) => name.replace('/xl.meta', '')),
  }
}
