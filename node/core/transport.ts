import { documentUrl } from '../../did/did.ts'
import type { DidDocument } from '../../did/document.ts'
import type { Egress, EgressResponse } from './egress/egress.ts'
import { transferByHttps } from './https-transfer.ts'
import type { Transfer, TransferAnswer } from './transfer.ts'

/** Carries the bytes of an envelope to a peer, and authenticates the answer as that peer's. */
export interface Transport {
  /** Whether the document gives an address for this transport. */
  reaches(peer: DidDocument): boolean
  /** Whether to try it before the others for this peer's envelopes. */
  isPreferred?(peer: DidDocument): boolean
  send(
    peer: DidDocument,
    text: string,
    limits: { maxBytes: number; timeoutMs: number },
  ): Promise<EgressResponse>
  /** A failure is a `DeliveryFailure`. It has no time limit but the signal's. */
  transfer?(peer: DidDocument, transfer: Transfer): Promise<TransferAnswer>
}

export const MESSAGE_SERVICE = 'ANPMessageService'

export function httpsTransport(egress: Egress): Transport {
  const sources = new WeakMap<DidDocument, string>()
  return {
    reaches: (peer) => peer.service(MESSAGE_SERVICE) !== undefined,
    transfer: (peer, transfer) => transferByHttps(egress, peer, transfer),
    send(peer, body, { maxBytes, timeoutMs }) {
      if (!sources.has(peer)) sources.set(peer, documentUrl(peer.did))
      const url = peer.service(MESSAGE_SERVICE) as string
      return egress.request({ url, source: sources.get(peer), body, maxBytes, timeoutMs })
    },
  }
}
