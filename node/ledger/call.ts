import type { Json, JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { LEDGER_PROFILE } from '../../protocol/ledger.ts'
import type { Ledger } from './ledger.ts'

export async function call(
  { core, peers }: Ledger,
  to: string,
  verb: 'deliver' | 'collect' | 'receipt',
  body: JsonObject,
): Promise<Json> {
  peers.checkUnblocked(to)
  try {
    return await core.wire.call({ to, method: `anpnode.ledger.${verb}`, profile: LEDGER_PROFILE, body })
  } catch (error) {
    if (!(error instanceof WireRefusal)) throw error
    // Something on the way sent it twice, and each of these may be repeated.
    if (error.code === 'replayed') throw new WireRefusal(error.code, error.message, { retryable: true })
    if (error.code !== 'unsupported') throw error
    throw new Refusal('unsupported', `${to} keeps no ledger: its node lacks ${LEDGER_PROFILE}`, {
      hint: 'Ask its operator to upgrade anp-node.',
    })
  }
}
