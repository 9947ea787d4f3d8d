import { formatSize } from '../../../config/units.ts'
import { decodeJson, type Json, type JsonObject, parseJson } from '../../../did/json.ts'
import { checkTime } from '../../../did/message-signature.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { type Envelope, readEnvelope, requestId } from '../../../protocol/envelope.ts'
import { fromRpcError, toRpcError, WireRefusal } from '../../../protocol/errors.ts'
import {
  checkContent,
  meaningDigest,
  type OriginClaim,
  readOriginClaim,
  verifyOrigin,
} from '../../../protocol/origin-proof.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Core } from '../core.ts'
import { Turnstile } from '../turnstile.ts'
import type { Work } from '../work.ts'
import type { Call, Method } from './method.ts'
import { checkNonce } from './nonces.ts'
import { Rates } from './rates.ts'
import { findOutcome, keepOutcome, type Outcome, resultKey } from './results.ts'

export interface Reply {
  text: string
  /** Given where the request was refused, so that a transport can say so in its own way too. */
  refusal?: Refusal
}

interface Served {
  method: Method<unknown, unknown>
  service: unknown
}

// Refusals of strangers are audited, but only so many: anyone can make them, and the log is for ever.
const STRANGER_AUDIT_COST = 10

/** Every envelope comes in through here, whatever carried it. The checks run cheapest first. */
export class Gate {
  readonly #core: Core
  readonly #rates: Rates
  readonly #methods = new Map<string, Served>()
  readonly #turnstile = new Turnstile()
  #open = 0

  constructor(core: Core) {
    this.#core = core
    this.#rates = new Rates(core.settings.limits, core.clock)
  }

  add<Input, Service, Stored extends Json>(method: Method<Input, Service, Stored>, service: Service): void {
    this.#methods.set(method.name, { method: method as Method<unknown, unknown>, service })
  }

  get profiles(): string[] {
    return [...new Set([...this.#methods.values()].map(({ method }) => method.profile))]
  }

  /** Takes one look-up of a DID that a stranger chose from the strangers' budget. */
  chargeLookup(): void {
    this.#rates.take('lookupRate')
  }

  /** `bytes` is `undefined` for a request over the size limit. `source` is its address, where that is known. */
  async receive(bytes: Uint8Array | undefined, source?: string): Promise<Reply> {
    const { limits } = this.#core.settings
    let id: string | null = null
    let proven = false
    await this.#turnstile.enter()
    this.#open++
    try {
      if (bytes === undefined || bytes.length > limits.envelope) {
        throw new Refusal(
          'too_large',
          `the request is larger than ${formatSize(limits.envelope)} (limits.envelope)`,
        )
      }
      if (source !== undefined) this.#rates.take('strangerRate', source, 0)
      const text = decodeJson(bytes)
      const json = parseJson(text, limits.depth)
      id = requestId(json)
      const envelope = readEnvelope(json)
      const { isDeactivated, did } = this.#core.self
      if (isDeactivated) throw new Refusal('gone', `${did} has been deactivated by its owner`)
      const served = this.#find(envelope)
      if (envelope.auth === undefined && served.method.anonymous !== undefined) {
        this.#admitLoad(false)
        return reply(id, { result: await served.method.anonymous(served.service) })
      }
      const claim = readOriginClaim(envelope)
      const call = await this.#authenticate(envelope, { text, json }, claim, served)
      proven = true
      const outcome = await this.#core.transact((work) => this.#decide(work, call, claim, served))
      if ('error' in outcome)
        return { ...reply(id, { error: outcome.error }), refusal: fromRpcError(outcome.error) }
      const { method, service } = served
      if (method.answer === undefined) return reply(id, { result: outcome.result })
      const result = await method.answer(call, outcome.result, service)
      return { text: `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}` }
    } catch (error) {
      // An address pays only for what it could not prove, so a peer's honest traffic never counts here.
      if (!proven && source !== undefined) this.#rates.allows('strangerRate', source)
      const refusal = this.#explain(error)
      return { ...reply(id, { error: toRpcError(refusal) }), refusal }
    } finally {
      this.#open--
    }
  }

  #find({ method: name, meta }: Envelope): Served {
    const served = this.#methods.get(name)
    if (served === undefined) {
      const rpc = [-32601, 'anpnode.method_not_found'] as const
      throw new WireRefusal('unsupported', `there is no method ${quote(name)}; see anp.get_capabilities`, {
        rpc,
      })
    }
    if (meta.profile !== served.method.profile) {
      const rpc = [1001, 'anp.unsupported_profile'] as const
      throw new WireRefusal('unsupported', `${name} belongs to the profile ${served.method.profile}`, { rpc })
    }
    if (served.method.changesState && meta.operation_id === undefined) {
      throw new Refusal('invalid_input', `${name} changes state, so it needs meta.operation_id`)
    }
    return served
  }

  // Strangers may fill only half of the places, so that they cannot keep a known peer out.
  #admitLoad(known: boolean): void {
    const { openRequests } = this.#core.settings.limits
    if (this.#open > (known ? openRequests : Math.ceil(openRequests / 2))) {
      const message = 'too many requests are open at once (limits.openRequests); slow down'
      throw new Refusal('rate_limited', message, { retryAfterMs: 1000 })
    }
    if (!known) this.#rates.take('strangerRate')
  }

  async #authenticate(
    envelope: Envelope,
    received: Call<unknown>['received'],
    claim: OriginClaim,
    { method }: Served,
  ): Promise<Call<unknown>> {
    const { self, settings, clock, documents, outbox, lineage } = this.#core
    const { sender, target } = claim
    const kind = method.isForService ? 'service' : 'agent'
    if (target.did !== self.did && lineage.same(target.did, self.did)) {
      const details = { requested_did: target.did, current_did: self.did }
      throw new WireRefusal('did_superseded', `${target.did} has been succeeded by ${self.did}`, { details })
    }
    if (target.did !== self.did || (target.kind !== kind && method.anonymous === undefined)) {
      throw new Refusal(
        'wrong_recipient',
        `the envelope is for the ${target.kind} ${target.did}, not the ${kind} ${self.did}`,
      )
    }
    checkTime(claim.input, clock.now(), {
      maxAgeMs: settings.limits.proofAge,
      maxAheadMs: settings.limits.clockAhead,
    })
    checkContent(envelope, claim)
    const input = readShape(method.input, envelope.body, 'the body')

    // Anyone can invent DIDs under a domain, so a domain rule counts only once the document is at hand.
    const standing = this.#core.standing(sender)
    const atHand = sender.startsWith('did:key:') || documents.peek(sender) !== undefined
    const trusted = standing === 'named' || (standing === 'grouped' && atHand)
    this.#admitLoad(trusted)
    if (!trusted && !atHand) this.chargeLookup()
    const caller = await documents.check(sender, (document) => {
      verifyOrigin(envelope, claim, document)
      return document
    })
    // Charged only now, so that a forged name cannot spend a peer's share.
    if (trusted) {
      this.#rates.take('peerRate', sender)
      this.#rates.take('rate')
    }
    for (const name of lineage.namesOf(sender)) outbox.wake(name)
    const meaning = method.changesState ? meaningDigest(envelope.body) : ''
    // Its document may just have shown it to be the successor of a known peer.
    const known = (standing ?? this.#core.standing(sender)) !== undefined
    return { caller, known, input, envelope, received, meaning }
  }

  /** Nonce, idempotence and the method, as one unit of work. A refusal spends the nonce too. */
  async #decide(
    work: Work,
    call: Call<unknown>,
    claim: OriginClaim,
    { method, service }: Served,
  ): Promise<Outcome> {
    const spendNonce = await checkNonce(this.#core, work, claim)
    const key = method.changesState ? resultKey(call) : undefined
    let outcome: Outcome | undefined
    let isFirst = false
    try {
      outcome = key === undefined ? undefined : await findOutcome(this.#core, work, key, call)
      isFirst = key !== undefined && outcome === undefined
      outcome ??= { result: await method.handle(call, work, service) }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      work.discard()
      isFirst &&= !error.retryable
      outcome = { error: toRpcError(error, isFirst) }
      this.#record(work, call, error)
    }
    if (isFirst) keepOutcome(this.#core, work, key as string, call, outcome)
    spendNonce()
    return outcome
  }

  #record(work: Work, { caller, known, envelope }: Call<unknown>, refusal: Refusal): void {
    const { code } = refusal
    const { credential, issuer } = ((refusal instanceof WireRefusal && refusal.details) || {}) as Record<
      string,
      string
    >
    const facts = { peer: caller.did, method: envelope.method, code, credential, issuer }
    // A status that cannot be had passes, but it is a decision on trust all the same.
    if (
      (refusal.retryable && code !== 'status_unknown') ||
      !(known || this.#rates.allows('lookupRate', 'audit', STRANGER_AUDIT_COST))
    )
      return
    work.audit('request.refused', facts)
    work.onEnd((committed) => committed && this.#core.log.info('request.refused', facts))
  }

  #explain(error: unknown): Refusal {
    const { log } = this.#core
    if (error instanceof Refusal) {
      log.debug('request.refused', { code: error.code })
      return error
    }
    log.error('request.failed', { reason: (error as Error).stack ?? messageOf(error) })
    return new Refusal('internal', 'the node failed; its log says why')
  }
}

function reply(id: string | null, outcome: { result: Json } | { error: JsonObject }): Reply {
  return { text: JSON.stringify({ jsonrpc: '2.0', id, ...outcome }) }
}
