export type RefusalCode =
  | 'bad_signature'
  | 'budget_exceeded'
  | 'clock_skew'
  | 'conflict'
  | 'credential_invalid'
  | 'credential_required'
  | 'credential_revoked'
  | 'did_superseded'
  | 'did_unresolvable'
  | 'digest_mismatch'
  | 'duplicate_effect'
  | 'duplicate_key'
  | 'expired'
  | 'fenced'
  | 'forbidden'
  | 'forgotten'
  | 'forked'
  | 'gate_failed'
  | 'gone'
  | 'grant_expired'
  | 'grant_revoked'
  | 'handler_failed'
  | 'idempotency_conflict'
  | 'inexact_number'
  | 'internal'
  | 'interrupted'
  | 'invalid_input'
  | 'invalid_json'
  | 'invalid_output'
  | 'invalid_schema'
  | 'lease_lost'
  | 'needs_review'
  | 'not_found'
  | 'price_exceeded'
  | 'rate_limited'
  | 'replayed'
  | 'secret_detected'
  | 'stale'
  | 'status_unknown'
  | 'terms_required'
  | 'too_deep'
  | 'too_large'
  | 'unauthorized'
  | 'unavailable'
  | 'unreachable'
  | 'unsupported'
  | 'wrong_passphrase'
  | 'wrong_recipient'

const RETRYABLE: ReadonlySet<RefusalCode> = new Set([
  'clock_skew',
  'did_superseded',
  'did_unresolvable',
  'internal',
  'rate_limited',
  'status_unknown',
  'unavailable',
  'unreachable',
])

export interface RefusalOptions {
  /** What to do about it. It is for this node's operator, and never sent to a peer. */
  hint?: string | undefined
  retryAfterMs?: number | undefined
  /** The wait is for this request alone, as when it does not fit a quota. Others need not slow down. */
  waitsAlone?: boolean | undefined
  cause?: unknown
}

/** Someone else's mistake, or a limit. Programs branch on the code; people read the message. */
export class Refusal extends Error {
  override name = 'Refusal'
  readonly code: RefusalCode
  readonly hint: string | undefined
  readonly retryAfterMs: number | undefined
  readonly waitsAlone: boolean

  constructor(code: RefusalCode, message: string, options: RefusalOptions = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause })
    this.code = code
    this.hint = options.hint
    this.retryAfterMs = options.retryAfterMs
    this.waitsAlone = options.waitsAlone ?? false
  }

  /** Whether the same request may succeed later. */
  get retryable(): boolean {
    return RETRYABLE.has(this.code)
  }
}

/** Quotes someone else's text for a message: escaped, and short enough to read. */
export function quote(text: string, maxLength = 120): string {
  return JSON.stringify(text.length > maxLength ? `${text.slice(0, maxLength)}…` : text)
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The `code` of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code
  return typeof code === 'string' ? code : undefined
}
