import type { DidDocument } from '../../did/document.ts'
import { isObject, type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { type Envelope, frame, type Meta, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { fromRpcError, WireRefusal } from '../../protocol/errors.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import type { Base, Self } from './core.ts'
import type { Documents } from './documents.ts'
import { DeliveryFailure, type EgressResponse } from './egress/egress.ts'
import { Preference } from './preference.ts'
import type { Transfer, TransferAnswer } from './transfer.ts'
import type { Transport } from './transport.ts'
import { Turnstile } from './turnstile.ts'
import { randomHex } from './world.ts'

export interface Outgoing {
  to: string
  method: string
  profile: string
  body: JsonObject
  /** For what changes state: its id, and when it was first to be sent. Both are the same on every retry. */
  operation?: { id: string; createdAtMs: number }
  /** For an application message, and for a method that addresses the peer's service. */
  meta?: Pick<Meta, 'message_id' | 'content_type'> | undefined
  targetKind?: 'service' | undefined
  /** Another name of this node's, for a peer that cannot resolve its DID. */
  as?: Pick<Self, 'did' | 'signer'> | undefined
}

/** A signed request, as the very text that leaves. */
export interface Sealed {
  to: string
  id: string
  text: string
  keyId: string
  /** How long the peer was asked to hold its answer. */
  waitMs: number
}

const PROOF_LIFETIME_S = 300

/** Whether a request that failed with this error could still have had its effect. */
export function mayHaveArrived(error: unknown): boolean {
  if (error instanceof DeliveryFailure) return error.mayHaveArrived
  if (!(error instanceof WireRefusal)) return !(error instanceof Refusal)
  // A write that failed may yet be on the peer's disk, and a replay means that a copy got there first.
  if (['internal', 'unavailable', 'replayed'].includes(error.code)) return true
  // These pass by themselves, after which a late copy of the same envelope would be served.
  return !error.spent && ['clock_skew', 'did_unresolvable', 'rate_limited'].includes(error.code)
}

/** Signs envelopes and sends them, once each. Retrying is the outbox's job. */
export class Wire {
  readonly #base: Base
  readonly #documents: Documents
  readonly #transports: Transport[]
  readonly #turnstile = new Turnstile()
  readonly #preference: Preference
  #sent = 0

  constructor(base: Base, documents: Documents, transports: Transport[]) {
    this.#base = base
    this.#documents = documents
    this.#transports = [...transports]
    this.#preference = new Preference(base.clock)
  }

  add(transport: Transport): void {
    this.#transports.push(transport)
  }

  reaches(peer: DidDocument): boolean {
    return this.#transports.some((transport) => transport.reaches(peer))
  }

  /** Addresses the peer by its latest DID. */
  async sign(outgoing: Outgoing): Promise<Sealed> {
    const { to: known, method, profile, body, operation, targetKind = 'agent' } = outgoing
    const { self, clock, random, lineage } = this.#base
    if (self.isDeactivated && outgoing.as === undefined)
      throw new Refusal('gone', `this node, ${self.did}, has been deactivated`)
    const { did, signer } = outgoing.as ?? self
    const { keyId } = self.signer
    const to = lineage.latest(known)
    const now = clock.now()
    const meta: Meta = {
      profile,
      security_profile: SECURITY_PROFILE,
      sender_did: did,
      target: { kind: targetKind, did: to },
      created_at: timestamp(Math.min(operation?.createdAtMs ?? now, now)),
    }
    if (operation !== undefined) meta.operation_id = operation.id
    if (outgoing.meta !== undefined) Object.assign(meta, outgoing.meta)
    const envelope: Envelope = { method, meta, body }
    const created = Math.floor(now / 1000)
    const proof = { created, expires: created + PROOF_LIFETIME_S, nonce: randomHex(random, 16) }
    envelope.auth = await signOrigin(envelope, signer, proof)
    const id = String(++this.#sent)
    return {
      to,
      id,
      text: JSON.stringify(frame(envelope, id)),
      keyId,
      waitMs: Number(body.wait_ms ?? 0),
    }
  }

  async call(outgoing: Outgoing): Promise<Json> {
    try {
      return await this.send(await this.sign(outgoing))
    } catch (error) {
      const isSuperseded = error instanceof Refusal && error.code === 'did_superseded'
      // No outbox stands behind a read, and it can do no harm twice.
      const hasOtherWay = outgoing.operation === undefined && this.#hasOtherWay(outgoing.to, error)
      if (!isSuperseded && !hasOtherWay) throw error
      return this.send(await this.sign(outgoing))
    }
  }

  /** The peer's result. Its refusal is thrown as a `WireRefusal`. */
  async send(sealed: Sealed): Promise<Json> {
    try {
      return await this.#carry(sealed)
    } catch (error) {
      if (!(error instanceof WireRefusal)) throw error
      if (error.code === 'did_superseded') {
        // The answer is only a hint. The old DID's own document says who follows it.
        this.#documents.doubt(sealed.to)
        await this.#documents.follow(sealed.to).catch(() => {})
      }
      // This node changed its key while the request was on its way.
      if (error.code !== 'bad_signature' || sealed.keyId === this.#base.self.signer.keyId) throw error
      throw new WireRefusal(error.code, error.message, { retryable: true })
    }
  }

  /** One attempt, by the first transport that gets through. */
  async transfer(to: string, transfer: Transfer): Promise<TransferAnswer> {
    const peer = await this.#documents.follow(to)
    return this.#attempt(peer, true, async (transport) => {
      const answer = await (transport as Required<Transport>).transfer(peer, transfer)
      return answer.body === undefined
        ? answer
        : { ...answer, body: this.#watch(transport, peer, answer.body) }
    })
  }

  async *#watch(
    transport: Transport,
    peer: DidDocument,
    body: AsyncIterable<Uint8Array>,
  ): AsyncGenerator<Uint8Array> {
    try {
      yield* body
    } catch (error) {
      this.#preference.note(transport, peer, error)
      throw error
    }
  }

  async #carry({ to, id, text, waitMs }: Sealed): Promise<Json> {
    const { limits, network } = this.#base.settings
    const peer = this.#documents.peek(to) ?? (await this.#documents.follow(to))
    if (peer.did !== to) throw new Refusal('did_superseded', `${to} has been succeeded by ${peer.did}`)
    const timeoutMs = network.timeout + waitMs
    return this.#attempt(peer, false, async (transport) => {
      const response = await transport.send(peer, text, { maxBytes: limits.envelope, timeoutMs })
      await this.#turnstile.enter()
      return readAnswer(response, to, id, limits.depth)
    })
  }

  async #attempt<T>(
    peer: DidDocument,
    isForFile: boolean,
    by: (transport: Transport) => Promise<T>,
  ): Promise<T> {
    let failure: DeliveryFailure | undefined
    for (const transport of this.#preference.order(this.#transports, peer, isForFile)) {
      try {
        return await by(transport)
      } catch (error) {
        this.#preference.note(transport, peer, error)
        // Once a copy may be there, only a freshly signed one is any use, and that is the next attempt's.
        if (!(error instanceof DeliveryFailure) || error.mayHaveArrived || error.code === 'gone') throw error
        // One way that is barred must not end the retries on another that is only down.
        if (failure?.retryable !== true) failure = error
      }
    }
    throw (
      failure ??
      new DeliveryFailure(
        'unsupported',
        `${peer.did} publishes no address at which it can be called`,
        false,
        {
          hint: 'Name a did:key node by a multiaddress, which it shows when it is started with --p2p. For an agent that runs no anp-node, give the URL of its ad.json or agent card.',
        },
      )
    )
  }

  #hasOtherWay(to: string, error: unknown): boolean {
    if (!(error instanceof DeliveryFailure) || error.code !== 'unreachable' || !error.mayHaveArrived)
      return false
    const peer = this.#documents.peek(this.#base.lineage.latest(to))
    return peer !== undefined && this.#preference.order(this.#transports, peer, false).length > 1
  }
}

function readAnswer(
  { status, headers, body }: EgressResponse,
  to: string,
  id: string,
  maxDepth: number,
): Json {
  const retryAfterMs = readRetryAfter(headers['retry-after'], headers.date)
  let json: Json = null
  try {
    json = parseJson(body, maxDepth)
  } catch {
    // A proxy's error page: its status says all that we can use.
  }
  if (isObject(json) && json.jsonrpc === '2.0' && (json.id === id || json.id === null) && status !== 410) {
    if (isObject(json.error)) throw fromRpcError(json.error, retryAfterMs)
    if (status === 200 && json.id === id && json.result !== undefined) return json.result
  }
  const message = `${to} answered HTTP ${status}${status === 200 ? ' with no readable JSON-RPC result' : ''}`
  if (status === 410) throw new DeliveryFailure('gone', `${message}: it is gone for good`, false)
  if (status === 413)
    throw new DeliveryFailure('too_large', `${message}: the request is too large for it`, false)
  const code = status === 429 ? 'rate_limited' : 'unreachable'
  throw new DeliveryFailure(code, message, status < 400 || status >= 500, { retryAfterMs })
}

/** Seconds, or a date, which is taken against the server's own clock. */
export function readRetryAfter(header: unknown, date: unknown): number | undefined {
  if (typeof header !== 'string') return undefined
  const ms = /^\d{1,9}$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.parse(String(date))
  return ms >= 0 ? ms : undefined
}
