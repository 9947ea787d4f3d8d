import { documentUrl } from '../../did/did.ts'
import type { DidDocument } from '../../did/document.ts'
import { DeliveryFailure, type Egress } from './egress/egress.ts'
import type { Transfer, TransferAnswer } from './transfer.ts'

const BAD_GATEWAY = [502, 504]

export async function transferByHttps(
  egress: Egress,
  peer: DidDocument,
  transfer: Transfer,
): Promise<TransferAnswer> {
  if (egress.transfer === undefined || !/^https?:/i.test(transfer.uri))
    throw new DeliveryFailure('unsupported', `${peer.did} gives no HTTPS address for this file`, false)
  const answer = await egress.transfer(transfer, documentUrl(peer.did))
  if (!BAD_GATEWAY.includes(answer.status)) return answer
  // A proxy with no node behind it, where another transport may still get through.
  const message = `${peer.did} answered HTTP ${answer.status}`
  throw new DeliveryFailure('unreachable', message, transfer.body !== undefined)
}
