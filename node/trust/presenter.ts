import { isObject, type Json } from '../../did/json.ts'
import { type Ask, Asks } from '../../protocol/credential-rule.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import type { Outgoing } from '../core/wire.ts'
import type { Trust } from './trust.ts'

export interface Answered {
  result: Json
  /** The handles of the credentials that went with the request. */
  shown: string[]
  /** What the other side asked to see. */
  asks: Ask[]
}

/** Makes a request that changes nothing, and makes it again with the credentials that its answer asks for. */
export class Presenter {
  readonly #trust: Trust

  constructor(trust: Trust) {
    this.#trust = trust
  }

  async call(outgoing: Outgoing): Promise<Answered> {
    const { core, wallet } = this.#trust
    let shown: string[] = []
    let outcome = await this.#send(outgoing, shown)
    const asks = asksIn(outcome)
    shown = wallet.select(asks)
    if (shown.length > 0) outcome = await this.#send(outgoing, shown)
    if (outcome instanceof WireRefusal && asks.length > 0 && outcome.code !== 'credential_revoked') {
      // Their issuer may have changed its key or DID, which the other side has seen and this node has not.
      const before = JSON.stringify(wallet.secured(shown))
      await wallet.renew(({ types, issuer }) => {
        const isAsked = asks.some(({ type }) => types.includes(type))
        if (isAsked) core.documents.doubt(issuer)
        return isAsked
      })
      shown = wallet.select(asks)
      if (JSON.stringify(wallet.secured(shown)) !== before) outcome = await this.#send(outgoing, shown)
    }
    if (outcome instanceof WireRefusal) throw outcome
    return { result: outcome, shown, asks }
  }

  async #send(outgoing: Outgoing, shown: string[]): Promise<Json | WireRefusal> {
    const { core, wallet } = this.#trust
    const body = shown.length === 0 ? outgoing.body : { ...outgoing.body, credentials: wallet.secured(shown) }
    try {
      return await core.wire.call({ ...outgoing, body })
    } catch (error) {
      if (error instanceof WireRefusal && !error.retryable) return error
      throw error
    }
  }
}

function asksIn(outcome: Json | WireRefusal): Ask[] {
  const given =
    outcome instanceof WireRefusal ? outcome.details?.required : isObject(outcome) && outcome.x_required
  return Asks.safeParse(given).data ?? []
}
