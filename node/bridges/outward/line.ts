// The requests of one delegated task, through the egress guard.
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { DeliveryFailure } from '../../core/egress/egress.ts'
import { maxValueBytes } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { A2aClient } from './a2a-client.ts'
import { readResult } from './exchange.ts'
import type { A2aEndpoint } from './remote.ts'
import type { BridgedTask } from './reports.ts'

/** Files come in base64, and JSON may come indented. */
const ANSWER_ROOM = 2

interface Options {
  timeoutMs?: number
  signal?: AbortSignal
  headers?: Record<string, string>
}

export async function post(
  { core, describer }: Bridges,
  { address, bridge }: BridgedTask,
  url: string,
  body: string,
  { timeoutMs = core.settings.network.timeout, signal, headers }: Options = {},
): Promise<Json> {
  const { limits } = core.settings
  const credentials = await describer.credentials(address, bridge.protocol, { method: 'POST', url, body })
  const request = { url, source: address, body, timeoutMs, signal, headers: { ...headers, ...credentials } }
  const response = await core.egress.request({ ...request, maxBytes: maxValueBytes(limits) * ANSWER_ROOM })
  return readResult(url, response, limits.depth)
}

export function clientFor(bridges: Bridges, task: BridgedTask, options?: Options): A2aClient {
  const endpoint = task.bridge.endpoint as A2aEndpoint
  return new A2aClient(endpoint, (body, headers) =>
    post(bridges, task, endpoint.url, body, { ...options, headers }),
  )
}

/** Whether a request that failed so could still be carried out, or have been. */
export const isInDoubt = (error: unknown): boolean =>
  error instanceof DeliveryFailure ? error.mayHaveArrived : !(error instanceof Refusal)
