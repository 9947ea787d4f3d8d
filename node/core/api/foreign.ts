import type { JsonObject } from '../../../did/json.ts'
import type { Principal } from './operation.ts'

export interface ForeignRequest {
  principal: Principal
  signal: AbortSignal
  url: URL
  params: Record<string, string>
  headers: Headers
  body: JsonObject
}

/** A route of the local API whose path and shapes another protocol has fixed. It takes an agent token. */
export interface ForeignRoute {
  name: string
  route: string
  summary: string
  isRead?: boolean
  /** Events are sent as server-sent ones, for as long as the token holds. `undefined` only keeps the connection alive. */
  handle(request: ForeignRequest): Promise<Response | AsyncIterable<object | undefined>>
}
