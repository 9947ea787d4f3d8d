import { createHash } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { type Calls, createCalls } from '../../client/calls.ts'
import type { DelegateOptions } from '../../client/delegate.ts'
import type { SettingsInput } from '../../config/settings.ts'
import type { Json } from '../../did/json.ts'
import {
  answerTooLarge,
  DeliveryFailure,
  type Egress,
  type EgressRequest,
  type EgressResponse,
} from '../../node/core/egress/egress.ts'
import type { Transfer, TransferAnswer } from '../../node/core/transfer.ts'
import type { Transport } from '../../node/core/transport.ts'
import { type Clock, type Random, sleep, within } from '../../node/core/world.ts'
import { type AnpNode, createNode } from '../../node/create-node.ts'
import type { FunctionHandler, OfferOptions, Task } from '../../node/tasks/index.ts'
import { ManualClock } from './clock.ts'
import { MemoryStore } from './memory-store.ts'

/** One request between nodes. `method` is the envelope's, `GET` for a document, or `UPLOAD` or `DOWNLOAD`. */
export interface Trip {
  from: TestNode
  to: TestNode | undefined
  method: string
  url: string
  body: string | undefined
  atMs: number
  headers?: Record<string, string> | undefined
  /** Of a file: how many bytes have crossed. */
  bytes?: number
}

export type Match = Partial<Pick<Trip, 'from' | 'to' | 'method' | 'url'>>

/** Stands between a request and its node. `pass` delivers it, and gives the answer. */
export type Fault = (
  pass: (to?: TestNode) => Promise<EgressResponse>,
  trip: Trip,
  clock: Clock,
) => Promise<EgressResponse>

/** The sender cannot tell this from a lost answer. */
export const dropRequest: Fault = () =>
  Promise.reject(new DeliveryFailure('unreachable', 'the connection broke', true))

export const dropAnswer: Fault = (pass, trip, clock) => pass().then(() => dropRequest(pass, trip, clock))

export const refuseConnection: Fault = () =>
  Promise.reject(new DeliveryFailure('unreachable', 'the connection was refused', false))

export function delay(ms: number): Fault {
  return (pass, _trip, clock) => sleep(clock, ms).then(() => pass())
}

export function answerWith(status: number, headers: Record<string, string> = {}, body = ''): Fault {
  return async () => ({ status, headers, body: Buffer.from(body) })
}

/** Stands in the way of a file's bytes. */
export type Tap = (chunks: AsyncIterable<Uint8Array>, trip: Trip) => AsyncIterable<Uint8Array>

/** Lets so many bytes through, and then does what `then` does. By default the connection breaks. */
export function cutAfter(bytes: number, then: () => unknown = () => {}): Tap {
  return async function* (chunks) {
    let left = bytes
    for await (const chunk of chunks) {
      yield chunk.subarray(0, left)
      if ((left -= chunk.length) > 0) continue
      await then()
      throw new Error('the connection broke')
    }
  }
}

function seededRandom(seed: string): Random {
  let draws = 0
  return (outputLength) => createHash('shake256', { outputLength }).update(`${seed} ${draws++}`).digest()
}

/** A real node, and what outlives its process. Its calls let simulated time pass until they return. */
export class TestNode {
  /** Where it answers. Add a URL before a move to it, and delete one to take that host away. */
  readonly urls = new Set<string>()
  readonly name: string
  readonly home: string
  readonly disk = new Map<string, string>()
  readonly logs: { level: string; event: string }[] = []
  /** How far this node's wall clock is from the network's. Changing it is a jump. */
  skewMs = 0
  store = new MemoryStore(this.disk)
  /** The running node, whose calls do not move the clock. There is none after a crash. */
  process: AnpNode | undefined
  readonly api: Calls = createCalls((name, input) => {
    const [noun = '', verb = ''] = name.split('.')
    const calls = this.#running.api as unknown as Record<string, Record<string, typeof Promise.resolve>>
    return this.#net.clock.run(Promise.resolve(calls[noun]?.[verb]?.(input)))
  })
  readonly #net: TestNetwork
  #settings: SettingsInput
  readonly #random: Random
  readonly #functions = new Map<string, [FunctionHandler, OfferOptions | undefined]>()
  #life = { over: false }
  /** Its latest process, which still says who the node is after a crash. */
  #latest: Pick<AnpNode, 'did' | 'url'>

  constructor(net: TestNetwork, name: string, settings: SettingsInput) {
    this.#net = net
    this.name = name
    this.#latest = { did: '', url: settings.url ?? `https://${name}.test` }
    this.urls.add(this.url)
    this.home = join(net.folder, name)
    this.#settings =
      settings.didMethod === 'key' || settings.via !== undefined ? settings : { ...settings, url: this.url }
    this.#random = seededRandom(`${net.seed} ${name}`)
  }

  get did(): string {
    return this.#latest.did
  }

  get url(): string {
    return this.#latest.url ?? ([...this.urls][0] as string)
  }

  get #running(): AnpNode {
    if (this.process === undefined) throw new Error(`${this.url} is down`)
    return this.process
  }

  /** Starts the node on what its disk holds, and offers its functions again as an embedding program would. */
  async start(): Promise<void> {
    const net = this.#net
    const life = (this.#life = { over: false })
    const clock: Clock = {
      now: () => net.clock.now() + this.skewMs,
      monotonic: () => net.clock.monotonic(),
      after: (ms, run) => net.clock.after(ms, () => life.over || run()),
    }
    // Starting reads real files, so simulated time stands still for it, or a seed would not replay.
    this.store = new MemoryStore(this.disk, async () => {
      if (this.process !== undefined || life.over) await sleep(clock, 1)
    })
    if (net.seed % 2 === 0) this.store.allowPeeking()
    const egress: Egress = {
      request: (request) => net.carry(this, clock, request),
      transfer: (transfer) => net.stream(this, clock, transfer),
      close: async () => {},
    }
    this.process = await createNode({
      listen: false,
      home: this.home,
      env: {},
      settings: this.#settings,
      clock,
      random: this.#random,
      store: this.store,
      egress,
      serviceEgress: egress,
      transports: net.transportsOf?.(this, egress),
      log: (line) => this.logs.push(JSON.parse(line)),
    })
    this.#latest = this.process
    for (const [name, [handler, options]] of this.#functions) await this.offer(name, handler, options)
  }

  /** Like `kill -9`: none of its timers, writes or requests ever completes. */
  crash(): void {
    this.#life.over = true
    this.process = undefined
    this.store.recover()
  }

  restart(changes: SettingsInput = {}): Promise<void> {
    this.crash()
    this.#settings = { ...this.#settings, ...changes }
    return this.start()
  }

  async offer<Input = Json>(name: string, handler: FunctionHandler<Input>, options?: OfferOptions) {
    this.#functions.set(name, [handler as FunctionHandler, options])
    return this.#net.clock.run(this.#running.offer(name, handler, options))
  }

  /** Returns once the task is stored. */
  delegate(peer: string, capability: string, input: unknown, options?: DelegateOptions): Promise<Task> {
    return this.#net.clock.run(this.#running.delegate(peer, capability, input, { detach: true, ...options }))
  }

  task(id: string): Promise<Task> {
    return this.api.tasks.get({ id })
  }

  keys(prefix: string): string[] {
    return [...this.disk.keys()].filter((key) => key.startsWith(prefix)).sort()
  }
}

export class TestNetwork {
  readonly clock = new ManualClock()
  readonly folder = mkdtempSync(join(tmpdir(), 'anp-sim-'))
  readonly seed: number
  readonly random: Random
  /** Stands in for a node's transports, where HTTPS alone will not do. */
  transportsOf: ((node: TestNode, egress: Egress) => Transport[]) | undefined
  /** Servers that are no nodes, by their origins. */
  readonly sites = new Map<string, (request: Request) => Promise<Response>>()
  readonly #configHome = process.env.XDG_CONFIG_HOME
  readonly #nodes: TestNode[] = []
  readonly #trips: Trip[] = []
  readonly #faults = new Set<{ match: Match; fault: Fault; times: number }>()
  readonly #taps = new Set<{ match: Match; tap: Tap; times: number }>()

  constructor(seed: number) {
    this.seed = seed
    this.random = seededRandom(String(seed))
    // A passphrase would be stretched at every start, so the nodes use generated secrets, kept here.
    process.env.XDG_CONFIG_HOME = this.folder
  }

  /** Starts a node at `https://<name>.test`, or with `didMethod: 'key'`, one that has no address. */
  async join(name: string, settings: SettingsInput = {}): Promise<TestNode> {
    const node = new TestNode(this, name, settings)
    this.#nodes.push(node)
    await node.start()
    return node
  }

  /** Applies a fault to the next `times` requests that match. The returned function lifts it. */
  intercept(match: Match, fault: Fault, times = Number.POSITIVE_INFINITY): () => void {
    const rule = { match, fault, times }
    this.#faults.add(rule)
    return () => this.#faults.delete(rule)
  }

  /** Puts a tap on the next `times` files that match. The returned function lifts it. */
  tap(match: Match, tap: Tap, times = Number.POSITIVE_INFINITY): () => void {
    const rule = { match, tap, times }
    this.#taps.add(rule)
    return () => this.#taps.delete(rule)
  }

  /** The requests made so far, whether or not they arrived. */
  trips(match: Match = {}): Trip[] {
    return this.#trips.filter((trip) => matches(match, trip))
  }

  /** Lets time pass until no running node has an open task or a letter to send. */
  settle(withinMs?: number): Promise<void> {
    const isBusy = ({ process, disk }: TestNode): boolean =>
      process !== undefined && [...disk.keys()].some((key) => /^(task-open|outbox)\//.test(key))
    return this.clock.until(() => !this.#nodes.some(isBusy), withinMs)
  }

  /** The egress of every node. It waits on the sender's own clock, so a crashed sender hears nothing. */
  async carry(from: TestNode, clock: Clock, request: EgressRequest): Promise<EgressResponse> {
    const { url, body, headers: given, timeoutMs, signal } = request
    const to = this.#nodeAt(url)
    const method = body === undefined ? 'GET' : ((JSON.parse(body) as { method?: string }).method ?? 'POST')
    const trip: Trip = { from, to, method, url, body, headers: given, atMs: this.clock.monotonic() }
    const latencyMs = (): number => 1 + ((this.random(1)[0] as number) % 4)
    const pass = async (node = to): Promise<EgressResponse> => {
      const serve = node?.process?.fetch.bind(node.process) ?? this.sites.get(new URL(url).origin)
      if (serve === undefined) return refuseConnection(pass, trip, this.clock)
      const sent = {
        method: body ? 'POST' : 'GET',
        body,
        headers: { 'content-type': 'application/json', ...given },
      }
      const response = await serve(new Request(url, sent))
      const headers = Object.fromEntries(response.headers)
      return { status: response.status, headers, body: new Uint8Array(await response.arrayBuffer()) }
    }
    await sleep(clock, latencyMs())
    this.#trips.push(trip)
    const rule = spend(this.#faults, trip)
    let stop = (): void => {}
    const stopped = new Promise<undefined>((resolve) => (stop = () => resolve(undefined)))
    signal?.addEventListener('abort', stop)
    const answer = within(
      clock,
      timeoutMs,
      Promise.race([rule ? rule.fault(pass, trip, this.clock) : pass(), stopped]),
    )
    const response = await answer.finally(() => {
      signal?.removeEventListener('abort', stop)
      return sleep(clock, latencyMs())
    })
    if (response === undefined) throw new DeliveryFailure('unreachable', `${url} took too long`, true)
    if (response.body.length > request.maxBytes) throw answerTooLarge(request)
    return response
  }

  /** Carries a file, a millisecond to a chunk. Faults apply to it as to any request, and taps to its bytes. */
  async stream(from: TestNode, clock: Clock, transfer: Transfer): Promise<TransferAnswer> {
    const { method, uri: url, headers, signal } = transfer
    const to = this.#nodeAt(url)
    const atMs = this.clock.monotonic()
    const trip = {
      from,
      to,
      method: method === 'PUT' ? 'UPLOAD' : 'DOWNLOAD',
      url,
      body: undefined,
      atMs,
      headers,
      bytes: 0,
    }
    await sleep(clock, 1)
    this.#trips.push(trip)
    const [sender, receiver, tap] = [from.process, to?.process, spend(this.#taps, trip)?.tap]
    const network = this.clock
    async function* across(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      for await (const chunk of tap?.(chunks, trip) ?? chunks) {
        await sleep(network, 1)
        if (signal.aborted || from.process !== sender || to?.process !== receiver)
          throw new Error('the connection broke')
        trip.bytes += chunk.length
        yield chunk
      }
    }
    let streamed: AsyncIterable<Uint8Array> | undefined
    const pass = async (): Promise<EgressResponse> => {
      if (receiver === undefined) return refuseConnection(pass, trip, network)
      const body = transfer.body && across(transfer.body)
      const response = await receiver.fetch(
        new Request(url, { method, headers, body, duplex: 'half' } as RequestInit),
      )
      const chunks = (response.body as AsyncIterable<Uint8Array> | null) ?? undefined
      streamed = method === 'GET' && response.ok && chunks ? across(chunks) : chunks
      return {
        status: response.status,
        headers: Object.fromEntries(response.headers),
        body: new Uint8Array(),
      }
    }
    const rule = spend(this.#faults, trip)
    const answer = await (rule ? rule.fault(pass, trip, network) : pass()).finally(() => sleep(clock, 1))
    const body = streamed ?? (Readable.from([answer.body]) as AsyncIterable<Uint8Array>)
    return { status: answer.status, headers: answer.headers as Record<string, string>, body }
  }

  #nodeAt(url: string): TestNode | undefined {
    return this.#nodes.find(({ urls }) => [...urls].some((one) => `${url}/`.startsWith(`${one}/`)))
  }

  /** Fails the test if any node logged an error, since that is a fault of its own and no refusal. */
  async [Symbol.asyncDispose](): Promise<void> {
    for (const node of this.#nodes) node.crash()
    if (this.#configHome === undefined) delete process.env.XDG_CONFIG_HOME
    else process.env.XDG_CONFIG_HOME = this.#configHome
    rmSync(this.folder, { recursive: true, force: true })
    const errors = this.#nodes.flatMap(({ logs }) => logs.filter(({ level }) => level === 'error'))
    if (errors.length > 0) throw new Error(`a node logged ${JSON.stringify(errors[0])}`)
  }
}

function spend<Rule extends { match: Match; times: number }>(rules: Set<Rule>, trip: Trip): Rule | undefined {
  const rule = [...rules].find(({ match, times }) => times > 0 && matches(match, trip))
  if (rule !== undefined) rule.times--
  return rule
}

function matches(match: Match, trip: Trip): boolean {
  return Object.entries(match).every(([field, value]) => trip[field as keyof Match] === value)
}

/** Real nodes on a simulated network, disk and clock. Nothing sleeps, and a seed replays a run. */
export function createTestNetwork({ seed }: { seed: number }): TestNetwork {
  return new TestNetwork(seed)
}
