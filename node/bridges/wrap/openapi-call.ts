// One task as one request to a wrapped API. The caller's values stay values, wherever in it they go.
import { isObject, type Json, type JsonObject, parseJson } from '../../../did/json.ts'
import { messageOf, quote } from '../../../did/refusal.ts'
import type { EgressResponse } from '../../core/egress/egress.ts'
import { CutOff, maxValueBytes, type TaskContext, TaskFailure, type Wrapped } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { retryAfterOf } from '../outward/exchange.ts'
import type { ExtraHeaders } from './service.ts'
import { cutOff } from './services.ts'

export type Parameter = {
  /** Its name in the task's input. */
  member: string
  name: string
  place: 'path' | 'query' | 'header'
  style: string
  explodes: boolean
}

export type Call = {
  verb: string
  path: string
  parameters: Parameter[]
  bodyType: string | null
  headers: ExtraHeaders
}

const JOINTS: Record<string, string> = { spaceDelimited: ' ', pipeDelimited: '|' }
/** The offer's own timeout ends a request, through its signal. */
const NO_TIMEOUT_MS = 2 ** 31 - 1
/** These say what was wrong with the caller's input. Any other answer's text may be the operator's business alone. */
const OF_INPUT = [400, 404, 409, 422]
const JSON_TYPE = /^application\/([\w.-]+\+)?json$/
const TEXT_TYPE = /^text\/|^application\/([\w.-]+\+|x-)?(xml|yaml|ndjson|jsonl)$/
const MAX_QUOTED = 500

const plain = (value: Json): string => (typeof value === 'string' ? value : JSON.stringify(value))

function joined({ style }: Pick<Parameter, 'style'>, value: Json): string {
  if (style === 'json') return JSON.stringify(value)
  const items = isObject(value) ? Object.entries(value).flat() : Array.isArray(value) ? value : [value]
  return items.map(plain).join(JOINTS[style] ?? ',')
}

function pairsOf(parameter: Omit<Parameter, 'member' | 'place'>, value: Json): [string, string][] {
  const { name, style, explodes } = parameter
  if (isObject(value) && (style === 'deepObject' || explodes))
    return Object.entries(value).map(([key, one]) => [
      style === 'deepObject' ? `${name}[${key}]` : key,
      plain(one),
    ])
  return Array.isArray(value) && explodes
    ? value.map((one) => [name, plain(one)])
    : [[name, joined(parameter, value)]]
}

const encode = (pairs: [string, string][]): string =>
  pairs.map((pair) => pair.map(encodeURIComponent).join('=')).join('&')

function buildRequest(
  server: string,
  call: Call,
  input: JsonObject,
): { url: string; headers: ExtraHeaders; body?: string } {
  const url = new URL(server)
  const headers: ExtraHeaders = { accept: 'application/json, */*;q=0.5' }
  const segments = new Map<string, string>()
  const query: [string, string][] = []
  for (const parameter of call.parameters) {
    const { member, name, place } = parameter
    const value = Object.hasOwn(input, member) ? input[member] : undefined
    if (value === undefined || value === null) continue
    const text = joined(parameter, value)
    if (place === 'query') query.push(...pairsOf(parameter, value))
    else if (place === 'path') segments.set(name, text)
    else if (/^[ -~]*$/.test(text)) headers[name.toLowerCase()] = text
    else throw new TaskFailure(`${member} goes in a header, so it must be printable ASCII`)
  }
  const path = call.path.replace(/\{([^}]*)\}/g, (_all, name: string) => {
    const text = segments.get(name) ?? ''
    // Many servers decode a path before they route it, so an escaped slash could lead to an operation that was not chosen.
    if (/^\.{0,2}$|[/\\]/.test(text))
      throw new TaskFailure(`${name} goes in the path, so it cannot be empty, dots, or hold a slash`)
    return encodeURIComponent(text)
  })
  // What the operator put in the server's URL, such as a key, is not the caller's to replace.
  const search = [url.search.slice(1), encode(query.filter(([name]) => !url.searchParams.has(name)))]
    .filter(Boolean)
    .join('&')
  const request = {
    url: `${url.origin}${url.pathname.replace(/\/$/, '')}${path}${search && `?${search}`}`,
    headers,
  }
  const { body } = input
  if (call.bodyType === null || body === undefined) return request
  headers['content-type'] = call.bodyType
  if (call.bodyType.startsWith('text/')) return { ...request, body: plain(body) }
  if (call.bodyType.includes('json') || !isObject(body)) return { ...request, body: JSON.stringify(body) }
  const fields = Object.entries(body).flatMap(([name, one]) =>
    pairsOf({ name, style: isObject(one) ? 'deepObject' : 'form', explodes: true }, one),
  )
  return { ...request, body: encode(fields) }
}

/** Text that is not in the character set which it names would be damaged by reading, so it is none. */
function decode(body: Uint8Array, contentType: string): string | undefined {
  try {
    return new TextDecoder(/charset="?([\w-]+)/.exec(contentType)?.[1] ?? 'utf-8', { fatal: true }).decode(
      body,
    )
  } catch {
    return undefined
  }
}

async function readResponse(
  { status, headers, body }: EgressResponse,
  task: TaskContext,
  maxDepth: number,
): Promise<Json> {
  if (status === 429) throw new CutOff(false, retryAfterOf(headers))
  if (status >= 300) {
    const said =
      OF_INPUT.includes(status) && body.length > 0
        ? `: ${quote(Buffer.from(body).toString(), MAX_QUOTED)}`
        : ''
    throw new TaskFailure(`the service answered HTTP ${status}${said}`)
  }
  if (body.length === 0) return null
  const contentType = String(headers['content-type'] ?? '').toLowerCase()
  const type = contentType.replace(/\s*;.*/, '')
  if (!JSON_TYPE.test(type)) {
    const text = TEXT_TYPE.test(type) ? decode(body, contentType) : undefined
    if (text === undefined) await task.attach('response', body, type || undefined)
    return text ?? null
  }
  try {
    return parseJson(body, maxDepth)
  } catch (error) {
    throw new TaskFailure(`the service did its work, but its answer cannot be passed on: ${messageOf(error)}`)
  }
}

export async function callOperation(
  { core, services }: Bridges,
  { url, call: stored }: Wrapped,
  input: Json,
  task: TaskContext,
): Promise<Json> {
  const { limits } = core.settings
  const call = stored as Call
  if (!isObject(input)) throw new TaskFailure('the operation takes an object of named parameters')
  const request = buildRequest(url as string, call, input)
  const response = await services.egress
    .request({
      ...request,
      method: call.verb,
      headers: { ...request.headers, 'idempotency-key': task.id, ...call.headers },
      signal: task.signal,
      maxBytes: maxValueBytes(limits),
      timeoutMs: NO_TIMEOUT_MS,
    })
    .catch((error: unknown) => Promise.reject(cutOff(core, task.id, error)))
  return readResponse(response, task, limits.depth)
}
