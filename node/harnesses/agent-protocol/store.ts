// Agent Protocol's store, which is also LangGraph's.
import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { AnyObject, readShape } from '../../../protocol/shape.ts'
import { isOthers } from '../../../protocol/spaces/record.ts'
import { Label, Place } from '../../../protocol/store-item.ts'
import type { ForeignRequest, ForeignRoute } from '../../core/api/foreign.ts'
import {
  existing,
  type Reading,
  readCurrent,
  readHead,
  readInForce,
  type Spaces,
} from '../../spaces/index.ts'
import { spaceOf } from '../space.ts'
import { contentFor, type Item, itemOf, keyOfItem, keyPrefixOf, placeOf } from './items.ts'
import { change, isLangGraph, maybe, meets, noContent, recordsUnder, Window } from './shared.ts'

const MAX_RANKED = 1000
const Labels = z.array(Label).max(32)

const PutBody = Place.extend({ value: AnyObject, ttl: maybe(z.number().positive().max(1e8)) })
const SearchBody = z.object({
  namespace_prefix: maybe(Labels),
  filter: maybe(AnyObject),
  query: maybe(z.string()),
  ...Window,
})
const NamespacesBody = z.object({
  prefix: maybe(Labels),
  suffix: maybe(Labels),
  max_depth: maybe(z.int().min(1)),
  ...Window,
})

const missing = ({ namespace, key }: Place): Refusal =>
  new Refusal('not_found', `there is no item ${quote(key)} in ${quote(namespace.join('.'))}`)

const beginsWith = (labels: string[], start: string[], wildcard?: string): boolean =>
  start.length <= labels.length && start.every((label, at) => label === labels[at] || label === wildcard)

async function put(spaces: Spaces, request: ForeignRequest): Promise<Response> {
  const { value, ttl, ...place } = readShape(PutBody, request.body, 'the request')
  await change(spaces, request, async ({ from, space, work }) => {
    const key = await keyOfItem(from, space, place)
    const before = await readCurrent(from, space, key)
    const { untrusted, ...unmarked } = value
    // What was read as another's, and is written back, stays so.
    const isForeign = untrusted === true && before !== undefined && isOthers(before.trust)
    const content = contentFor(key, place, isForeign ? unmarked : value, before?.content)
    if (ttl !== undefined) content.validUntil = timestamp(work.now + ttl * 60_000)
    const author = isForeign
      ? { ...spaces.proposer.authorOf(request.principal), trust: 'imported' as const }
      : undefined
    return [
      { op: 'put', key, content, author, ifRevision: (await readHead(from, space, key))?.revision ?? 0 },
    ]
  })
  return noContent()
}

async function get(spaces: Spaces, request: ForeignRequest): Promise<Response> {
  const { store, clock } = spaces.core
  const { searchParams: query } = request.url
  const space = existing(spaces, request.principal, spaceOf(request))
  const labels = query.getAll('namespace')
  // The protocol repeats the parameter, and LangGraph joins its labels with dots.
  const readings = labels.length === 1 && labels[0]?.includes('.') ? [labels[0].split('.'), labels] : [labels]
  for (const namespace of readings) {
    const place = Place.safeParse({ namespace, key: query.get('key') }).data
    const record =
      place && (await readInForce(store, space, await keyOfItem(store, space, place), clock.now()))
    const item = record && itemOf(record)
    if (item !== undefined) return Response.json(item)
  }
  const place = readShape(Place, { namespace: labels, key: query.get('key') }, 'the query')
  if (isLangGraph(request)) return Response.json(null)
  throw missing(place)
}

async function remove(spaces: Spaces, request: ForeignRequest): Promise<Response> {
  const place = readShape(Place, request.body, 'the request')
  await change(spaces, request, async ({ from, space }) => {
    const record = await readCurrent(from, space, await keyOfItem(from, space, place))
    if (record !== undefined) return [{ op: 'remove', key: record.key, ifRevision: record.revision }]
    if (isLangGraph(request)) return []
    throw missing(place)
  })
  return noContent()
}

async function search(spaces: Spaces, request: ForeignRequest): Promise<Response> {
  const {
    namespace_prefix: prefix = [],
    filter,
    query = '',
    limit = 10,
    offset = 0,
  } = readShape(SearchBody, request.body, 'the request')
  const space = existing(spaces, request.principal, spaceOf(request))
  const takes = (record: Reading): boolean => {
    const item = itemOf(record)
    return item !== undefined && beginsWith(item.namespace, prefix) && meets(item.value, filter)
  }
  const items: (Item & { score?: number })[] = []
  if (query.trim() !== '') {
    const wanted = {
      text: query,
      limit: Math.min(offset + limit, MAX_RANKED),
      filter: { kinds: ['memory', 'profile'] },
      explain: false,
      takes,
    }
    const { hits } = await spaces.search.find(space, wanted)
    items.push(...hits.slice(offset).map(({ record, score }) => ({ ...(itemOf(record) as Item), score })))
  } else {
    let skipped = 0
    for await (const record of recordsUnder(spaces.core, space, keyPrefixOf(prefix))) {
      if (takes(record) && skipped++ >= offset && items.push(itemOf(record) as Item) >= limit) break
    }
  }
  return Response.json({ items })
}

async function listNamespaces(spaces: Spaces, request: ForeignRequest): Promise<Response> {
  const {
    prefix = [],
    suffix = [],
    max_depth: depth,
    limit = 100,
    offset = 0,
  } = readShape(NamespacesBody, request.body, 'the request')
  const space = existing(spaces, request.principal, spaceOf(request))
  const fixed = prefix.includes('*') ? prefix.slice(0, prefix.indexOf('*')) : prefix
  const found = new Map<string, string[]>()
  for await (const record of recordsUnder(spaces.core, space, keyPrefixOf(fixed))) {
    const { namespace } = placeOf(record) ?? {}
    if (
      namespace === undefined ||
      !beginsWith(namespace, prefix, '*') ||
      !beginsWith(namespace.toReversed(), suffix.toReversed(), '*')
    )
      continue
    const shown = namespace.slice(0, depth)
    found.set(shown.join('\0'), shown)
  }
  const namespaces = [...found.keys()]
    .sort()
    .slice(offset, offset + limit)
    .map((name) => found.get(name))
  return Response.json(isLangGraph(request) ? { namespaces } : namespaces)
}

export function storeRoutes(spaces: Spaces): ForeignRoute[] {
  const routes = [
    ['store.put', 'PUT /store/items', 'Store an item', put],
    ['store.get', 'GET /store/items', 'One item', get],
    ['store.delete', 'DELETE /store/items', 'Remove an item. Its history stays', remove],
    ['store.search', 'POST /store/items/search', 'Find items by namespace, filter and query', search],
    ['store.namespaces', 'POST /store/namespaces', 'List the namespaces', listNamespaces],
  ] as const
  return routes.map(([name, route, summary, handle]) => ({
    name,
    route,
    summary: `Agent Protocol: ${summary}`,
    isRead: handle === search || handle === listNamespaces,
    handle: (request) => handle(spaces, request),
  }))
}
