import { formatSize } from '../../../config/units.ts'
import { decodeJson, type Json, type JsonObject, parseJson } from '../../../did/json.ts'
import { checkTime } from '../../../did/message-signature.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { type Envelope, readEnvelope, requestId } from '../../../protocol/envelope.ts'
import { fromRpcError, NO_SUCH_METHOD, toRpcError, WireRefusal } from '../../../protocol/errors.ts'
import {
  checkContent,
  meaningDigest,
  type OriginClaim,
  readOriginClaim,
  verifyOrigin,
} from '../../../protocol/origin-proof.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Core } from '../core.ts'
import type { Work } from '../work.ts'
import { Lobby } from './lobby.ts'
import type { Call, Method } from './method.ts'
import { checkNonce } from './nonces.ts'
import { findOutcome, keepOutcome, type Outcome, resultKey } from './results.ts'

export interface Reply {
  text: string
  /** Given where the request was refused, so that a transport can say so in its own way too. */
  refusal?: Refusal
  /** Set where the sender was refused before it had proven who it is. */
  isUnproven?: boolean
}

interface Served {
  method: Method<unknown, unknown>
  service: unknown
}

/** Every envelope comes in through here, whatever carried it. The checks run cheapest first. */
export class Gate {
  readonly lobby: Lobby
  readonly #core: Core
  readonly #methods = new Map<string, Served>()

  constructor(core: Core) {
    this.#core = core
    this.lobby = new Lobby(core)
  }

  add<Input, Service, Stored extends Json>(method: Method<Input, Service, Stored>, service: Service): void {
    this.#methods.set(method.name, { method: method as Method<unknown, unknown>, service })
  }

  get profiles(): string[] {
    return [...new Set([...this.#methods.values()].map(({ method }) => method.profile))]
  }

  /** `bytes` is `undefined` for a request over the size limit. `source` is its address, where that is known. */
  async receive(bytes: Uint8Array | undefined, source?: string): Promise<Reply> {
    const { settings, clock, meters, replicas } = this.#core
    const { limits } = settings
    const startedMs = clock.monotonic()
    let id: string | null = null
    let proven = false
    let name: string | undefined
    try {
      if (replicas.id !== undefined) await replicas.sync()
    } catch (error) {
      const refusal = this.lobby.explain(error)
      return { ...reply(id, { error: toRpcError(refusal) }), refusal }
    }
    await this.lobby.enter()
    try {
      if (bytes === undefined || bytes.length > limits.envelope) {
        throw new Refusal(
          'too_large',
          `the request is larger than ${formatSize(limits.envelope)} (limits.envelope)`,
        )
      }
      this.lobby.checkSource(source)
      const text = decodeJson(bytes)
      const json = parseJson(text, limits.depth)
      id = requestId(json)
      const envelope = readEnvelope(json)
      const { isDeactivated, did } = this.#core.self
      if (isDeactivated) throw new Refusal('gone', `${did} has been deactivated by its owner`)
      const served = this.#find(envelope)
      if (envelope.auth === undefined && served.method.anonymous !== undefined) {
        this.lobby.admitLoad(false)
        return reply(id, { result: await served.method.anonymous(served.service) })
      }
      const claim = readOriginClaim(envelope)
      const call = await this.#authenticate(envelope, { text, json }, claim, served)
      proven = true
      name = served.method.name
      const outcome = await this.#core.transact((work) => this.#decide(work, call, claim, served))
      if ('error' in outcome) {
        const refusal = fromRpcError(outcome.error)
        meters.refusals.inc({ listener: 'public', code: refusal.code })
        return { ...reply(id, { error: outcome.error }), refusal }
      }
      const { method, service } = served
      if (method.answer === undefined) return reply(id, { result: outcome.result })
      const result = await method.answer(call, outcome.result, service)
      return { text: `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}` }
    } catch (error) {
      if (!proven) this.lobby.chargeSource(source)
      const refusal = this.lobby.explain(error)
      return { ...reply(id, { error: toRpcError(refusal) }), refusal, isUnproven: !proven }
    } finally {
      this.lobby.leave()
      const seconds = (clock.monotonic() - startedMs) / 1000
      if (name !== undefined) meters.requests.observe(seconds, 'public', name)
    }
  }

  #find({ method: name, meta }: Envelope): Served {
    const served = this.#methods.get(name)
    if (served === undefined) {
      throw new WireRefusal('unsupported', `there is no method ${quote(name)}; see anp.get_capabilities`, {
        rpc: NO_SUCH_METHOD,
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

  async #authenticate(
    envelope: Envelope,
    received: Call<unknown>['received'],
    claim: OriginClaim,
    { method }: Served,
  ): Promise<Call<unknown>> {
    const { self, settings, clock, lineage } = this.#core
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
    const { caller, known } = await this.lobby.prove(sender, (document, check) =>
      verifyOrigin(envelope, claim, document, check),
    )
    const meaning = method.changesState ? meaningDigest(envelope.body) : ''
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
      outcome = { error: toRpcError(error, isFirst ? 'recorded' : error.retryable ? 'spent' : undefined) }
      this.lobby.record(work, { peer: call.caller.did, method: call.envelope.method }, call.known, error)
    }
    if (isFirst) keepOutcome(this.#core, work, key as string, call, outcome)
    spendNonce()
    return outcome
  }
}

function reply(id: string | null, outcome: { result: Json } | { error: JsonObject }): Reply {
  return { text: JSON.stringify({ jsonrpc: '2.0', id, ...outcome }) }
}
