import { basename } from 'node:path'
import { createClient } from '../../../client/index.ts'
import { createSandbox, Daemon, freePort, until } from '../../support/processes.ts'
import { type Context, startNginx } from './servers.ts'

const balance = (port: number, ports: number[]) => `
  upstream to${port} { ${ports.map((one) => `server 127.0.0.1:${one} max_fails=0;`).join(' ')} }
  server {
    listen 127.0.0.1:${port};
    client_max_body_size 0;
    location / {
      proxy_pass http://to${port};
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_buffering off;
      proxy_request_buffering off;
      proxy_read_timeout 8s;
    }
  }`

export class Replica extends Daemon {
  port = 0
  apiPort = 0
  flags: string[] = []

  override start() {
    return super.start(['--port', String(this.port), '--api-port', String(this.apiPort), ...this.flags])
  }
}

interface Options {
  count?: number
  flags?: string[]
  env?: NodeJS.ProcessEnv
}

/** Replicas that are all started at once, with nginx before their public listeners and before their local APIs. */
export async function startCluster(
  context: Context,
  store: string,
  { count = 3, flags = [], env }: Options = {},
) {
  const sandbox = createSandbox()
  const [port, apiPort] = [await freePort(), await freePort()]
  const url = `http://localhost:${port}`
  const shared = { ANP_NODE_PASSPHRASE: 'for all replicas', ANP_NODE_STORE_LEASE: '3s', ...env }
  const replicas: Replica[] = []
  for (let at = 0; at < count; at++) {
    const own = {
      port: await freePort(),
      apiPort: await freePort(),
      flags: ['--url', url, '--store', store, ...flags],
    }
    replicas.push(Object.assign(new Replica(sandbox, `replica-${at}`, [], shared), own))
  }
  const servers =
    balance(
      port,
      replicas.map((one) => one.port),
    ) +
    balance(
      apiPort,
      replicas.map((one) => one.apiPort),
    )
  await startNginx(context, servers, port)
  const starts = replicas.map((replica) => replica.start())
  await Promise.allSettled(starts)
  await Promise.all(starts)
  const [first] = replicas as [Replica]
  const { token } = await first.client.tokens.create({ name: 'balanced', scope: 'admin' })
  const client = createClient({ url: `http://127.0.0.1:${apiPort}`, token })

  /** The keeper first, once exactly these are the members. */
  const inOrder = (alive = replicas) =>
    until(
      async () => {
        const status = await alive[0]?.client.node.status().catch(() => undefined)
        const found = status?.replicas?.map(({ pid }) => alive.find((one) => one.pid === pid)) ?? []
        return (
          found.length === alive.length &&
          !found.includes(undefined) &&
          (found as [Replica, Replica, Replica])
        )
      },
      `${alive.map(({ home }) => basename(home)).join()} to be the replicas`,
    )
  return { sandbox, replicas, did: first.did, url, port, client, shared, inOrder }
}
