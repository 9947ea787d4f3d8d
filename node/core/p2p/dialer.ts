import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Connection } from '@libp2p/interface'
import { writeMultiaddr } from '../../../config/multiaddr.ts'
import { codeOf, messageOf } from '../../../did/refusal.ts'
import { Coalescer } from '../coalesce.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { Link, Links } from './links.ts'
import { dialCircuit } from './relay/client.ts'
import type { Route } from './routes.ts'
import type { Stack } from './stack.ts'

/** The head start of each address over the next. */
const STAGGER_MS = 300
const MAX_ROUTES = 24

const STRANGE = /EncryptionFailedError|Unexpected server response|ECONNRESET|socket hang up|Parse Error/
const CAUSES: [pattern: RegExp, reason: string][] = [
  [/ECONNREFUSED/, 'nothing listens there'],
  [/ENOTFOUND|EAI_AGAIN/, 'its name is not found'],
  [STRANGE, 'what listens there does not speak libp2p in this way'],
  [/UnsupportedProtocolError/, 'the node there is not a hub'],
]

class WrongPeer extends Error {}

export interface DialerOptions {
  timeoutMs: number
  /** The IP addresses at which a route may be dialled. */
  permitted(route: Route): Promise<string[]>
  stopping: AbortSignal
}

export class Dialer {
  readonly #stack: Stack
  readonly #links: Links
  readonly #options: DialerOptions
  readonly #dials = new Coalescer<Link>()

  constructor(stack: Stack, links: Links, options: DialerOptions) {
    this.#stack = stack
    this.#links = links
    this.#options = options
  }

  /** The link that there is, or a new one. Those who want one peer by the same routes share a dial. */
  async connect(peerId: string, routes: Route[], name: string = peerId): Promise<Link> {
    const key = `${peerId} ${JSON.stringify(routes)}`
    return this.#links.to(peerId) ?? this.#dials.run(key, () => this.dial(peerId, routes, name))
  }

  /** A new link, by whichever route gets through first. Without a peer id, it is to whoever answers. */
  async dial(peerId: string | undefined, routes: Route[], name: string): Promise<Link> {
    const { timeoutMs, stopping } = this.#options
    const tried = routes.slice(0, MAX_ROUTES)
    const over = new AbortController()
    setMaxListeners(0, over.signal)
    const end = (): void => over.abort(new Error(`no answer within ${timeoutMs / 1000} s (network.timeout)`))
    const timer = setTimeout(end, timeoutMs)
    stopping.addEventListener('abort', end)
    try {
      const attempts = tried.map((route) => (signal: AbortSignal) => this.#attempt(peerId, route, signal))
      return this.#links.of(await race(attempts, over.signal))
    } catch (error) {
      throw explain(name, tried, (error as AggregateError).errors)
    } finally {
      clearTimeout(timer)
      stopping.removeEventListener('abort', end)
    }
  }

  async #attempt(peerId: string | undefined, route: Route, signal: AbortSignal): Promise<Connection> {
    const { address } = route
    if (address.relay !== undefined) {
      const relay = await this.connect(
        address.relay,
        [{ ...route, address: { ...address, relay: undefined } }],
        'its hub',
      )
      return dialCircuit(this.#stack, relay.connection, peerId as string, signal)
    }
    const ips = await this.#options.permitted(route)
    const dials = ips.map((ip) => async (own: AbortSignal) => {
      const connection = await this.#stack.dial(address, ip, own)
      const found = connection.remotePeer.toString()
      if (peerId === undefined || found === peerId) return connection
      const wrong = new WrongPeer(`the peer there is ${found}, not ${peerId}`)
      connection.abort(wrong)
      throw wrong
    })
    return race(dials, signal).catch((error: AggregateError) => Promise.reject(error.errors[0] as Error))
  }
}

/** Starts each attempt when the one before has failed or had its head start, and ends all but the first to succeed. */
async function race(
  attempts: ((signal: AbortSignal) => Promise<Connection>)[],
  signal: AbortSignal,
): Promise<Connection> {
  const stoppers = attempts.map(() => new AbortController())
  let winner: number | undefined
  const stopOthers = (): void => stoppers.forEach((one, at) => at === winner || one.abort(signal.reason))
  signal.addEventListener('abort', stopOthers)
  let turn: Promise<unknown> = Promise.resolve()
  const running = attempts.map((attempt, at) => {
    const own = (stoppers[at] as AbortController).signal
    const started = turn
    const result = new Promise<Connection>((resolve, reject) => {
      own.addEventListener('abort', () => reject(own.reason as Error))
      started
        .then(async () => {
          signal.throwIfAborted()
          own.throwIfAborted()
          const connection = await attempt(own)
          if (own.aborted) return connection.abort(new Error('it came too late'))
          winner = at
          stopOthers()
          resolve(connection)
        })
        .catch(reject)
    })
    turn = started.then(() => Promise.race([result.catch(() => {}), sleep(STAGGER_MS, 0, { ref: false })]))
    return result
  })
  return Promise.any(running).finally(() => signal.removeEventListener('abort', stopOthers))
}

function explain(name: string, routes: Route[], errors: Error[]): DeliveryFailure {
  const isForbidden = (error: Error): boolean => codeOf(error) === 'forbidden'
  if (errors.length > 0 && errors.every(isForbidden)) {
    const { message, hint } = errors[0] as DeliveryFailure
    const whose =
      routes[0]?.address.relay === undefined ? '' : `cannot reach ${name} through its hub's relay: `
    return new DeliveryFailure('forbidden', whose + message, false, { hint })
  }
  // The failure that says most: another peer's answer, or else the first of an address that was dialled.
  const error = errors.find((one) => one instanceof WrongPeer) ?? errors.find((one) => !isForbidden(one))
  const route = routes[errors.indexOf(error as Error)]
  if (error === undefined || route === undefined)
    return new DeliveryFailure('unreachable', `${name} has no address, and is not connected`, false)
  const reason =
    CAUSES.find(([pattern]) => pattern.test(`${error.name} ${error.message}`))?.[1] ?? messageOf(error)
  const { relay, layer } = route.address
  const layerHint =
    layer === '' ? 'If it takes WebSockets, put /ws after the port.' : 'If it takes plain TCP, leave out /ws.'
  const hint =
    relay === undefined && STRANGE.test(`${error.name} ${error.message}`)
      ? layerHint
      : 'Check that the node is running.'
  const where = relay === undefined ? `at ${writeMultiaddr(route.address)}` : 'through its hub'
  return new DeliveryFailure('unreachable', `cannot reach ${name} ${where}: ${reason}`, false, {
    hint: `${hint} "anp-node status" there shows its addresses.`,
    cause: error,
  })
}
