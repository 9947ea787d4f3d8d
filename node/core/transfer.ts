// Bytes that are too many for an envelope. Every transport carries them as it would one HTTP exchange.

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
