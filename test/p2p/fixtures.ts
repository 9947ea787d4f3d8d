import { mkdtempSync, rmSync } from 'node:fs'
import { connect, createServer, type Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, vi } from 'vitest'
import { type Multiaddr, readMultiaddr } from '../../config/multiaddr.ts'
import type { SettingsInput } from '../../config/settings.ts'
import * as cores from '../../node/core/core.ts'
import { type AnpNode, createNode } from '../../node/create-node.ts'
import type { NodeOptions } from '../../node/options.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import { MemoryStore } from '../support/memory-store.ts'
import { listenOnLoopback } from '../support/processes.ts'

export const TCP = '/ip4/127.0.0.1/tcp/0'
export const WS = `${TCP}/ws`
/** The least that the settings take. */
export const IMPATIENT = { network: { timeout: '1s' } }

const folder = mkdtempSync(join(tmpdir(), 'anp-p2p-'))
vi.stubEnv('XDG_CONFIG_HOME', folder)
const made = vi.spyOn(cores, 'createCore')
const closers: (() => Promise<unknown>)[] = []
let homes = 0

afterAll(async () => {
  await Promise.all(closers.map((close) => close()))
  rmSync(folder, { recursive: true, force: true })
})

export { folder }

/** A whole node in this process, on real sockets. It stops when the file's tests end. */
export class Live {
  node!: AnpNode
  core!: cores.Core
  readonly disk = new Map<string, string>()
  readonly home = join(folder, String(homes++))
  readonly #settings: SettingsInput
  readonly #options: NodeOptions

  constructor(settings: SettingsInput, options: NodeOptions) {
    this.#settings = settings
    this.#options = options
    closers.push(async () => this.node?.close())
  }

  get did() {
    return this.node.did
  }

  get multiaddr() {
    return this.node.multiaddrs[0] as string
  }

  get peerId() {
    return readMultiaddr(this.multiaddr)?.peerId as string
  }

  /** The port at which it really listens on libp2p. */
  get p2pPort() {
    return (readMultiaddr(this.core.settings.p2p.listen[0] as string) as Multiaddr).port
  }

  async start(changes: SettingsInput = {}) {
    this.node = await createNode({
      home: this.home,
      env: {},
      store: new MemoryStore(this.disk),
      settings: { port: 0, api: { port: 0 }, log: { level: 'error' }, ...this.#settings, ...changes },
      resolveHost: (name) => Promise.reject(new Error(`no test may look up ${name}`)),
      ...this.#options,
    })
    const all = made.mock.results.map(({ value }) => value as cores.Core)
    this.core = all.findLast(({ home }) => home.path === this.home) as cores.Core
    return this
  }

  async restart(changes: SettingsInput = {}) {
    await this.node.close()
    return this.start(changes)
  }

  /** One signed request, with no retry but the wire's own. */
  ask(to: string) {
    return this.core.wire.call({ to, method: 'anp.get_capabilities', profile: CORE_PROFILE, body: {} })
  }

  /** As when the operator types the multiaddress. */
  meet(multiaddr: string) {
    this.core.p2p.trust(multiaddr)
    return this.core.p2p.identify(multiaddr)
  }
}

export const start = (settings: SettingsInput = {}, options: NodeOptions = {}) =>
  new Live(settings, options).start()

export const startKey = (listen: string[] = [TCP], settings: SettingsInput = {}, options?: NodeOptions) =>
  start({ didMethod: 'key', ...settings, p2p: { listen, ...settings.p2p } }, options)

/** A TCP proxy that can go wrong. */
export class Cable {
  /** `silent` swallows all that is sent. `deaf` delivers requests, and breaks in place of the answer. */
  state: 'whole' | 'silent' | 'deaf' | 'garbling' | 'cut' = 'whole'
  to = 0
  port = 0
  unplug!: () => Promise<void>
  connections = 0
  bytes = 0
  readonly #sockets = new Set<Socket>()

  static async lay() {
    const cable = new Cable()
    const { port, close } = await listenOnLoopback(createServer((near) => cable.#join(near)))
    closers.push(close)
    Object.assign(cable, { port, unplug: close })
    return cable
  }

  /** Ends the connections that there are. */
  snap() {
    for (const socket of this.#sockets) socket.destroy()
  }

  cut() {
    this.state = 'cut'
    this.snap()
  }

  #join(near: Socket) {
    this.connections++
    if (this.state === 'cut') return void near.destroy()
    const far = connect(this.to, '127.0.0.1')
    // As after a NAT has forgotten it, a connection that has lost bytes stays dead, and neither end is told.
    let isDead = false
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      this.#sockets.add(from.setNoDelay())
      from.on('error', () => {})
      from.on('close', () => {
        this.#sockets.delete(from)
        if (!isDead) to.resume().destroySoon()
      })
      from.on('drain', () => to.resume())
      from.on('data', (bytes) => {
        this.bytes += bytes.length
        isDead ||= this.state === 'silent'
        if (this.state === 'garbling' && bytes.length > 200) bytes[100] = ~(bytes[100] as number)
        // Anything smaller is the multiplexer's own.
        if (this.state === 'deaf' && from === far && bytes.length > 200) this.snap()
        else if (!isDead && !to.write(bytes)) from.pause()
      })
    }
  }
}

/** A node that is reached only through cables, one for each transport. */
export async function startWired(settings: SettingsInput = {}, layer = '') {
  const [http, p2p] = await Promise.all([Cable.lay(), Cable.lay()])
  const { port, close } = await listenOnLoopback(createServer())
  await close()
  http.to = port
  const live = await start({
    url: `http://localhost:${http.port}`,
    port,
    p2p: { listen: [TCP + layer], announce: [`/ip4/127.0.0.1/tcp/${p2p.port}${layer}`] },
    ...settings,
  })
  p2p.to = live.p2pPort
  return { live, http, p2p }
}

export const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('it did not fail')),
    (error: unknown) => error as { code: string; message: string; hint?: string; mayHaveArrived?: boolean },
  )
