import { yamux } from '@chainsafe/libp2p-yamux'
import type { MessageStream, StreamMuxerFactory } from '@libp2p/interface'
import { holdWindowUpdates } from './thrift.ts'

/** What a peer may send on one stream before any of it is read. On a slow line, an envelope waits behind this much. */
const WINDOW_BYTES = 2 ** 20
const MAX_UNSENT_BYTES = 64 * 2 ** 20
const SILENT_BEATS = 4

/** yamux also writes from timers, where the error of a connection that is closing would end the process. */
function dropLateWrites(connection: MessageStream): void {
  const send = connection.send.bind(connection)
  connection.send = (data) => {
    try {
      return send(data)
    } catch (error) {
      connection.abort(error as Error)
      return false
    }
  }
}

/**
 * yamux, with what it lacks: a bound on a frame that has not all come, and an end to a connection on which nothing
 * is heard. Any byte counts as a sign of life, since the answer to a ping may wait behind a large file.
 */
export function watchedYamux(beatMs: number, maxStreams: number): () => StreamMuxerFactory {
  const factory = yamux({
    keepAliveInterval: beatMs,
    maxInboundStreams: maxStreams,
    maxOutboundStreams: maxStreams,
    maxEarlyStreams: maxStreams,
    streamOptions: { maxStreamWindowSize: WINDOW_BYTES, maxReadBufferLength: 2 * WINDOW_BYTES },
  })()
  return () => ({
    protocol: factory.protocol,
    createStreamMuxer(connection) {
      dropLateWrites(connection)
      holdWindowUpdates(connection)
      const muxer = factory.createStreamMuxer(connection)
      const { decoder } = muxer as unknown as { decoder: { buffer: { byteLength: number } } }
      connection.maxWriteBufferLength = MAX_UNSENT_BYTES
      // Beats are counted, not seconds, so that a process which was suspended reads its sockets before it judges.
      let silentBeats = 0
      const timer = setInterval(() => {
        if (++silentBeats > SILENT_BEATS) end('it has gone silent')
      }, beatMs).unref()
      const end = (reason: string): void => {
        clearInterval(timer)
        muxer.abort(new Error(reason))
        connection.abort(new Error(reason))
      }
      connection.addEventListener('message', () => {
        silentBeats = 0
        if (decoder.buffer.byteLength > 2 * WINDOW_BYTES) end('it sent a frame larger than any window')
      })
      connection.addEventListener('close', () => clearInterval(timer))
      return muxer
    },
  })
}
