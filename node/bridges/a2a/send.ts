// SendMessage and its streaming twin: a new task, the repeat of one, or the answer to a question.
import { hash } from 'node:crypto'
import { z } from 'zod'
import { digestOf, hashText } from '../../../did/digest.ts'
import { isObject, type Json, type JsonObject, parseJson } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isFile, Message, optional, valueOf } from '../../../protocol/a2a/objects.ts'
import { AnyObject, readShape } from '../../../protocol/shape.ts'
import { isFinal } from '../../../protocol/task.ts'
import type { FileInput } from '../../attachments/index.ts'
import type { Work } from '../../core/work.ts'
import { timeOrderedId } from '../../core/world.ts'
import {
  acceptBridged,
  accountOf,
  admitBridged,
  dropUnheld,
  MAX_TASK_FILES,
  type Offer,
  taskKey,
} from '../../tasks/index.ts'
import { decide } from '../inward/door.ts'
import { answerTask } from '../inward/own-task.ts'
import { storeFiles } from '../parts.ts'
import { addPush, PushInput } from './push.ts'
import {
  type A2aTask,
  ANONYMOUS,
  a2aError,
  type Call,
  type Conversation,
  noteRow,
  requireOwn,
} from './record.ts'

export const HistoryLength = optional(z.number().int().min(0))

const Send = z.object({
  message: Message,
  tenant: optional(z.string()),
  metadata: optional(AnyObject),
  configuration: optional(
    z.object({
      returnImmediately: optional(z.boolean()),
      blocking: optional(z.boolean()),
      historyLength: HistoryLength,
      taskPushNotificationConfig: optional(PushInput),
      pushNotificationConfig: optional(PushInput),
    }),
  ),
})
type Send = z.output<typeof Send>

interface Sent {
  task: A2aTask
  isBlocking: boolean
  historyLength: number | undefined
}

/** What a message was first used for. */
interface Use {
  id: string
  meaning: string
}

const ANSWERS_REMEMBERED = 64
const MAX_NAMED = 20

export async function send(call: Call, params: JsonObject): Promise<Sent> {
  const request = readShape(Send, params, 'the params')
  const { message, configuration = {} } = request
  if (message.parts.length === 0) throw new Refusal('invalid_input', 'the message has no parts')
  if (message.parts.some((part) => 'url' in part))
    throw a2aError('CONTENT_TYPE_NOT_SUPPORTED', 'a file is not fetched from its URL; send its bytes')
  const task = await (message.taskId === undefined
    ? begin(call, request)
    : reply(call, request, message.taskId))
  const { returnImmediately, blocking = true, historyLength } = configuration
  return { task, isBlocking: blocking && !returnImmediately, historyLength }
}

function takePush(call: Call, work: Work, task: A2aTask, { configuration = {} }: Send): void {
  const given = configuration.taskPushNotificationConfig ?? configuration.pushNotificationConfig
  if (given !== undefined) addPush(call, work, task, given)
}

function reply(call: Call, request: Send, id: string): Promise<A2aTask> {
  const { bridges, caller, method } = call
  const { messageId, parts, contextId } = request.message
  return decide(bridges.core, caller, method, async (work) => {
    const task = await requireOwn(call, id, work)
    const { answers = [] } = task.bridge
    if (messageId === task.bridge.messageId || answers.includes(hashText(messageId))) return task
    if (contextId !== undefined && contextId !== task.bridge.contextId)
      throw new Refusal('invalid_input', "the contextId is not that of the message's task")
    if (isFinal(task.state) || task.question === undefined)
      throw a2aError('UNSUPPORTED_OPERATION', `the task is ${task.state}, and waits for no answer`)
    if (parts.some(isFile)) throw a2aError('CONTENT_TYPE_NOT_SUPPORTED', 'an answer cannot carry a file')
    task.bridge.answers = [...answers, hashText(messageId)].slice(-ANSWERS_REMEMBERED)
    takePush(call, work, task, request)
    answerTask(bridges, work, task, caller, valueOf(parts))
    return task
  })
}

async function begin(call: Call, request: Send): Promise<A2aTask> {
  const { bridges, caller, method } = call
  const { core, tasks } = bridges
  const { messageId, parts, contextId, metadata } = request.message
  const named = [call.skill, metadata?.skill, request.metadata?.skill, request.tenant].find(
    (name) => typeof name === 'string',
  )
  const attached = parts.filter(isFile)
  if (attached.length > MAX_TASK_FILES)
    throw new Refusal('invalid_input', `a task takes at most ${MAX_TASK_FILES} files`)
  const meaning = digestOf([
    named ?? null,
    valueOf(parts),
    attached.map(({ name = '', bytes }) => [name, hash('sha256', bytes)]),
  ])
  // Callers without a token cannot be told apart, so among them an id alone must find nobody's task.
  const key = `a2a-message/${hashText(JSON.stringify([caller.name, messageId, caller.name === ANONYMOUS && meaning]))}`

  /** Without `files`, it only finds a repeat or a refusal, so that nothing is stored for a caller who is not admitted. */
  const attempt = (files: FileInput[] | undefined): Promise<A2aTask | undefined> =>
    decide(core, caller, method, async (work) => {
      const use = await work.get<Use>(key)
      if (use !== undefined) {
        if (use.meaning !== meaning)
          throw new Refusal(
            'idempotency_conflict',
            'this messageId was used for another message; use a new one',
          )
        if ((await work.getText(taskKey(use.id))) === undefined)
          throw a2aError(
            'TASK_NOT_FOUND',
            'the task of this messageId may have run, and was lost when its node was restored from a backup',
          )
        await dropUnheld(tasks, work, files ?? [])
        return requireOwn(call, use.id, work)
      }
      const offer = await admitBridged(tasks, caller, named ?? onlyOffer(call))
      if (files === undefined) return undefined
      const id = timeOrderedId(core.random, work.now)
      const bridge: Conversation = { protocol: 'a2a', contextId: contextId ?? id, messageId, key }
      const input = inputFor(call, offer, valueOf(parts))
      const task = (await acceptBridged(tasks, work, { id, caller, offer, input, files, bridge })) as A2aTask
      work.put(key, { id, meaning } satisfies Use)
      noteRow(work, task)
      takePush(call, work, task, request)
      return task
    })

  const repeated = attached.length === 0 ? undefined : await attempt(undefined)
  return repeated ?? ((await storeFiles(tasks, attached, accountOf(caller), attempt)) as A2aTask)
}

/** A2A has no member that names a skill, so a caller that has just one need name none. */
function onlyOffer({ bridges: { tasks }, caller }: Call): string {
  const all = tasks.offers.all()
  const usable = all.filter(({ allow }) => tasks.peers.admits(allow, caller.name)).map(({ name }) => name)
  if (usable.length === 1) return usable[0] as string
  if (usable.length === 0) throw new Refusal('forbidden', `no offer admits ${caller.name}`)
  const names = usable.slice(0, MAX_NAMED).join(', ')
  throw new Refusal('invalid_input', `give the message the metadata {"skill": …}, with one of: ${names}`)
}

/** Many clients can send only text. For an offer that takes none, that is read as JSON. */
function inputFor({ bridges }: Call, { inputSchema }: Offer, value: Json): Json {
  const type = isObject(inputSchema) ? inputSchema.type : undefined
  if (typeof value !== 'string' || typeof type !== 'string' || type === 'string') return value
  try {
    return parseJson(value, bridges.core.settings.limits.depth)
  } catch {
    return value
  }
}
