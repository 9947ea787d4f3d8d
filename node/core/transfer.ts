// Bytes that are too many for an envelope. Every transport carries them as it would one HTTP exchange.
import { finished, type Readable } from 'node:stream'

/** Under a node's URL. The id of a file follows it. */
export const TRANSFER_PATH = '/attachments/'

export interface Transfer {
  method: 'GET' | 'PUT'
  /** As the peer gave it. Where the peer has no URL of its own, it begins with libp2p://. */
  uri: string
  /** Names are in lower case. */
  headers: Record<string, string>
  /** It is read only as fast as the other side takes it. */
  body?: AsyncIterable<Uint8Array> | undefined
  signal: AbortSignal
}

export interface TransferAnswer {
  status: number
  headers: Record<string, string>
  /** It throws if it is cut short. Whoever does not read it to its end aborts the transfer's signal. */
  body?: AsyncIterable<Uint8Array> | undefined
}

/** A transfer as it arrives. Of its URI, only the path has come. */
export type ServeTransfer = (transfer: Omit<Transfer, 'uri'> & { path: string }) => Promise<TransferAnswer>

export function flatHeaders(headers: Record<string, string | string[] | undefined>): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]))
}

const AHEAD_BYTES = 2 ** 19
const AHEAD_CHUNKS = 256

/**
 * A stream's chunks as they came. Its own iterator copies those that wait into one, and destroys the stream when its
 * reader leaves, after which no refusal could be sent.
 */
export async function* chunksOf(stream: Readable): AsyncGenerator<Uint8Array> {
  const waiting: Uint8Array[] = []
  let bytes = 0
  let ending: { error: Error | null | undefined } | undefined
  let wake = (): void => {}
  const take = (chunk: Uint8Array): void => {
    waiting.push(chunk)
    if ((bytes += chunk.length) > AHEAD_BYTES || waiting.length > AHEAD_CHUNKS) stream.pause()
    wake()
  }
  const unwatch = finished(stream, { writable: false }, (error) => {
    ending = { error }
    wake()
  })
  stream.on('data', take)
  try {
    for (;;) {
      const chunk = waiting.shift()
      if (chunk !== undefined) {
        bytes -= chunk.length
        yield chunk
      } else if (ending?.error) throw ending.error
      else if (ending !== undefined) return
      else {
        stream.resume()
        await new Promise<void>((resolve) => (wake = resolve))
      }
    }
  } finally {
    unwatch()
    stream.off('data', take).pause()
  }
}
