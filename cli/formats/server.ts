// A running LangGraph or Agent Protocol server, as a source or a target. Its address is the operator's own choice.

import { formatSize } from '../../config/units.ts'
import { isObject, type Json, type JsonObject, listOf, objectOf } from '../../did/json.ts'
import { messageOf } from '../../did/refusal.ts'
import type { Loss } from '../../protocol/formats/loss.ts'
import { textOf } from '../../protocol/formats/model.ts'
import { CliError } from '../errors.ts'
import { MAX_UNPACKED, tooLarge } from './zip.ts'

const MAX_LISTED = MAX_UNPACKED / 4
const PAGE = 100
const TIMEOUT_MS = 60_000

export const isServer = (path: string): boolean => /^https?:\/\//i.test(path) && URL.canParse(path)

/** Gives nothing where the server has no such route. */
async function ask(address: string, method: string, path: string, body: object): Promise<Json | undefined> {
  const url = new URL(address)
  url.pathname = url.pathname.replace(/\/$/, '') + path
  const key = process.env.ANP_STORE_KEY?.trim()
  const headers = {
    'content-type': 'application/json',
    ...(key && { 'x-api-key': key, authorization: `Bearer ${key}` }),
  }
  if (url.username !== '' || url.password !== '' || (key && !/^[!-~]+$/.test(key)))
    throw new CliError(
      'invalid_input',
      'the key is malformed, or is in the URL',
      'Put it alone in ANP_STORE_KEY.',
    )
  try {
    // A redirect would take the key elsewhere.
    const response = await fetch(url, {
      method,
      headers,
      body: JSON.stringify(body),
      redirect: 'error',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    })
    const text = await response.text()
    if (response.ok) return text === '' ? null : (JSON.parse(text) as Json)
    if ([404, 405, 501].includes(response.status)) return undefined
    throw new Error(`it answered ${response.status}`)
  } catch (error) {
    const why = messageOf((error as Error).cause ?? error)
    throw new CliError(
      'unreachable',
      `${url.origin} failed at ${method} ${path}: ${why}`,
      'Check the address, and set ANP_STORE_KEY to its API key.',
    )
  }
}

/** A server may give fewer than it is asked for, so only an empty page is the last. */
async function readAll(address: string, path: string, query: object): Promise<JsonObject[] | undefined> {
  const found = new Map<string, JsonObject>()
  for (let [offset, bytes] = [0, 0]; ; ) {
    const answer = await ask(address, 'POST', path, { ...query, limit: PAGE, offset })
    if (answer === undefined) return undefined
    const page = listOf(isObject(answer) ? answer.items : answer).map(objectOf)
    const before = found.size
    for (const one of page) found.set(JSON.stringify([one.thread_id, one.namespace, one.key]), one)
    if (page.length > 0 && found.size === before)
      throw new CliError(
        'invalid_input',
        `${new URL(address).origin} repeats a page of ${path}, so its list cannot be read whole`,
        'Import a dump instead.',
      )
    if (page.length === 0) return [...found.values()]
    if ((bytes += JSON.stringify(page).length) > MAX_LISTED)
      throw tooLarge(new URL(address).origin, formatSize(MAX_LISTED))
    offset += page.length
  }
}

/** As a dump of it. */
export async function readServer(address: string, loss: Loss): Promise<Uint8Array> {
  const items = await readAll(address, '/store/items/search', { namespace_prefix: [] })
  const threads = await readAll(address, '/threads/search', {})
  if (items === undefined && threads === undefined)
    throw new CliError(
      'not_found',
      `${new URL(address).origin} serves neither a store nor threads`,
      'Give the address of its API.',
    )
  if (threads?.length)
    loss.add('degraded', 'threads', "only each thread's latest state is read, and not its checkpoints")
  return Buffer.from(JSON.stringify({ items: items ?? [], threads: threads ?? [] }))
}

/** Each write stands alone, and can be made again. */
export async function writeServer(address: string, dump: string): Promise<void> {
  const { items, threads } = JSON.parse(dump) as Record<'items' | 'threads', JsonObject[]>
  const must = async (method: string, path: string, body: object): Promise<void> => {
    if ((await ask(address, method, path, body)) === undefined)
      throw new CliError(
        'not_found',
        `${new URL(address).origin} has no ${method} ${path}`,
        'Give the address of its API.',
      )
  }
  for (const { namespace, key, value } of items) await must('PUT', '/store/items', { namespace, key, value })
  for (const { thread_id, metadata, values, messages } of threads) {
    await must('POST', '/threads', { thread_id, metadata, if_exists: 'do_nothing' })
    const named = listOf(messages).map((one, at) => ({ id: `${textOf(thread_id)}-${at}`, ...objectOf(one) }))
    await must('PATCH', `/threads/${textOf(thread_id)}`, { metadata, values, messages: named })
  }
}
