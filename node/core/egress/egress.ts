import { formatSize } from '../../../config/units.ts'
import { Refusal, type RefusalCode, type RefusalOptions } from '../../../did/refusal.ts'
import type { Transfer, TransferAnswer } from '../transfer.ts'

export interface EgressRequest {
  url: string
  /** The URL of the document that named `url`. Without it, `url` stands for itself. */
  source?: string | undefined
  /** With a body it is a POST of JSON, and otherwise a GET. */
  body?: string | undefined
  /** In place of those. Names are in lower case. */
  method?: string | undefined
  headers?: Record<string, string> | undefined
  signal?: AbortSignal | undefined
  maxBytes: number
  /** The setting that `maxBytes` comes from, for the refusal to name. */
  limit?: string | undefined
  timeoutMs: number
}

export interface EgressResponse {
  status: number
  headers: Record<string, string | string[] | undefined>
  body: Uint8Array
}

/** The one way out to an address that a peer can influence. It never follows a redirect. */
export interface Egress {
  request(request: EgressRequest): Promise<EgressResponse>
  /** Streams a file, under the same rules. `source` is the URL of the document of the peer that named its URI. */
  transfer?(transfer: Transfer, source: string): Promise<TransferAnswer>
  /** Ends the requests in flight too. */
  close(): Promise<void>
}

/** The error codes of a handshake with a server that does not speak TLS at all. */
export const NOT_TLS = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/

/** A request that brought no answer from a node. */
export class DeliveryFailure extends Refusal {
  /** False only where the request certainly had no effect. */
  readonly mayHaveArrived: boolean

  constructor(code: RefusalCode, message: string, mayHaveArrived: boolean, options?: RefusalOptions) {
    super(code, message, options)
    this.mayHaveArrived = mayHaveArrived
  }
}

export function answerTooLarge({ url, maxBytes, limit }: EgressRequest): DeliveryFailure {
  const message = `${new URL(url).href} answered more than ${formatSize(maxBytes)}${limit ? ` (${limit})` : ''}`
  return new DeliveryFailure('too_large', message, true)
}
