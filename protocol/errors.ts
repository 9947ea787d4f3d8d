import { isObject, type Json, type JsonObject } from '../did/json.ts'
import { Refusal, type RefusalCode, type RefusalOptions } from '../did/refusal.ts'

/** An error's number on the wire, and its `anp_code`. */
export type RpcCode = readonly [code: number, name: string]

const SHAPE: RpcCode = [1003, 'anp.invalid_params_shape']
const UNAUTHORIZED: RpcCode = [1005, 'anp.unauthorized']
const UNAVAILABLE: RpcCode = [1012, 'anp.temporarily_unavailable']
const OTHER: RpcCode = [9000, 'anpnode.refused']

const RPC_CODES: Partial<Record<RefusalCode, RpcCode>> = {
  invalid_json: [-32700, 'anpnode.invalid_json'],
  internal: [-32603, 'anpnode.internal'],
  invalid_input: SHAPE,
  unauthorized: UNAUTHORIZED,
  bad_signature: UNAUTHORIZED,
  forbidden: [1006, 'anp.forbidden'],
  not_found: [1007, 'anp.target_not_found'],
  idempotency_conflict: [1008, 'anp.idempotency_conflict'],
  rate_limited: [1011, 'anp.rate_limited'],
  unavailable: UNAVAILABLE,
  wrong_recipient: [1014, 'anp.invalid_target_binding'],
  did_superseded: [1019, 'anp.did_superseded'],
  too_large: [9001, 'anpnode.too_large'],
  too_deep: [9002, 'anpnode.too_deep'],
  duplicate_key: [9003, 'anpnode.duplicate_key'],
  inexact_number: [9004, 'anpnode.inexact_number'],
  clock_skew: [9005, 'anpnode.clock_skew'],
  replayed: [9006, 'anpnode.replayed'],
  did_unresolvable: [9007, 'anpnode.did_unresolvable'],
  stale: [9008, 'anpnode.stale'],
  terms_required: [9009, 'anpnode.terms_required'],
  expired: [9010, 'anpnode.expired'],
  conflict: [9011, 'anpnode.conflict'],
  credential_required: [9012, 'anpnode.credential_required'],
  credential_invalid: [9013, 'anpnode.credential_invalid'],
  credential_revoked: [9014, 'anpnode.credential_revoked'],
  status_unknown: [9015, 'anpnode.status_unknown'],
  grant_revoked: [9016, 'anpnode.grant_revoked'],
  grant_expired: [9017, 'anpnode.grant_expired'],
  forgotten: [9018, 'anpnode.forgotten'],
}

interface WireOptions extends RefusalOptions {
  rpc?: RpcCode | undefined
  retryable?: boolean
  recorded?: boolean
  spent?: boolean
  isPeers?: boolean
  details?: JsonObject | undefined
}

/** A refusal as it travels between nodes. */
export class WireRefusal extends Refusal {
  readonly rpc: RpcCode | undefined
  /**
   * Whether the receiver stored this as the operation's result. Only then does it speak for earlier
   * attempts too; any other refusal says no more than that this one had no effect.
   */
  readonly recorded: boolean
  /** Whether a refusal that passes used up its request's nonce, so that no copy of that can be served later. */
  readonly spent: boolean
  /** Whether a peer said it. Otherwise this node made it, to say to one. */
  readonly isPeers: boolean
  /** What travels in `error.data.details` beside the code. */
  readonly details: JsonObject | undefined
  readonly #retryable: boolean | undefined

  constructor(code: RefusalCode, message: string, options: WireOptions = {}) {
    super(code, message, options)
    this.rpc = options.rpc
    this.recorded = options.recorded ?? false
    this.spent = options.spent ?? false
    this.isPeers = options.isPeers ?? false
    this.details = options.details
    this.#retryable = options.retryable
  }

  override get retryable(): boolean {
    return this.#retryable ?? super.retryable
  }
}

export function toRpcError(refusal: Refusal, mark?: 'recorded' | 'spent'): JsonObject {
  const own = refusal instanceof WireRefusal ? refusal.rpc : undefined
  const [code, name] = own ?? RPC_CODES[refusal.code] ?? OTHER
  const details: JsonObject = {
    ...(refusal instanceof WireRefusal ? refusal.details : {}),
    code: refusal.code,
  }
  if (mark !== undefined) details[mark] = true
  if (refusal.retryAfterMs !== undefined) details.retry_after_ms = String(Math.ceil(refusal.retryAfterMs))
  if (refusal.waitsAlone) details.waits_alone = true
  return {
    code,
    message: refusal.message.toWellFormed(),
    data: { anp_code: name, retryable: refusal.retryable, details },
  }
}

const MAX_MESSAGE_LENGTH = 1000

/** Reads a peer's error. A code that a later version added is kept as it is. */
export function fromRpcError(error: Json | undefined, retryAfterMs?: number): WireRefusal {
  const { code: number, message, data } = isObject(error) ? error : ({} as JsonObject)
  const { retryable, details, anp_code: name } = isObject(data) ? data : ({} as JsonObject)
  const { code, recorded, spent, retry_after_ms: after } = isObject(details) ? details : ({} as JsonObject)
  const byNumber = Object.entries(RPC_CODES).find(([, rpc]) => rpc[0] === number)?.[0] ?? 'unsupported'
  // Codes index plain tables, in which "constructor" would find a function.
  const isCode = typeof code === 'string' && /^[a-z_]{1,40}$/.test(code) && !(code in Object.prototype)
  return new WireRefusal(
    (isCode ? code : byNumber) as RefusalCode,
    typeof message === 'string' ? message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed() : 'no reason was given',
    {
      rpc: typeof number === 'number' && typeof name === 'string' ? [number, name] : undefined,
      retryable: retryable === true,
      recorded: recorded === true,
      spent: spent === true,
      isPeers: true,
      waitsAlone: isObject(details) && details.waits_alone === true,
      details:
        isObject(details) && details.required !== undefined ? { required: details.required } : undefined,
      retryAfterMs: typeof after === 'string' && /^\d{1,9}$/.test(after) ? Number(after) : retryAfterMs,
    },
  )
}

export const INVALID_REQUEST: RpcCode = [-32600, 'anpnode.invalid_request']
export const NO_SUCH_METHOD: RpcCode = [-32601, 'anpnode.method_not_found']

const UNADMITTED = ['forbidden', 'credential_required', 'credential_invalid', 'credential_revoked']

export const isUnadmitted = (error: unknown): boolean =>
  error instanceof WireRefusal && UNADMITTED.includes(error.code)
