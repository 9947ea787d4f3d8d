// The little of the package that is used.
declare module 'ws' {
  import type { EventEmitter } from 'node:events'
  import type { IncomingMessage } from 'node:http'
  import type { RequestOptions } from 'node:https'
  import type { Duplex } from 'node:stream'

  interface Options {
    maxPayload: number
    perMessageDeflate: false
  }

  export class WebSocket extends EventEmitter {
    constructor(url: string, options: Options & RequestOptions)
    readonly bufferedAmount: number
    send(data: Uint8Array, onWritten: () => void): void
    terminate(): void
    pause(): void
    resume(): void
  }

  export class WebSocketServer {
    constructor(options: Options & { noServer: true; clientTracking: false })
    handleUpgrade(
      request: IncomingMessage,
      socket: Duplex,
      head: Buffer,
      done: (socket: WebSocket) => void,
    ): void
  }
}
