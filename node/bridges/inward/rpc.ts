// Plain ANP, inward: each offer as a JSON-RPC method.
import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { NO_SUCH_METHOD, toRpcError } from '../../../protocol/errors.ts'
import { inputOf, openRpcDocument, UNFINISHED, WAIT_METHOD } from '../../../protocol/openrpc.ts'
import { AnyJson, readShape } from '../../../protocol/shape.ts'
import type { Answer, Knock } from '../../core/endpoint.ts'
import type { Work } from '../../core/work.ts'
import { timeOrderedId } from '../../core/world.ts'
import {
  acceptBridged,
  admitBridged,
  NO_FILES,
  type TaskRecord,
  taskKey,
  type WorkerTask,
} from '../../tasks/index.ts'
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
} from './door.ts'
import { answerTask, isOwn, outputOf } from './own-task.ts'
import { challengeFor, proveSigner } from './signed.ts'
import { whenNeeded } from './waiting.ts'

export const RPC_PATH = '/rpc'
export const OPENRPC_PATH = '/openrpc.json'

const WaitParams = z.object({ task_id: z.string().max(200), answer: AnyJson.optional() })

export const describeInterface = (url: string): JsonObject => ({
  id: 'interface.openrpc',
  type: 'StructuredInterface',
  protocol: 'openrpc',
  description: 'Runs a free offer as a JSON-RPC method, with no terms or receipt',
  url: url + OPENRPC_PATH,
})

/** A signer is also shown the unlisted offers that admit it. One that cannot be proven is shown the others. */
export async function serveOpenRpc({ core, tasks }: Bridges, knock: Knock): Promise<Answer> {
  const { settings, self, gate } = core
  const all = tasks.offers.all()
  let reader: string | undefined
  if (knock.headers.has('signature-input') && all.some(({ unlisted }) => unlisted)) {
    try {
      const visitor = await proveSigner(core, knock, bodyOf(core, knock))
      reader = await decide(core, visitor, 'openrpc', () => visitor.name)
    } catch (error) {
      gate.lobby.chargeSource(knock.source)
      gate.lobby.explain(error)
    }
  }
  const offers = all
    .filter(({ unlisted, allow }) => !unlisted || (reader !== undefined && tasks.peers.admits(allow, reader)))
    .map(({ capability }) => capability)
  const document = openRpcDocument({ ...settings, url: self.url + RPC_PATH }, offers)
  return { status: 200, headers: JSON_TYPE, body: JSON.stringify(document) }
}

export async function serveRpc(bridges: Bridges, knock: Knock): Promise<Answer> {
  const { core } = bridges
  let id: RpcId = null
  let visitor: Visitor | undefined
  try {
    const body = bodyOf(core, knock)
    const request = readRpc(core, body)
    id = request.id
    const caller = await proveSigner(core, knock, body)
    visitor = caller
    const task = await decide(core, caller, 'rpc', (work) => takeCall(bridges, work, caller, request))
    const write = async (now: WorkerTask): Promise<string> =>
      rpcText(
        id,
        now.state === 'completed'
          ? { result: await outputOf(bridges, now), ...noteOf(now) }
          : { error: errorOf(now) },
      )
    const vigil = { caller, signal: knock.signal, mayGoOn: () => true }
    const chunks = whenNeeded(bridges, task, vigil, write, core.settings.bridges.wait)
    return { status: 200, headers: { ...JSON_TYPE, 'anp-task-id': task.id }, body: chunks }
  } catch (fault) {
    if (visitor === undefined) core.gate.lobby.chargeSource(knock.source)
    const refusal = core.gate.lobby.explain(fault)
    const error = toRpcError(refusal)
    // JSON-RPC's own numbers are those that a plain client knows.
    if (visitor !== undefined && refusal.code === 'invalid_input') error.code = INVALID_PARAMS[0]
    if (visitor !== undefined && refusal.code === 'not_found') error.code = NO_SUCH_METHOD[0]
    const answer = refusing(refusal, rpcText(id, { error }))
    const challenge = challengeFor(refusal, knock.url)
    return challenge === undefined
      ? answer
      : { ...answer, status: 401, headers: { ...JSON_TYPE, ...challenge } }
  }
}

async function takeCall(
  bridges: Bridges,
  work: Work,
  caller: Visitor,
  { method, params }: RpcRequest,
): Promise<WorkerTask> {
  const { core, tasks } = bridges
  if (method === WAIT_METHOD && tasks.offers.get(method) === undefined) {
    const { task_id: id, answer } = readShape(WaitParams, params, 'the params')
    const task = await work.get<TaskRecord>(taskKey(id))
    if (!isOwn(bridges, task, caller, 'anp'))
      throw new Refusal('invalid_input', `there is no task ${quote(id)}`)
    if (answer !== undefined) answerTask(bridges, work, task, caller, answer)
    return task
  }
  const offer = await admitBridged(tasks, caller, method)
  return acceptBridged(tasks, work, {
    id: timeOrderedId(core.random, work.now),
    caller,
    offer,
    input: inputOf(offer.inputSchema, params),
    bridge: { protocol: 'anp' },
  })
}

const noteOf = ({ timeline }: WorkerTask): { x_note?: string } =>
  timeline.at(-2)?.message === NO_FILES
    ? { x_note: 'the result also had files, which plain ANP cannot carry' }
    : {}

/** The SDK shows only the message, so that says what to do. */
function errorOf({ id, state, question, error }: WorkerTask): JsonObject {
  const again = `call ${WAIT_METHOD} with task_id "${id}"`
  const [kind, message] =
    error !== undefined
      ? (['failed', `the task is ${state}: ${error.message}`] as const)
      : question !== undefined
        ? (['asks', `the task asks ${JSON.stringify(question.text)}; ${again} and an answer`] as const)
        : (['running', `the task is still running; ${again}, and do not repeat this call`] as const)
  const [code, name] = UNFINISHED[kind]
  const details = {
    task_id: id,
    state,
    ...(error && { code: error.code }),
    ...(question && { question: question.text }),
  }
  return { code, message, data: { anp_code: name, retryable: false, details } }
}
