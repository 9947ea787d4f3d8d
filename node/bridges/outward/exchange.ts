// One JSON-RPC request to another's server, and what its answer says of whether it was carried out.

import { isObject, type Json, type JsonObject, parseJson, valueAt } from '../../../did/json.ts'
import { messageOf, quote, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { DeliveryFailure, type EgressResponse } from '../../core/egress/egress.ts'
import { MAX_RETRY_AFTER_MS } from '../../core/outbox/lane.ts'
import { readRetryAfter } from '../../core/wire.ts'
import type { Protocol } from '../../tasks/index.ts'

const MAX_QUOTED = 300

const NODES_REFUSALS: RefusalCode[] = ['forbidden', 'terms_required', 'credential_required', 'invalid_input']

/** Why a node that is called by a bridge refused a task, in either protocol. */
function nodeCodeIn(data: Json | undefined): RefusalCode | undefined {
  const isOfTask = valueAt(data, 'details.task_id') !== undefined
  const [info] = Array.isArray(data) ? data : []
  const said = isObject(info) && info.domain === 'anp-node' ? info.reason : valueAt(data, 'details.code')
  return NODES_REFUSALS.find((code) => !isOfTask && (code === said || code.toUpperCase() === said))
}

export function retryAfterOf(headers: EgressResponse['headers']): number {
  return Math.min(readRetryAfter(headers['retry-after'], headers.date) ?? 0, MAX_RETRY_AFTER_MS)
}

/** The server's own JSON-RPC error. */
export class RemoteError extends Refusal {
  readonly number: number | undefined
  readonly data: JsonObject
  readonly #isNodes: boolean

  constructor({ code, message, data }: JsonObject) {
    const text = typeof message === 'string' ? message.slice(0, 1000).toWellFormed() : 'no reason was given'
    const number = typeof code === 'number' ? code : undefined
    const own = nodeCodeIn(data)
    const usual = number === -32602 ? 'invalid_input' : number === -32601 ? 'not_found' : 'handler_failed'
    super(own ?? usual, `the agent said: ${text}`)
    this.#isNodes = own !== undefined
    this.number = number
    this.data = isObject(data) ? data : {}
  }

  /** Whether it was refused as it came. OpenANP gives a handler's own errors the numbers of a bad request. */
  wasRefused(protocol: Protocol): boolean {
    const numbers =
      protocol === 'anp' ? [-32601] : [-32700, -32600, -32601, -32602, -32004, -32005, -32008, -32009]
    return this.#isNodes || numbers.includes(this.number ?? 0)
  }
}

function reasonIn(body: Uint8Array): string {
  try {
    const { detail, error } = parseJson(body) as JsonObject
    const reason = detail ?? (isObject(error) ? error.message : error)
    return typeof reason === 'string' ? `: ${quote(reason, MAX_QUOTED)}` : ''
  } catch {
    return ''
  }
}

export function notAdmitted(url: string, { status, body }: EgressResponse): Refusal {
  return new DeliveryFailure('unauthorized', `${url} answered HTTP ${status}${reasonIn(body)}`, false, {
    hint: "An A2A agent may want a token: anp-node peer add NAME URL --token @FILE. An ANP agent must admit this node's DID, and be able to fetch its document over https.",
  })
}

/** The result. A `DeliveryFailure` says whether the request may have had its effect all the same. */
export function readResult(url: string, response: EgressResponse, maxDepth: number): Json {
  const { status, headers, body } = response
  const said = `${url} answered HTTP ${status}`
  if (status === 401 || status === 403) throw notAdmitted(url, response)
  if (status === 429)
    throw new DeliveryFailure('rate_limited', said, false, { retryAfterMs: retryAfterOf(headers) || 1000 })
  let json: Json = null
  let fault = 'no JSON-RPC result'
  try {
    json = parseJson(body, maxDepth)
  } catch (error) {
    // The parser may quote a body that is no answer, which whoever named the URL must not get to read.
    if (error instanceof Refusal && error.code !== 'invalid_json')
      fault = `an answer that cannot be read: ${messageOf(error)}`
  }
  if (isObject(json) && isObject(json.error) && status < 500) throw new RemoteError(json.error)
  if (status === 200) {
    if (isObject(json) && json.result !== undefined) return json.result
    throw new DeliveryFailure('invalid_output', `${said} with ${fault}`, true)
  }
  if (status >= 500 || status < 300 || status === 408)
    throw new DeliveryFailure('unreachable', said + reasonIn(body), true)
  if (status >= 400)
    throw new DeliveryFailure(status === 413 ? 'too_large' : 'unsupported', said + reasonIn(body), false)
  throw new DeliveryFailure('unsupported', `${said}, a redirect, which is never followed`, status === 303)
}

export const requestText = (id: string, method: string, params: unknown): string =>
  JSON.stringify({ jsonrpc: '2.0', id, method, params })
