// A2A, inward: who is calling, in which version, and which method.

import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import {
  Id,
  METHODS,
  type MethodName,
  VERSION_HEADER,
  type Version,
  versionOf,
} from '../../../protocol/a2a/objects.ts'
import { INVALID_REQUEST, NO_SUCH_METHOD, toRpcError, WireRefusal } from '../../../protocol/errors.ts'
import { TOKEN_RULE } from '../../../protocol/rules.ts'
import { readShape } from '../../../protocol/shape.ts'
import { isFinal } from '../../../protocol/task.ts'
import type { Core } from '../../core/core.ts'
import type { Answer, Knock } from '../../core/endpoint.ts'
import { cancellation, finish, type WorkerTask } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import {
  bodyOf,
  decide,
  INVALID_PARAMS,
  JSON_TYPE,
  type RpcId,
  type RpcRequest,
  readRpc,
  refusing,
  rpcText,
  type Visitor,
} from '../inward/door.ts'
import { whenNeeded } from '../inward/waiting.ts'
import { listTasks } from './list.ts'
import { createPush, deletePush, getPush, listPushes } from './push.ts'
import { type A2aTask, ANONYMOUS, a2aError, type Call, requireOwn } from './record.ts'
import { HistoryLength, send } from './send.ts'
import { streamTask } from './stream.ts'
import { viewTask, wrapped } from './view.ts'

const EVENTS_TYPE = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store',
  'x-accel-buffering': 'no',
}
const TaskParams = z.object({ id: Id, historyLength: HistoryLength })

type Streamed = 'SendMessage' | 'SendStreamingMessage' | 'SubscribeToTask'

const PLAIN: Record<Exclude<MethodName, Streamed>, (call: Call, params: JsonObject) => Promise<unknown>> = {
  async GetTask(call, params) {
    const { id, historyLength } = readShape(TaskParams, params, 'the params')
    return viewTask(call.bridges, await requireOwn(call, id), call.version, { historyLength })
  },
  async CancelTask(call, params) {
    const { bridges, caller, method, version } = call
    const { id } = readShape(TaskParams, params, 'the params')
    const task = await decide(bridges.core, caller, method, async (work) => {
      const found = await requireOwn(call, id, work)
      if (!isFinal(found.state)) await finish(bridges.tasks, work, found, cancellation('requester'))
      else if (found.state !== 'canceled')
        throw a2aError('TASK_NOT_CANCELABLE', `the task is already ${found.state}`)
      return found
    })
    return viewTask(bridges, task, version)
  },
  ListTasks: listTasks,
  CreateTaskPushNotificationConfig: createPush,
  GetTaskPushNotificationConfig: getPush,
  ListTaskPushNotificationConfigs: listPushes,
  DeleteTaskPushNotificationConfig: deletePush,
  async GetExtendedAgentCard({ bridges, caller, version, skill }) {
    if (caller.name === ANONYMOUS) throw new Refusal('forbidden', 'the extended card needs a token')
    return bridges.cards.for(version, skill, caller.name)
  },
}

const tokenOf = ({ headers }: Knock): string | undefined => {
  const header = headers.get('authorization')
  return header === null ? undefined : (/^Bearer +(\S+)$/i.exec(header)?.[1] ?? '')
}

function admitCaller({ api, gate: { lobby } }: Core, knock: Knock): Visitor {
  const token = tokenOf(knock)
  if (token === undefined) {
    lobby.admitLoad(false)
    return { name: ANONYMOUS, known: false }
  }
  const name = api.tokens.findCaller(token)
  if (name === undefined)
    throw new Refusal(
      'unauthorized',
      'this is not a token that the operator issued for A2A, or it was revoked',
    )
  lobby.admitLoad(true)
  lobby.chargePeer(TOKEN_RULE + name)
  return { name: TOKEN_RULE + name, known: true }
}

/** The two versions name no method alike, so the name says which is spoken even where the header is missing. */
function readMethod({ headers }: Knock, name: string): { method: MethodName; version: Version } {
  const asked = headers.get(VERSION_HEADER)
  if (asked && versionOf(asked) === undefined)
    throw a2aError('VERSION_NOT_SUPPORTED', `A2A ${quote(asked, 20)} is not spoken here; use 1.0 or 0.3`)
  const [method] = Object.entries(METHODS).find((names) => names.includes(name)) ?? []
  if (method !== undefined) return { method: method as MethodName, version: method === name ? '1.0' : '0.3' }
  throw new WireRefusal('not_found', `A2A has no method ${quote(name)}`, { rpc: NO_SUCH_METHOD })
}

async function answer(call: Call, { id, params }: RpcRequest, knock: Knock): Promise<Answer> {
  const { bridges, caller, version } = call
  const method = call.method as MethodName
  const token = tokenOf(knock)
  const mayGoOn = (): boolean =>
    token === undefined || bridges.core.api.tokens.findCaller(token) !== undefined
  const vigil = { caller, signal: knock.signal, mayGoOn }
  const events = (task: A2aTask, endsAtQuestion: boolean): Answer => ({
    status: 200,
    headers: EVENTS_TYPE,
    body: streamTask(bridges, task, vigil, { id, version, endsAtQuestion }),
  })
  if (method === 'SubscribeToTask') {
    const task = await requireOwn(call, readShape(TaskParams, params, 'the params').id)
    if (!isFinal(task.state)) return events(task, false)
    throw a2aError('UNSUPPORTED_OPERATION', `the task is already ${task.state}; get it instead`)
  }
  if (method === 'SendStreamingMessage') return events((await send(call, params)).task, true)
  if (method !== 'SendMessage')
    return {
      status: 200,
      headers: JSON_TYPE,
      body: rpcText(id, { result: await PLAIN[method](call, params) }),
    }
  const { task, isBlocking, historyLength } = await send(call, params)
  const write = async (now: WorkerTask): Promise<string> =>
    rpcText(id, {
      result: wrapped('task', await viewTask(bridges, now as A2aTask, version, { historyLength }), version),
    })
  return {
    status: 200,
    headers: JSON_TYPE,
    body: isBlocking ? whenNeeded(bridges, task, vigil, write) : await write(task),
  }
}

function errorOf(refusal: Refusal): object {
  const [own, name] = (refusal instanceof WireRefusal && refusal.rpc) || []
  const isOfParams = ['invalid_input', 'not_found', 'idempotency_conflict'].includes(refusal.code)
  const { code, message } = toRpcError(refusal)
  const reason = name !== undefined && /^[A-Z_]+$/.test(name) ? name : undefined
  const info = {
    '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
    reason: reason ?? refusal.code.toUpperCase(),
    domain: reason === undefined ? 'anp-node' : 'a2a-protocol.org',
  }
  return { code: own ?? (isOfParams ? INVALID_PARAMS[0] : code), message, data: [info] }
}

export async function serveA2a(bridges: Bridges, knock: Knock, skill: string | undefined): Promise<Answer> {
  const { core } = bridges
  let id: RpcId = null
  let caller: Visitor | undefined
  try {
    const body = bodyOf(core, knock)
    // A web page can post any other type to any site without that site's leave.
    if (!/^application\/(a2a\+)?json\b/i.test(knock.headers.get('content-type') ?? ''))
      throw new WireRefusal('invalid_input', 'send the request as application/json', { rpc: INVALID_REQUEST })
    const request = readRpc(core, body)
    id = request.id
    caller = admitCaller(core, knock)
    return await answer({ bridges, caller, skill, ...readMethod(knock, request.method) }, request, knock)
  } catch (fault) {
    const refusal = core.gate.lobby.explain(fault)
    const refused = refusing(refusal, rpcText(id, { error: errorOf(refusal) }))
    const needsToken =
      refusal.code === 'unauthorized' || (refusal.code === 'forbidden' && caller?.known === false)
    return needsToken
      ? { ...refused, status: 401, headers: { ...JSON_TYPE, 'www-authenticate': 'Bearer' } }
      : refused
  } finally {
    if (caller?.known !== true) core.gate.lobby.chargeSource(knock.source)
  }
}
