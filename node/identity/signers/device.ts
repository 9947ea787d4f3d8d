/** How long a device may take over one request. */
export const ANSWER_TIMEOUT_MS = 5000

/** A way to one key in a device. After any failure it is closed, and another is made. */
export interface Connection {
  publicKey: Uint8Array
  /** Settles in bounded time. */
  sign(message: Uint8Array): Promise<Uint8Array>
  close(): Promise<void>
}

/** Connects in bounded time. Where a key has versions, `publicKey` chooses one, and the default is the latest. */
export type Connect = (publicKey?: Uint8Array) => Promise<Connection>
