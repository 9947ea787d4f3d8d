// Speaks to an A2A agent, for a delegated task and for a wrapped one alike.
import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import { isObject, type Json } from '../../../did/json.ts'
import { messageOf } from '../../../did/refusal.ts'
import {
  type FilePart,
  isFile,
  METHODS,
  Message,
  type MethodName,
  type Part,
  RemoteTask,
  VERSION_HEADER,
  valueOf,
  writeMessage,
} from '../../../protocol/a2a/objects.ts'
import { readShape } from '../../../protocol/shape.ts'
import { DeliveryFailure } from '../../core/egress/egress.ts'
import { requestText } from './exchange.ts'
import type { A2aEndpoint } from './remote.ts'

/** The agent's ids for a task. */
export interface Handle {
  taskId: string
  contextId?: string | undefined
}

/** How a task stands, in this node's words. */
export type Report = { handle: Handle | undefined; text: string | undefined; digest: string } & (
  | { state: 'accepted' | 'working' | 'input_required' }
  | { state: 'failed' | 'canceled' | 'rejected' }
  | { state: 'completed'; output: Json; files: FilePart[] }
)

/** Posts the text of a request, and gives its JSON-RPC result. */
export type Post = (body: string, headers: Record<string, string>) => Promise<Json>

const Reply = z.object({ parts: Message.shape.parts })

function completed(groups: Part[][]): { output: Json; files: FilePart[] } {
  const all = groups.flat()
  const values = groups
    .map((parts) => parts.filter((part) => !isFile(part)))
    .filter((parts) => parts.length > 0)
  // The parts of one artifact are often the chunks of one text.
  const isText = values.flat().every((part) => 'text' in part)
  const joined = values.map((parts): Part => ({ text: valueOf(parts, '') as string }))
  return { output: values.length === 0 ? null : valueOf(isText ? joined : all), files: all.filter(isFile) }
}

function readReport(result: Json): Report {
  const given = isObject(result) ? (result.task ?? result.message ?? result) : result
  if (isObject(given) && given.status === undefined && given.parts !== undefined) {
    const { parts } = readShape(Reply, given, 'the message')
    return { handle: undefined, text: undefined, digest: '', state: 'completed', ...completed([parts]) }
  }
  const { id, contextId, status, artifacts = [] } = readShape(RemoteTask, given, 'the task')
  const { state = 'working', message, timestamp } = status
  const said = valueOf(message?.parts ?? [])
  const text = (typeof said === 'string' ? said : JSON.stringify(said)) || undefined
  const isAsking = state === 'input_required' || state === 'auth_required'
  // A question may be asked twice in the same words.
  const asked = isAsking ? (message?.messageId ?? timestamp ?? '') : ''
  const base = { handle: { taskId: id, contextId }, text, digest: digestOf([state, text ?? '', asked]) }
  if (state === 'completed') {
    const groups = artifacts.length > 0 ? artifacts.map(({ parts }) => parts) : [message?.parts ?? []]
    return { ...base, state, ...completed(groups) }
  }
  if (!isAsking) return { ...base, state: state === 'submitted' ? 'accepted' : state }
  const need = state === 'auth_required' ? 'the agent needs authorisation' : 'the agent needs more input'
  return { ...base, state: 'input_required', text: text ?? need }
}

export class A2aClient {
  readonly #endpoint: A2aEndpoint
  readonly #post: Post

  constructor(endpoint: A2aEndpoint, post: Post) {
    this.#endpoint = endpoint
    this.#post = post
  }

  /** It asks not to be kept waiting, so that the agent's id for the task is known, and stored, early. */
  send(message: Message): Promise<Report> {
    const { version } = this.#endpoint
    const configuration = version === '1.0' ? { returnImmediately: true } : { blocking: false }
    return this.#call('SendMessage', { message: writeMessage('user', message, version), configuration })
  }

  get({ taskId }: Handle): Promise<Report> {
    return this.#call('GetTask', { id: taskId, historyLength: 0 })
  }

  cancel({ taskId }: Handle): Promise<Report> {
    return this.#call('CancelTask', { id: taskId })
  }

  async #call(method: MethodName, params: object): Promise<Report> {
    const { url, version, tenant } = this.#endpoint
    const body =
      version === '1.0'
        ? requestText('1', method, { ...params, tenant })
        : requestText('1', METHODS[method], params)
    const result = await this.#post(body, { [VERSION_HEADER]: version })
    try {
      return readReport(result)
    } catch (error) {
      throw new DeliveryFailure(
        'invalid_output',
        `what ${url} answered cannot be read: ${messageOf(error)}`,
        true,
      )
    }
  }
}
