// The relay at a hub. The stock one buffers whatever the faster end sends, and knows no quota by tenant.
import type { Connection, Stream } from '@libp2p/interface'
import type { Base } from '../../core.ts'
import { Pipe } from '../pipe.ts'
import { HOP, HopType, type Parley, parley, STOP, Status, StopType } from './messages.ts'
import type { Traffic } from './traffic.ts'

/** A place lasts as long as its connection, but the protocol wants a time. */
const RESERVATION_S = 3600
/** So that one caller cannot take all of a tenant's circuits. */
const MAX_PER_CALLER = 4
// Time for the answer that tells a tenant of its leaving, which may be on the same connection.
const FAREWELL_MS = 1000

interface Open {
  caller: string
  stream: Stream
}

export class RelayServer {
  readonly #base: Base
  readonly #traffic: Traffic
  readonly #isTenant: (peerId: string) => boolean
  readonly #stallMs: number
  readonly #places = new Map<string, Connection>()
  readonly #circuits = new Map<string, Set<Open>>()

  constructor(base: Base, traffic: Traffic, isTenant: (peerId: string) => boolean, stallMs: number) {
    this.#base = base
    this.#traffic = traffic
    this.#isTenant = isTenant
    this.#stallMs = stallMs
  }

  holds(connection: Connection): boolean {
    return this.#places.get(connection.remotePeer.toString()) === connection
  }

  usageOf(peerId: string): { isConnected: boolean; circuits: number } {
    return { isConnected: this.#places.has(peerId), circuits: this.#circuits.get(peerId)?.size ?? 0 }
  }

  evict(peerId: string): void {
    const reason = new Error('it is no longer a tenant')
    const connection = this.#places.get(peerId)
    this.#places.delete(peerId)
    for (const { stream } of this.#circuits.get(peerId) ?? []) stream.abort(reason)
    // Its connection's end is how it learns that it has no place.
    if (connection) setTimeout(() => this.holds(connection) || connection.abort(reason), FAREWELL_MS).unref()
  }

  async serve(stream: Stream, connection: Connection): Promise<void> {
    const signal = AbortSignal.timeout(this.#base.settings.network.timeout)
    const hop = parley(stream, HOP, signal)
    const { type, peerId } = await hop.hear()
    let status: number = Status.unexpected
    if (!connection.direct) status = Status.denied
    else if (type === HopType.reserve) status = this.#reserve(connection)
    else if (type === HopType.connect && peerId !== undefined) {
      const open = { caller: connection.remotePeer.toString(), stream }
      status = this.#admit(open, peerId)
      if (status === Status.ok) return this.#connect(open, hop, peerId, signal)
    }
    const expire =
      status === Status.ok ? Math.floor(this.#base.clock.now() / 1000) + RESERVATION_S : undefined
    await this.#conclude(hop, status, expire)
  }

  async #conclude(hop: Parley, status: number, expire?: number): Promise<void> {
    await hop.say({ type: HopType.status, status, expire })
    const pipe = new Pipe(hop.release(), this.#stallMs)
    await pipe.end()
    await pipe.untilClosed(this.#base.settings.network.timeout)
  }

  #reserve(connection: Connection): number {
    const peerId = connection.remotePeer.toString()
    if (!this.#isTenant(peerId) || connection.status !== 'open') return Status.denied
    const before = this.#places.get(peerId)
    if (before === connection) return Status.ok
    this.#places.set(peerId, connection)
    // A tenant comes again when it has lost its connection, which this side may not have noticed.
    before?.abort(new Error('the tenant has connected anew'))
    connection.addEventListener('close', () => this.holds(connection) && this.#places.delete(peerId))
    return Status.ok
  }

  #admit({ caller }: Open, tenant: string): number {
    const { hub } = this.#base.settings
    if (!this.#places.has(tenant) || !this.#isTenant(tenant)) return Status.noReservation
    const circuits = [...(this.#circuits.get(tenant) ?? [])]
    const isOver =
      circuits.length >= hub.tenantCircuits ||
      circuits.filter((open) => open.caller === caller).length >= MAX_PER_CALLER ||
      this.#traffic.of(tenant) >= hub.tenantTraffic
    return isOver ? Status.overLimit : Status.ok
  }

  async #connect(open: Open, hop: Parley, tenant: string, signal: AbortSignal): Promise<void> {
    const circuits = this.#circuits.get(tenant) ?? new Set()
    this.#circuits.set(tenant, circuits.add(open))
    let onward: Stream | undefined
    try {
      const maxOutboundStreams = this.#base.settings.hub.tenantCircuits
      onward = await this.#places
        .get(tenant)
        ?.newStream(STOP, { signal, maxOutboundStreams })
        .catch(() => undefined)
      const stop = onward && parley(onward, STOP, signal)
      await stop?.say({ type: StopType.connect, peerId: open.caller })
      if (stop === undefined || (await stop.hear()).status !== Status.ok)
        return await this.#conclude(hop, Status.failed)
      await hop.say({ type: HopType.status, status: Status.ok })
      const [near, far] = [new Pipe(hop.release(), this.#stallMs), new Pipe(stop.release(), this.#stallMs)]
      // A circuit carries one connection, which has no use for half of it.
      await Promise.race([this.#pass(near, far, tenant), this.#pass(far, near, tenant)])
    } finally {
      onward?.abort(new Error('the circuit has ended'))
      circuits.delete(open)
      if (circuits.size === 0) this.#circuits.delete(tenant)
    }
  }

  async #pass(from: Pipe, to: Pipe, tenant: string): Promise<void> {
    const { tenantTraffic } = this.#base.settings.hub
    for (;;) {
      const bytes = await from.readAll()
      if (bytes === undefined || this.#traffic.add(tenant, bytes.length) > tenantTraffic) return
      await to.write(bytes)
    }
  }
}
