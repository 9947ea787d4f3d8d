// A2A's messages and tasks. Each schema reads versions 1.0 and 0.3 alike, and each writer takes the version.
import { z } from 'zod'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { AnyObject } from '../shape.ts'

export type Version = '1.0' | '0.3'

export const VERSION_HEADER = 'a2a-version'

/** By its name in 1.0, each method's name in 0.3. */
export const METHODS = {
  SendMessage: 'message/send',
  SendStreamingMessage: 'message/stream',
  GetTask: 'tasks/get',
  ListTasks: 'tasks/list',
  CancelTask: 'tasks/cancel',
  SubscribeToTask: 'tasks/resubscribe',
  CreateTaskPushNotificationConfig: 'tasks/pushNotificationConfig/set',
  GetTaskPushNotificationConfig: 'tasks/pushNotificationConfig/get',
  ListTaskPushNotificationConfigs: 'tasks/pushNotificationConfig/list',
  DeleteTaskPushNotificationConfig: 'tasks/pushNotificationConfig/delete',
  GetExtendedAgentCard: 'agent/getAuthenticatedExtendedCard',
} as const
export type MethodName = keyof typeof METHODS

export const ERRORS = {
  TASK_NOT_FOUND: -32001,
  TASK_NOT_CANCELABLE: -32002,
  UNSUPPORTED_OPERATION: -32004,
  CONTENT_TYPE_NOT_SUPPORTED: -32005,
  VERSION_NOT_SUPPORTED: -32009,
} as const

export function versionOf(text: string): Version | undefined {
  const [, version] = /^(1\.0|0\.3)(?:\.\d+)?$/.exec(text.trim()) ?? []
  return version as Version | undefined
}

/** Protocol Buffers do not tell an empty text from none, and some writers give `null` for none. */
export const optional = <Schema extends z.ZodType>(
  schema: Schema,
): z.ZodOptional<z.ZodType<z.output<Schema> | undefined>> =>
  z.preprocess((value) => (value === '' || value === null ? undefined : value), schema.optional()).optional()

export const Id = z.string().min(1).max(200)

type Named = { name?: string | undefined; mediaType?: string | undefined }
export type FilePart = { bytes: Buffer } & Named
export type Part = { text: string } | { data: Json } | FilePart | ({ url: string } & Named)

/** 0.3 has only objects as data, and the SDKs mark another value that they wrapped in one. */
const WRAPPED = 'data_part_compat'

const textOf = (value: Json | undefined, maxLength: number): string | undefined =>
  typeof value === 'string' && value !== '' ? value.slice(0, maxLength).toWellFormed() : undefined

function readPart({ text, data, metadata, file, ...part }: JsonObject): Part | undefined {
  if (typeof text === 'string') return { text }
  if (data !== undefined)
    return {
      data: isObject(metadata) && metadata[WRAPPED] === true && isObject(data) ? (data.value ?? null) : data,
    }
  const { raw, url, filename, mediaType } = isObject(file)
    ? { raw: file.bytes, url: file.uri, filename: file.name, mediaType: file.mimeType }
    : part
  const named = { name: textOf(filename, 1024), mediaType: textOf(mediaType, 256) }
  if (typeof url === 'string') return { url, ...named }
  const isBase64 = typeof raw === 'string' && /^[\w+/-]*={0,2}$/.test(raw)
  return isBase64 ? { bytes: Buffer.from(raw, 'base64'), ...named } : undefined
}

const Parts = z
  .array(
    AnyObject.transform((given, context) => {
      const part = readPart(given)
      if (part !== undefined) return part
      context.addIssue({ code: 'custom', message: 'must hold text, data, or a file in base64' })
      return z.NEVER
    }),
  )
  .default([])

export function writePart(part: Part, version: Version): object {
  if (version === '1.0') {
    if ('text' in part || 'data' in part) return part
    const content = 'url' in part ? { url: part.url } : { raw: part.bytes.toString('base64') }
    return { ...content, filename: part.name, mediaType: part.mediaType }
  }
  if ('text' in part) return { kind: 'text', ...part }
  if ('data' in part) {
    return isObject(part.data)
      ? { kind: 'data', ...part }
      : { kind: 'data', data: { value: part.data }, metadata: { [WRAPPED]: true } }
  }
  const content = 'url' in part ? { uri: part.url } : { bytes: part.bytes.toString('base64') }
  return { kind: 'file', file: { ...content, name: part.name, mimeType: part.mediaType } }
}

export const Message = z.object({
  messageId: Id,
  parts: Parts,
  taskId: optional(Id),
  contextId: optional(Id),
  metadata: optional(AnyObject),
})
export type Message = Pick<z.output<typeof Message>, 'messageId' | 'parts'> &
  Partial<z.output<typeof Message>>

export function writeMessage(role: 'user' | 'agent', { parts, ...rest }: Message, version: Version): object {
  const head = version === '1.0' ? { role: `ROLE_${role.toUpperCase()}` } : { kind: 'message', role }
  return { ...head, ...rest, parts: parts.map((part) => writePart(part, version)) }
}

const STATES = [
  'submitted',
  'working',
  'input_required',
  'auth_required',
  'completed',
  'failed',
  'canceled',
  'rejected',
] as const
export type State = (typeof STATES)[number]

/** One that is unspecified or unknown is `undefined`. */
export const State = z.string().transform((text) => {
  const name = text
    .replace(/^TASK_STATE_/, '')
    .toLowerCase()
    .replace('-', '_')
  return STATES.find((state) => state === name)
})

export const writeState = (state: State, version: Version): string =>
  version === '1.0' ? `TASK_STATE_${state.toUpperCase()}` : state.replace('_', '-')

/** Of another's task, what a client reads. */
export const RemoteTask = z.object({
  id: z.string().min(1).max(1000),
  contextId: optional(z.string().max(1000)),
  status: z.object({
    state: optional(State),
    timestamp: optional(z.string()),
    message: optional(z.object({ messageId: optional(z.string()), parts: Parts })),
  }),
  artifacts: optional(z.array(z.object({ parts: Parts }))),
})
export type RemoteTask = z.output<typeof RemoteTask>

/** A string travels as text, and any other value as data. */
export const partOf = (value: Json): Part => (typeof value === 'string' ? { text: value } : { data: value })

export const isFile = (part: Part): part is FilePart => 'bytes' in part

/**
 * The one value that parts come to, less their files. Texts are joined, and one piece of data is itself. Anything more
 * is a list. A file that is only named by its URL is not fetched, and stands as `{url, name, mediaType}`.
 */
export function valueOf(parts: Part[], between = '\n'): Json {
  const values = parts.filter((part) => !isFile(part))
  if (values.every((part) => 'text' in part)) return values.map(({ text }) => text).join(between)
  const all = values.map((part) =>
    'text' in part ? part.text : 'data' in part ? part.data : (JSON.parse(JSON.stringify(part)) as Json),
  )
  return all.length === 1 ? (all[0] as Json) : all
}
