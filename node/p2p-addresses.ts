import { existsSync, readFileSync } from 'node:fs'
import { type AddressInfo, createServer } from 'node:net'
import { networkInterfaces } from 'node:os'
import { join } from 'node:path'
import { type Home, writePrivateFile } from '../config/home.ts'
import { dialable, isWildcard, type Multiaddr, readMultiaddr, writeMultiaddr } from '../config/multiaddr.ts'
import type { Settings } from '../config/settings.ts'
import { listenFailure } from './core/p2p/listen-failure.ts'

const HUB_PORT = 7402
const MAX_ANNOUNCED = 16

/**
 * Decides where the node listens on libp2p, and returns the addresses that its document lists. It leaves both in
 * the settings. Peers keep those addresses, so they must be the same at the next start.
 */
export async function settleP2p(settings: Settings, home: Home): Promise<string[]> {
  const { p2p, hub } = settings
  if (p2p.listen.length === 0 && hub.allow.length > 0)
    p2p.listen = [hostOf(settings) === 'localhost' ? '/ip4/127.0.0.1/tcp/0' : `/ip4/0.0.0.0/tcp/${HUB_PORT}`]
  p2p.listen = await settlePorts([...new Set(p2p.listen)], home)
  if (p2p.listen.length === 0) p2p.announce = []
  else if (p2p.announce.length === 0) {
    const all = dialable(p2p.listen).flatMap((one) => (isWildcard(one) ? spell(one, settings) : [one]))
    p2p.announce = [...new Set(all.map(writeMultiaddr))].slice(0, MAX_ANNOUNCED)
  }
  return p2p.announce
}

/** Refuses an address that cannot be bound, before a first start has saved it. */
export async function checkP2pPorts({ p2p }: Settings): Promise<void> {
  for (const address of dialable(p2p.listen)) {
    await bind(address.host, address.port).catch((error: unknown) => {
      throw listenFailure(address, error)
    })
  }
}

const hostOf = ({ url }: Settings): string => (url === undefined ? 'localhost' : new URL(url).hostname)

/** What others can dial in place of "every address of this machine". */
function spell(address: Multiaddr, settings: Settings): Multiaddr[] {
  const { family } = address
  // A laptop's addresses come and go, and have no place in a public document.
  if (settings.via !== undefined) return []
  if (settings.didMethod === 'key') {
    return Object.values(networkInterfaces())
      .flatMap((all) => all ?? [])
      .filter((one) => one.family === (family === 'ip4' ? 'IPv4' : 'IPv6') && !one.scopeid)
      .sort((a, b) => Number(a.internal) - Number(b.internal))
      .map((one) => ({ ...address, host: one.address }))
  }
  const host = hostOf(settings)
  if (host === 'localhost') return [{ ...address, host: family === 'ip4' ? '127.0.0.1' : '::1' }]
  return [{ ...address, family: family === 'ip4' ? 'dns4' : 'dns6', host }]
}

/** Port 0 becomes the port that it was last time, or a free one if that is taken. */
async function settlePorts(listen: string[], home: Home): Promise<string[]> {
  const path = join(home.path, 'p2p-ports.json')
  const before = readPorts(path)
  const ports = { ...before }
  const settled: string[] = []
  for (const text of listen) {
    const address = readMultiaddr(text) as Multiaddr
    if (address.port === 0) {
      const port = (await tryPort(address.host, before[text] ?? 0)) ?? (await tryPort(address.host, 0))
      // Where nothing can be bound, listening will say why.
      if (port !== undefined) address.port = ports[text] = port
    }
    settled.push(writeMultiaddr(address))
  }
  if (JSON.stringify(ports) !== JSON.stringify(before)) writePrivateFile(path, `${JSON.stringify(ports)}\n`)
  return settled
}

function readPorts(path: string): Record<string, number> {
  try {
    return existsSync(path) ? { ...(JSON.parse(readFileSync(path, 'utf8')) as Record<string, number>) } : {}
  } catch {
    return {}
  }
}

const tryPort = (host: string, port: number): Promise<number | undefined> =>
  bind(host, port).catch(() => undefined)

function bind(host: string, port: number): Promise<number> {
  return new Promise<number>((resolve, reject) => {
    const server = createServer((socket) => socket.destroy())
    server.once('error', reject).listen({ host, port }, () => {
      const bound = (server.address() as AddressInfo).port
      server.close(() => resolve(bound))
    })
  })
}
