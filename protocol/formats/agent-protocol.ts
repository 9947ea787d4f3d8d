// Store items and threads of Agent Protocol and LangGraph. They get the keys under which the node's own routes serve them.
import { z } from 'zod'
import type { JsonObject } from '../../did/json.ts'
import { objectOf } from '../../did/json.ts'
import { baseKeyOf, itemValueOf, Place, THREADS } from '../store-item.ts'
import {
  CREATED,
  carriedBy,
  dropEnvelope,
  field,
  rare,
  time,
  timeOf,
  toContent,
  toItem,
  UPDATED,
} from './fields.ts'
import { type Loss, under } from './loss.ts'
import { asJsonFile, type Entry, type Format, isMemory, keyFor } from './model.ts'
import { withoutReasoning } from './reasoning.ts'
import { firstIn, objectsIn } from './source.ts'

const VENDOR = 'agent-protocol'
const TIMES = [
  time('created_at', CREATED),
  time('updated_at', UPDATED),
  rare(time('createdAt', CREATED)),
  rare(time('updatedAt', UPDATED)),
]
const ITEM = { vendor: VENDOR, fields: [field('value', 'body'), ...TIMES] }
const THREAD = { vendor: VENDOR, fields: TIMES }

const isItem = ({ namespace, key, value }: JsonObject): boolean =>
  namespace !== undefined && key !== undefined && value !== undefined
const isThread = ({ key }: Entry): boolean => key.startsWith(THREADS)

function readItem(
  { namespace, key: name, ...item }: JsonObject,
  path: string,
  loss: Loss,
): Entry | undefined {
  const place = Place.safeParse({
    namespace: typeof namespace === 'string' ? namespace.split('.') : namespace,
    key: name,
  }).data
  if (place === undefined) {
    loss.add('refused', path, 'it needs a key, and a namespace of 1 to 32 labels')
    return undefined
  }
  loss.count('items')
  const value = itemValueOf(item.value ?? null)
  const given = Array.isArray(value.messages) ? withoutReasoning(value, under(path, 'value'), loss) : value
  const content = toContent(ITEM, { ...item, value: given }, path, loss)
  const own = `${place.namespace.join('.')}/${place.key}`
  if (place.namespace.length === 1 && keyFor('memory', 'store', own) === own) {
    const isText = typeof given.text === 'string' && Object.keys(given).length === 1
    return { key: own, path, content: { ...content, body: isText ? (given.text as string) : given } }
  }
  return {
    key: baseKeyOf(place),
    path,
    content: { ...content, extensions: { ...content.extensions, store: place } },
  }
}

function readThread(given: JsonObject, path: string, loss: Loss): Entry | undefined {
  const { thread_id, metadata, values, messages, ...rest } = withoutReasoning(given, path, loss)
  const id = z.guid().safeParse(thread_id).data?.toLowerCase()
  if (id === undefined) {
    loss.add('refused', path, 'its thread_id is not a UUID')
    return undefined
  }
  loss.count('threads')
  loss.add('mapped', path, 'it is a thread')
  const body = { metadata: metadata ?? {}, values: values ?? {}, messages: messages ?? [] }
  return {
    key: THREADS + id,
    path,
    content: { ...toContent(THREAD, { status: 'idle', ...rest }, path, loss), type: 'thread', body },
  }
}

function placeFor({ key, content }: Entry, loss: Loss): Place {
  const [kind = '', ...id] = key.split('/')
  const { namespace, key: name } = Place.safeParse(content.extensions?.store).data ?? {
    namespace: [kind],
    key: id.join('/'),
  }
  const safe = namespace.map((one, at) =>
    at === 0 && one === 'langgraph'
      ? '_langgraph'
      : one.replace(/[.:\0]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(2, '0')}`),
  )
  if (safe.join() !== namespace.join())
    loss.add(
      'degraded',
      'namespace',
      'LangGraph refuses a dot or a colon in a label, so those are percent-encoded',
    )
  return { namespace: safe, key: name }
}

export const agentProtocol: Format = {
  name: VENDOR,
  aliases: ['langgraph'],
  detect({ document }) {
    const first = firstIn(document)
    const isBlank = JSON.stringify(first.items) === '[]'
    return (
      isBlank ||
      [first, firstIn(first.items), firstIn(first.threads)].some((one) => isItem(one) || 'thread_id' in one)
    )
  },
  read({ document, loss }, { entries }) {
    for (const [given, place] of objectsIn(document, '', loss)) {
      const isPage = !isItem(given) && (Array.isArray(given.items) || Array.isArray(given.threads))
      if (isPage) dropEnvelope(given, ['items', 'threads'], place, loss)
      const all = isPage
        ? ['items', 'threads'].flatMap((name) => [...objectsIn(given[name], under(place, name), loss)])
        : [[given, place] as const]
      for (const [one, path] of all) {
        const entry =
          'thread_id' in one && !isItem(one) ? readThread(one, path, loss) : readItem(one, path, loss)
        if (entry !== undefined) entries.push(entry)
      }
    }
  },
  writer: {
    takes: (entry) => isMemory(entry) || isThread(entry),
    needsTime: true,
    carries: [...carriedBy(ITEM.fields, VENDOR), 'extensions.store'],
    write({ entries }, loss) {
      const timed = (entry: Entry, item: JsonObject): JsonObject =>
        item.createdAt === undefined
          ? { created_at: timeOf(entry), updated_at: timeOf(entry, UPDATED), ...item }
          : item
      const items = entries.filter(isMemory).map((entry) => ({
        ...placeFor(entry, loss),
        ...timed(entry, toItem(ITEM, entry)),
        value: itemValueOf(entry.content.body),
      }))
      const threads = entries.filter(isThread).map((entry) => ({
        thread_id: entry.key.slice(THREADS.length),
        status: 'idle',
        metadata: {},
        ...timed(entry, toItem(THREAD, entry)),
        ...objectOf(entry.content.body),
      }))
      return asJsonFile('store.json', { items, threads })
    },
  },
}
