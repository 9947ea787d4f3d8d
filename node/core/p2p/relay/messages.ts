// The messages of circuit relay v2, as far as they are used: no limits are set, and no vouchers given.
import type { Stream } from '@libp2p/interface'
import { lpStream } from '@libp2p/utils'
import { fromBase58, toMultibase } from '../../../../did/encoding.ts'

export const HOP = '/libp2p/circuit/relay/0.2.0/hop'
export const STOP = '/libp2p/circuit/relay/0.2.0/stop'

export const HopType = { reserve: 0, connect: 1, status: 2 } as const
export const StopType = { connect: 0, status: 1 } as const
export const Status = {
  ok: 100,
  overLimit: 201,
  denied: 202,
  failed: 203,
  noReservation: 204,
  unexpected: 401,
} as const

export interface RelayMessage {
  type: number | undefined
  peerId?: string | undefined
  status?: number | undefined
  /** When a reservation ends, in seconds. */
  expire?: number
}

const MAX_MESSAGE_BYTES = 4096
const STATUS_FIELD = { [HOP]: 5, [STOP]: 4 }
type Protocol = keyof typeof STATUS_FIELD

const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))]

function field(number: number, value: number | number[] | undefined): number[] {
  if (value === undefined) return []
  return Array.isArray(value)
    ? [number * 8 + 2, ...varint(value.length), ...value]
    : [number * 8, ...varint(value)]
}

/** The protobuf fields of a message. These have only numbers and bytes. */
function fieldsOf(bytes: Uint8Array): Map<number, number | Uint8Array> {
  const fields = new Map<number, number | Uint8Array>()
  let at = 0
  const next = (): number => {
    for (let value = 0, scale = 1; at < bytes.length && scale < 2 ** 70; scale *= 128) {
      const byte = bytes[at++] as number
      value += (byte % 128) * scale
      if (byte < 128) return value
    }
    throw new Error('the relay message is malformed')
  }
  while (at < bytes.length) {
    const [tag, value] = [next(), next()]
    if (tag % 8 === 0) fields.set(tag / 8, value)
    else if (tag % 8 === 2 && at + value <= bytes.length)
      fields.set((tag - 2) / 8, bytes.subarray(at, (at += value)))
    else throw new Error('the relay message is malformed')
  }
  return fields
}

export interface Parley {
  say(message: RelayMessage): Promise<void>
  hear(): Promise<RelayMessage>
  /** The stream, with whatever came after the last message still to be read. */
  release(): Stream
}

/** The exchange that opens a stream of either protocol. */
export function parley(stream: Stream, protocol: Protocol, signal: AbortSignal): Parley {
  const messages = lpStream(stream, { maxDataLength: MAX_MESSAGE_BYTES })
  return {
    say({ type, peerId, status, expire }) {
      const bytes = [
        ...field(1, type),
        ...field(2, peerId === undefined ? undefined : field(1, [...(fromBase58(peerId) ?? [])])),
        ...field(3, expire === undefined ? undefined : field(1, expire)),
        ...field(STATUS_FIELD[protocol], status),
      ]
      return messages.write(Uint8Array.from(bytes), { signal })
    },
    async hear() {
      const fields = fieldsOf((await messages.read({ signal })).subarray())
      const [type, peer, status] = [1, 2, STATUS_FIELD[protocol]].map((number) => fields.get(number))
      const id = peer instanceof Uint8Array ? fieldsOf(peer).get(1) : undefined
      return {
        type: typeof type === 'number' ? type : undefined,
        peerId: id instanceof Uint8Array && id.length <= 64 ? toMultibase(id).slice(1) : undefined,
        status: typeof status === 'number' ? status : undefined,
      }
    },
    release: () => messages.unwrap(),
  }
}
