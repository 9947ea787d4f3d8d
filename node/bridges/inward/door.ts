// What plain ANP and A2A share on the way in: JSON-RPC, and the one write that decides a request.
import { formatSize } from '../../../config/units.ts'
import { isObject, type JsonObject, parseJson } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { INVALID_REQUEST, type RpcCode, WireRefusal } from '../../../protocol/errors.ts'
import type { Core } from '../../core/core.ts'
import type { Answer, Knock } from '../../core/endpoint.ts'
import { checkNonce } from '../../core/gate/nonces.ts'
import type { Work } from '../../core/work.ts'
import type { Caller } from '../../tasks/index.ts'

export const INVALID_PARAMS: RpcCode = [-32602, 'anpnode.invalid_params']

export interface Visitor extends Caller {
  /** Given where it signed the request. */
  claim?: Parameters<typeof checkNonce>[2]
}

export type RpcId = string | number | null

export interface RpcRequest {
  id: RpcId
  method: string
  params: JsonObject
}

export const JSON_TYPE = { 'content-type': 'application/json', 'cache-control': 'no-store' }
const STATUSES: Record<string, number> = { too_large: 413, rate_limited: 429, unavailable: 503 }

export function bodyOf({ settings, gate }: Core, { body, source }: Knock): Uint8Array {
  if (body === undefined) {
    const message = `the request is larger than ${formatSize(settings.limits.envelope)} (limits.envelope)`
    throw new Refusal('too_large', message)
  }
  gate.lobby.checkSource(source)
  return body
}

export function readRpc({ settings }: Core, body: Uint8Array): RpcRequest {
  const json = parseJson(body, settings.limits.depth)
  const { jsonrpc, id, method, params } = isObject(json) ? json : ({} as JsonObject)
  if (jsonrpc !== '2.0' || typeof method !== 'string' || (typeof id !== 'string' && typeof id !== 'number')) {
    const message = 'send one JSON-RPC 2.0 request with an id; batches and notifications are not served'
    throw new WireRefusal('invalid_input', message, { rpc: INVALID_REQUEST })
  }
  if (!isObject(params ?? {}))
    throw new WireRefusal('invalid_input', 'params must be an object of named values', {
      rpc: INVALID_PARAMS,
    })
  return { id, method, params: (params ?? {}) as JsonObject }
}

export const rpcText = (id: RpcId, outcome: { result: unknown } | { error: unknown }): string =>
  JSON.stringify({ jsonrpc: '2.0', id, ...outcome })

/** The SDKs read an error only from a 200. Those that mean "not now, or not this size" have a status too. */
export function refusing({ code, retryAfterMs }: Refusal, body: string): Answer {
  const retry: Answer['headers'] =
    retryAfterMs === undefined ? {} : { 'retry-after': String(Math.ceil(retryAfterMs / 1000)) }
  return { status: STATUSES[code] ?? 200, headers: { ...JSON_TYPE, ...retry }, body }
}

/** Does a request in one write, as the gate does an envelope. A refusal is audited, and spends the nonce too. */
export async function decide<T>(
  core: Core,
  { name, known, claim }: Visitor,
  method: string,
  act: (work: Work) => Promise<T> | T,
): Promise<T> {
  const outcome = await core.transact(async (work) => {
    const spendNonce = claim && (await checkNonce(core, work, claim))
    try {
      return { result: await act(work) }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      work.discard()
      core.gate.lobby.record(work, { peer: name, method }, known, error)
      return error
    } finally {
      spendNonce?.()
    }
  })
  if (outcome instanceof Refusal) throw outcome
  return outcome.result
}
