// Push notifications: the caller's addresses for them, and their delivery through the outbox and the egress guard.
import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { Id, optional } from '../../../protocol/a2a/objects.ts'
import { TOKEN_RULE } from '../../../protocol/rules.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Courier, Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { charge, taskKey } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { decide } from '../inward/door.ts'
import { checkUnblocked } from '../inward/own-task.ts'
import { type A2aTask, ANONYMOUS, a2aError, type Call, type Push, requireOwn } from './record.ts'
import { viewTask, wrapped } from './view.ts'

export const PUSH_LETTER = 'a2a.push'

const MAX_PUSHES = 8
const MAX_REPLY_BYTES = 64 * 1024
// Anyone can name a stranger's server, so that is not troubled for long.
const TRY_FOR_MS = { token: 86_400_000, anonymous: 60_000 }

const HeaderText = z.string().regex(/^[ -~]{1,4096}$/, 'must be at most 4096 printable ASCII characters')
const Scheme = z.string().regex(/^[\w-]{1,40}$/, 'must be a scheme such as Bearer')

export const PushInput = z.object({
  id: optional(Id),
  url: z.url({ protocol: /^https?$/, error: 'must be an https URL' }).max(2048),
  token: optional(HeaderText),
  authentication: optional(
    z.object({
      scheme: optional(Scheme),
      schemes: optional(z.array(Scheme)),
      credentials: optional(HeaderText),
    }),
  ),
})

/** In 1.0 `id` is the configuration's, and in 0.3 the task's. */
const Named = z.object({ taskId: optional(Id), id: optional(Id), pushNotificationConfigId: optional(Id) })

function readNames({ version }: Call, params: JsonObject): { taskId: string; id: string | undefined } {
  const { taskId, id, pushNotificationConfigId } = readShape(Named, params, 'the params')
  const names = version === '1.0' ? { taskId, id } : { taskId: taskId ?? id, id: pushNotificationConfigId }
  if (names.taskId === undefined) throw new Refusal('invalid_input', 'the params name no task')
  return { taskId: names.taskId, id: names.id }
}

/** The caller knows its own credentials, and they are sent to nobody else. */
function viewPush({ version }: Call, taskId: string, { id, url, token, authentication }: Push): object {
  if (version === '1.0')
    return { taskId, id, url, token, authentication: authentication && { scheme: authentication.scheme } }
  const schemes = authentication && { schemes: [authentication.scheme] }
  return { taskId, pushNotificationConfig: { id, url, token, authentication: schemes } }
}

function letterOf(task: A2aTask, push: Push): Omit<Letter, 'createdAtMs'> {
  const stream = `push-${task.id}-${Buffer.from(push.id).toString('base64url')}`
  return { kind: PUSH_LETTER, peer: new URL(push.url).origin, stream, order: '1', revision: task.seq }
}

function readStream({ stream }: Letter): { taskId: string; pushId: string } {
  const [, taskId = '', encoded = ''] = /^push-(.{36})-(.*)$/.exec(stream) ?? []
  return { taskId, pushId: Buffer.from(encoded, 'base64url').toString() }
}

/** A letter takes the place of the one before, and carries the task as it is when it leaves. */
export function postPushes({ core }: Bridges, work: Work, task: A2aTask): void {
  for (const push of task.bridge.pushes ?? []) core.outbox.post(work, letterOf(task, push))
}

/** One without an id is the task's default, so that a repeated request adds nothing. */
export function addPush(call: Call, work: Work, task: A2aTask, given: z.output<typeof PushInput>): Push {
  const { bridges, caller, version } = call
  checkUnblocked(bridges, caller)
  const url = new URL(given.url)
  if (url.hostname === '127.0.0.1') url.hostname = 'localhost'
  if (url.protocol !== 'https:' && url.hostname !== 'localhost')
    throw new Refusal('invalid_input', 'the URL for notifications must be https')
  if (bridges.tasks.peers.isBlockedPlace(url.href))
    throw new Refusal('forbidden', `this node sends nothing to ${url.host}`)
  const { scheme, schemes, credentials } = given.authentication ?? {}
  const authentication = given.authentication && { scheme: scheme ?? schemes?.[0] ?? 'Bearer', credentials }
  const push: Push = { id: given.id ?? task.id, url: url.href, token: given.token, authentication, version }
  const others = (task.bridge.pushes ?? []).filter(({ id }) => id !== push.id)
  if (task.bridge.pushes?.some((one) => JSON.stringify(one) === JSON.stringify(push))) return push
  // Those that were deleted or replaced count too, or one task would have this node post without end.
  task.bridge.pushesAdded = (task.bridge.pushesAdded ?? 0) + 1
  if (task.bridge.pushesAdded > MAX_PUSHES)
    throw new Refusal(
      'invalid_input',
      `a task can be given at most ${MAX_PUSHES} addresses for notifications`,
    )
  task.bridge.pushes = [...others, push]
  charge(work, task, JSON.stringify(push).length)
  work.audit('push.added', { task: task.id, peer: task.peer, to: url.origin })
  work.put(taskKey(task.id), task)
  bridges.core.outbox.post(work, letterOf(task, push))
  return push
}

export function createPush(call: Call, params: JsonObject): Promise<object> {
  const { taskId } = readNames(call, params)
  const given = readShape(PushInput, params.pushNotificationConfig ?? params, 'the params')
  return decide(call.bridges.core, call.caller, call.method, async (work) => {
    const task = await requireOwn(call, taskId, work)
    return viewPush(call, taskId, addPush(call, work, task, given))
  })
}

export async function getPush(call: Call, params: JsonObject): Promise<object> {
  const { taskId, id } = readNames(call, params)
  const { pushes = [] } = (await requireOwn(call, taskId)).bridge
  const push = pushes.find((one) => id === undefined || one.id === id)
  if (push !== undefined) return viewPush(call, taskId, push)
  throw a2aError('TASK_NOT_FOUND', `the task has no address for notifications named ${quote(id ?? taskId)}`)
}

export async function listPushes(call: Call, params: JsonObject): Promise<object> {
  const { taskId } = readNames(call, params)
  const configs = ((await requireOwn(call, taskId)).bridge.pushes ?? []).map((one) =>
    viewPush(call, taskId, one),
  )
  return call.version === '1.0' ? { configs, nextPageToken: '' } : configs
}

export function deletePush(call: Call, params: JsonObject): Promise<object | null> {
  const { taskId, id = taskId } = readNames(call, params)
  return decide(call.bridges.core, call.caller, call.method, async (work) => {
    const task = await requireOwn(call, taskId, work)
    task.bridge.pushes = task.bridge.pushes?.filter((one) => one.id !== id)
    work.put(taskKey(task.id), task)
    return call.version === '1.0' ? {} : null
  })
}

export function pushCourier(bridges: Bridges): Courier {
  const { core, tasks } = bridges
  const { outbox, egress, settings, self, clock, api } = core
  const isWelcome = ({ peer }: A2aTask, { url }: Push): boolean =>
    settings.bridges.a2a &&
    !tasks.peers.isBlocked(peer) &&
    !tasks.peers.isBlockedPlace(url) &&
    (peer === ANONYMOUS || api.tokens.isCaller(peer.slice(TOKEN_RULE.length)))

  async function post(letter: Letter, task: A2aTask, push: Push): Promise<void> {
    const { url, token, authentication, version } = push
    if (clock.now() - letter.createdAtMs > TRY_FOR_MS[task.peer === ANONYMOUS ? 'anonymous' : 'token'])
      throw new Refusal('gone', `${letter.peer} did not take the notification in time`)
    const headers: Record<string, string> = {
      'content-type': version === '1.0' ? 'application/a2a+json' : 'application/json',
    }
    if (token !== undefined) headers['x-a2a-notification-token'] = token
    if (authentication?.credentials)
      headers.authorization = `${authentication.scheme} ${authentication.credentials}`
    const { status } = await egress.request({
      url,
      // The caller named it, so a host that the operator once typed is not thereby open to it.
      source: self.url,
      headers,
      body: JSON.stringify(wrapped('task', await viewTask(bridges, task, version), version)),
      maxBytes: MAX_REPLY_BYTES,
      timeoutMs: settings.network.timeout,
    })
    if (status < 300) return
    const mayPass = status >= 500 || status === 408 || status === 429
    throw new Refusal(mayPass ? 'unavailable' : 'forbidden', `${letter.peer} answered HTTP ${status}`)
  }

  return {
    async deliver(letter) {
      const { taskId, pushId } = readStream(letter)
      const task = (await tasks.open.read(taskId)) as A2aTask | undefined
      const push = task?.bridge.pushes?.find(({ id }) => id === pushId)
      if (task !== undefined && push !== undefined && isWelcome(task, push)) await post(letter, task, push)
      await core.transact((work) => outbox.settle(work, letter))
    },
    async giveUp(work, letter, { code }) {
      work.audit('push.abandoned', { task: readStream(letter).taskId, to: letter.peer, code })
    },
  }
}
