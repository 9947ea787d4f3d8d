import { LRUCache } from 'lru-cache'
import type { Limits } from '../../config/settings.ts'
import { formatSize } from '../../config/units.ts'
import { digestCanonical } from '../../did/digest.ts'
import { canonicalize, type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { compileSchema, type Validator } from '../../protocol/schema/index.ts'
import { ENVELOPE_RESERVE_BYTES, ENVELOPE_RESERVE_DEPTH } from '../../protocol/task.ts'
import type { FileInput, StoredFile } from '../attachments/index.ts'
import { readJson } from '../core/store/store.ts'
import { listedBytes } from './files.ts'
import { partKey, type TaskRecord } from './record.ts'
import type { Tasks } from './tasks.ts'

/** An input, output or answer. */
export interface Payload {
  value: Json
  /** Its canonical text. */
  text: string
  digest: string
  bytes: number
}

type Side = 'input' | 'output'

/** What an envelope can carry. */
export function maxPayloadBytes(limits: Limits): number {
  return limits.envelope - ENVELOPE_RESERVE_BYTES
}

/** An input or output is parsed in memory, however it travels. */
export function maxValueBytes(limits: Limits): number {
  return Math.max(limits.value, maxPayloadBytes(limits))
}

export function overEnvelope(what: string, limits: Limits): Refusal {
  const room = `${formatSize(limits.envelope)} (limits.envelope) less ${formatSize(ENVELOPE_RESERVE_BYTES)} for the proof`
  return new Refusal('too_large', `the ${what} is larger than an envelope can carry, which is ${room}`, {
    hint: 'Send less, or raise limits.envelope on both nodes.',
  })
}

export function tooLarge(side: Side, limits: Limits): Refusal {
  const most = formatSize(maxValueBytes(limits))
  return new Refusal('too_large', `the ${side} is larger than ${most} as JSON (limits.value)`, {
    hint: 'Send it as a file, which is never held in memory, or raise limits.value on both nodes.',
  })
}

export function toPayload(value: unknown, what: Side | 'answer', limits: Limits): Payload {
  const text = canonicalize(value, limits.depth - ENVELOPE_RESERVE_DEPTH)
  const bytes = Buffer.byteLength(text)
  if (what === 'answer') {
    if (bytes > maxPayloadBytes(limits)) throw overEnvelope(what, limits)
  } else if (bytes > maxValueBytes(limits)) throw tooLarge(what, limits)
  return { value: value as Json, text, digest: digestCanonical(text), bytes }
}

/** Stores a value that does not fit in an envelope beside the list of `files`. The caller claims it. */
export async function spill(
  tasks: Tasks,
  side: Side,
  { text, bytes }: Payload,
  files: StoredFile[],
  answers?: TaskRecord,
): Promise<FileInput | undefined> {
  const { limits } = tasks.core.settings
  const room = maxPayloadBytes(limits) - listedBytes(tasks, files)
  if (room < 0) throw overEnvelope(`list of ${files.length} files`, limits)
  if (bytes <= room) return undefined
  const { id } = await tasks.attachments.receive([Buffer.from(text)], {
    account: answers?.account,
    replaces: answers?.inputs?.files,
  })
  return { id, name: `${side}.json`, mediaType: 'application/json' }
}

export async function readBytes({ attachments }: Tasks, file: StoredFile): Promise<Buffer> {
  const chunks: Uint8Array[] = []
  for await (const chunk of (await attachments.read(file)).chunks) chunks.push(chunk)
  return Buffer.concat(chunks)
}

/** A value that this node wrote, or has checked. */
export async function readValue(tasks: Tasks, file: StoredFile): Promise<Json> {
  return JSON.parse((await readBytes(tasks, file)).toString()) as Json
}

/** Refuses a peer's attached value unless it meets the task's schema, and is the canonical text that has its digest. */
export function checkPeerValue(
  tasks: Tasks,
  task: TaskRecord,
  side: Side,
  file: StoredFile,
  schemaDigest: string | undefined,
): Promise<void> {
  const { limits } = tasks.core.settings
  return tasks.checks.run(async () => {
    const { value, digest } = toPayload(parseJson(await readBytes(tasks, file), limits.depth), side, limits)
    if (digest !== file.digest)
      throw new Refusal(`invalid_${side}`, `the attachment that holds the ${side} is not canonical JSON`)
    checkSchema(side, value, await tasks.objects.get(task, schemaDigest), schemaDigest)
  })
}

/** The body of the task's submit, once that has been signed. */
export async function readRequestBody({ core }: Tasks, id: string): Promise<JsonObject | undefined> {
  const key = partKey(id, 'request')
  const request = await core.store.get(key)
  if (request === undefined) return undefined
  return core.decoder.decode<{ params: { body: JsonObject } }>(key, request).params.body
}

/** An input that fits in an envelope lies by itself until it is signed, and from then on only inside its request. */
export async function readInput(tasks: Tasks, { id, inputs }: TaskRecord): Promise<Json | undefined> {
  if (inputs?.value !== undefined) return readValue(tasks, inputs.value)
  const body = await readRequestBody(tasks, id)
  return body === undefined ? readJson<Json>(tasks.core.store, partKey(id, 'input')) : body.input
}

/** Whether the input has come and passed its checks. Until then nobody is shown it. */
export const hasInput = (task: TaskRecord): boolean =>
  task.role === 'requester' || task.inputs?.value === undefined || task.awaits === undefined

const validators = new LRUCache<string, Validator>({ max: 128 })

/** The compiled form of a schema, if there is one. `digest` is the schema's. */
export function validatorOf(
  schema: Json | undefined,
  digest: string | null | undefined,
): Validator | undefined {
  if (schema === undefined || !digest) return undefined
  let validate = validators.get(digest)
  if (validate === undefined) validators.set(digest, (validate = compileSchema(schema)))
  return validate
}

/** Refuses a value that does not meet the schema, if there is one. */
export function checkSchema(
  kind: 'input' | 'output',
  value: Json,
  schema: Json | undefined,
  digest: string | null | undefined,
): void {
  const fault = validatorOf(schema, digest)?.(value)
  if (fault === undefined) return
  throw new Refusal(`invalid_${kind}`, `the ${kind} does not meet the offer's schema: ${fault}`, {
    hint: `"anp-node ${kind === 'input' ? 'peer' : 'offer'} show" gives the schema.`,
  })
}
