import type { Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'

const NAMES_A_LIMIT = /\((limits|attachments|messages)\.\w+\)/

const PEERS_LIMIT =
  "That limit is the peer's, not this node's. Send less, or ask its operator to make room or raise it."
const CLOCKS = "This machine's clock or the peer's is wrong. Set both by NTP."

/** A refusal for this node's operator. Both nodes have the same settings, so a peer's must say whose it names. */
export function attributed(refusal: Refusal): { code: string; message: string; hint?: string | undefined } {
  const { code, message, hint } = refusal
  if (!(refusal instanceof WireRefusal && refusal.isPeers && NAMES_A_LIMIT.test(message)))
    return { code, message, hint }
  return { code, message: `at the peer, ${message}`, hint: code === 'clock_skew' ? CLOCKS : PEERS_LIMIT }
}
