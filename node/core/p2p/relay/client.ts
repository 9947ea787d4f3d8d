// The two ends of a circuit. The stock client makes reservations with whoever asks, and never again tries a relay
// that once failed it.
import type { Connection, Stream } from '@libp2p/interface'
import { AbstractMultiaddrConnection, type SendResult } from '@libp2p/utils'
import { multiaddr } from '@multiformats/multiaddr'
import type { Upgrading } from '../websocket.ts'
import { HOP, HopType, parley, STOP, Status, StopType } from './messages.ts'

const REFUSALS: Record<number, string> = {
  [Status.overLimit]: 'its quota at the hub is used up (hub.tenantCircuits or hub.tenantTraffic)',
  [Status.denied]: 'the hub does not count it among its tenants',
  [Status.failed]: 'it did not answer its hub',
  [Status.noReservation]: 'it is not connected to its hub',
}

class Circuit extends AbstractMultiaddrConnection {
  readonly #stream: Stream

  constructor(stream: Stream, relay: Connection, peerId: string) {
    const remoteAddr = multiaddr(`/p2p/${relay.remotePeer.toString()}/p2p-circuit/p2p/${peerId}`)
    super({ direction: stream.direction, log: stream.log, remoteAddr })
    this.#stream = stream
    stream.addEventListener('message', ({ data }) => this.onData(data))
    stream.addEventListener('idle', () => queueMicrotask(() => this.safeDispatchEvent('drain')))
    stream.addEventListener('remoteCloseWrite', () => this.abort(new Error('it closed the connection')))
    stream.addEventListener('close', ({ error }) => this.onTransportClosed(error))
  }

  sendData(data: Parameters<AbstractMultiaddrConnection['sendData']>[0]): SendResult {
    const sentBytes = data.byteLength
    this.#stream.send(data)
    return { sentBytes, canSendMore: this.#stream.writeBufferLength === 0 }
  }

  async sendClose(): Promise<void> {
    this.sendReset(new Error('the connection was closed'))
  }

  sendReset(error: Error): void {
    this.#stream.abort(error)
  }

  sendPause(): void {
    this.#stream.pause()
  }

  sendResume(): void {
    this.#stream.resume()
  }
}

async function askHop<T>(
  relay: Connection,
  request: { type: number; peerId?: string },
  signal: AbortSignal,
  then: (stream: Stream) => Promise<T>,
): Promise<T> {
  const stream = await relay.newStream(HOP, { signal, maxOutboundStreams: 256 })
  try {
    const hop = parley(stream, HOP, signal)
    await hop.say(request)
    const { status = 0 } = await hop.hear()
    if (status !== Status.ok) throw new Error(REFUSALS[status] ?? `the hub refused with status ${status}`)
    return await then(hop.release())
  } catch (error) {
    stream.abort(error as Error)
    throw error
  }
}

/** Asks the relay to pass on those who come for this node, for as long as the connection lasts. */
export function reserve(relay: Connection, signal: AbortSignal): Promise<void> {
  return askHop(relay, { type: HopType.reserve }, signal, (stream) => stream.close({ signal }))
}

/** Noise runs from end to end, and fails unless the other end holds the key of `peerId`. */
export function dialCircuit(
  { upgrader }: Upgrading,
  relay: Connection,
  peerId: string,
  signal: AbortSignal,
): Promise<Connection> {
  return askHop(relay, { type: HopType.connect, peerId }, signal, (stream) =>
    upgrader.upgradeOutbound(new Circuit(stream, relay, peerId), { signal }).catch((error: Error) => {
      const isImpostor = /does not match expected|Expected remote peer/.test(error.message)
      throw isImpostor ? new Error(`another peer than ${peerId} answered through the hub`) : error
    }),
  )
}

export async function acceptCircuit(
  { upgrader }: Upgrading,
  stream: Stream,
  relay: Connection,
  signal: AbortSignal,
): Promise<void> {
  const stop = parley(stream, STOP, signal)
  const { type, peerId } = await stop.hear()
  if (type !== StopType.connect || peerId === undefined) throw new Error('the relay named no peer')
  await stop.say({ type: StopType.status, status: Status.ok })
  await upgrader.upgradeInbound(new Circuit(stop.release(), relay, peerId), { signal })
}
