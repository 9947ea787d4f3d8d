// Agent Protocol's threads. Each is one record, and its revisions are its checkpoints. Nothing runs on them here.
import { z } from 'zod'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { AnyObject, readShape } from '../../../protocol/shape.ts'
import { isOthers } from '../../../protocol/spaces/record.ts'
import { THREADS } from '../../../protocol/store-item.ts'
import type { ForeignRequest, ForeignRoute } from '../../core/api/foreign.ts'
import { timeOrderedId } from '../../core/world.ts'
import {
  existing,
  type Getter,
  type Put,
  type Reading,
  readCurrent,
  readHead,
  revisionsFrom,
  type Space,
  type Spaces,
  timesOf,
} from '../../spaces/index.ts'
import { spaceOf } from '../space.ts'
import { change, maybe, meets, noContent, recordsUnder, Window } from './shared.ts'

const MAX_COPIED = 100
const MAX_HISTORY_BYTES = 2 ** 24

const Id = z.guid({ error: 'must be a UUID' }).transform((id) => id.toLowerCase())
const Checkpoint = z.object({ checkpoint_id: maybe(Id) })
const Message = AnyObject.refine(
  ({ role, content }) => typeof role === 'string' && content !== undefined,
  'must have a role and a content',
)

const Body = z.object({
  metadata: AnyObject.default({}),
  values: AnyObject.default({}),
  messages: z.array(AnyObject).default([]),
})
type Body = z.output<typeof Body>

const Create = z.object({
  thread_id: maybe(Id),
  metadata: maybe(AnyObject),
  if_exists: maybe(z.enum(['raise', 'do_nothing'])),
})
const Patch = z.object({
  checkpoint: maybe(Checkpoint),
  checkpoint_id: maybe(Id),
  metadata: maybe(AnyObject),
  values: maybe(AnyObject),
  messages: maybe(z.array(Message)),
})
const Search = z.object({
  metadata: maybe(AnyObject),
  values: maybe(AnyObject),
  status: maybe(z.string()),
  ids: maybe(z.array(Id)),
  ...Window,
})
const History = z.object({
  limit: maybe(z.coerce.number().int().min(1).max(1000)),
  before: maybe(
    z.union([
      Id,
      z.object({ configurable: Checkpoint }).transform((one) => one.configurable.checkpoint_id),
      Checkpoint.transform((one) => one.checkpoint_id),
    ]),
  ),
})

type Revision = Pick<Reading, 'key' | 'revision' | 'at' | 'content' | 'trust'>

const idOf = ({ key }: Pick<Reading, 'key'>): string => key.slice(THREADS.length)
const bodyOf = ({ content }: Revision): Body => Body.safeParse(content.body).data ?? Body.parse({})
const checkpointOf = (one: Revision, revision = one.revision): string =>
  idOf(one).slice(0, 24) + revision.toString(16).padStart(12, '0')
const metadataOf = (one: Revision): JsonObject => ({
  ...bodyOf(one).metadata,
  ...(isOthers(one.trust) && { untrusted: true }),
})

const threadOf = (record: Reading): object => ({
  thread_id: idOf(record),
  created_at: timesOf(record).createdAt,
  updated_at: timesOf(record).updatedAt,
  status: 'idle',
  ...bodyOf(record),
  metadata: metadataOf(record),
})

/** With the members that LangGraph's clients read too. */
const stateOf = (one: Revision): object => ({
  checkpoint: { thread_id: idOf(one), checkpoint_ns: '', checkpoint_id: checkpointOf(one) },
  ...bodyOf(one),
  metadata: metadataOf(one),
  created_at: timestamp(one.at),
  next: [],
  tasks: [],
})

const putOf = (key: string, body: Body, ifRevision: number): Put => ({
  op: 'put',
  key,
  ifRevision,
  content: { body: body as Json, type: 'thread' },
})

async function requireThread(from: Getter, space: Space, { params }: ForeignRequest): Promise<Reading> {
  const id = readShape(Id, params.id, "the thread's id")
  const record = await readCurrent(from, space, THREADS + id)
  if (record === undefined) throw new Refusal('not_found', `there is no thread ${id}`)
  return record
}

/** Its states since it was last made, the latest first. */
async function* statesOf(from: Getter, space: Space, { key, revision }: Reading): AsyncGenerator<Revision> {
  for await (const one of revisionsFrom(from, space, key, revision)) {
    if (one.content === undefined) return
    yield one as Revision
  }
}

async function requireState(from: Getter, space: Space, thread: Reading, id: string): Promise<Revision> {
  for await (const one of statesOf(from, space, thread)) if (checkpointOf(one) === id) return one
  throw new Refusal('not_found', `the thread has no checkpoint ${id}`)
}

/** A message takes the place of the one with its id. Any other is added. */
function combined(messages: JsonObject[], more: JsonObject[]): JsonObject[] {
  const all = [...messages]
  for (const message of more) {
    const at = message.id === undefined ? -1 : all.findIndex(({ id }) => id === message.id)
    all[at < 0 ? all.length : at] = message
  }
  return all
}

class Threads {
  readonly #spaces: Spaces

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  async create(request: ForeignRequest): Promise<Response> {
    const { random, clock } = this.#spaces.core
    const {
      thread_id: id = timeOrderedId(random, clock.now()),
      metadata = {},
      if_exists,
    } = readShape(Create, request.body, 'the request')
    const key = THREADS + id
    const space = await change(this.#spaces, request, async (turn) => {
      if ((await readHead(turn.from, turn.space, key))?.state !== 'live')
        return [putOf(key, { metadata, values: {}, messages: [] }, 0)]
      if (if_exists === 'do_nothing') return []
      throw new Refusal('conflict', `there is already a thread ${id}`)
    })
    return Response.json(
      threadOf(await requireThread(this.#spaces.core.store, space, { ...request, params: { id } })),
    )
  }

  async search(request: ForeignRequest): Promise<Response> {
    const {
      metadata,
      values,
      status = 'idle',
      ids,
      limit = 10,
      offset = 0,
    } = readShape(Search, request.body, 'the request')
    const found: object[] = []
    let skipped = 0
    for await (const record of recordsUnder(this.#spaces.core, this.#spaceOf(request), THREADS)) {
      const body = bodyOf(record)
      const isWanted =
        status === 'idle' &&
        ids?.includes(idOf(record)) !== false &&
        meets(body.metadata, metadata) &&
        meets(body.values, values)
      if (isWanted && skipped++ >= offset && found.push(threadOf(record)) >= limit) break
    }
    return Response.json(found)
  }

  async get(request: ForeignRequest): Promise<Response> {
    return Response.json(threadOf(await this.#read(request)))
  }

  async state(request: ForeignRequest): Promise<Response> {
    const thread = await this.#read(request)
    const { checkpoint: id } = request.params
    return Response.json(
      stateOf(
        id === undefined
          ? thread
          : await requireState(this.#spaces.core.store, this.#spaceOf(request), thread, id),
      ),
    )
  }

  async patch(request: ForeignRequest): Promise<Response> {
    await this.#patch(request)
    return this.get(request)
  }

  async update(request: ForeignRequest): Promise<Response> {
    const checkpoint = {
      thread_id: request.params.id,
      checkpoint_ns: '',
      checkpoint_id: await this.#patch(request),
    }
    return Response.json({ checkpoint, configurable: checkpoint })
  }

  async remove(request: ForeignRequest): Promise<Response> {
    await change(this.#spaces, request, async ({ from, space }) => {
      const { key, revision } = await requireThread(from, space, request)
      return [{ op: 'remove', key, ifRevision: revision }]
    })
    return noContent()
  }

  async history(request: ForeignRequest): Promise<Response> {
    const { limit = 10, before } = readShape(
      History,
      { ...Object.fromEntries(request.url.searchParams), ...request.body },
      'the request',
    )
    const [{ store }, space, thread] = [this.#spaces.core, this.#spaceOf(request), await this.#read(request)]
    const first =
      before === undefined ? thread.revision : (await requireState(store, space, thread, before)).revision - 1
    const states: object[] = []
    let bytes = 0
    for await (const one of statesOf(store, space, { ...thread, revision: first })) {
      bytes += JSON.stringify(one.content).length
      if (states.push(stateOf(one)) >= limit || bytes > MAX_HISTORY_BYTES) break
    }
    return Response.json(states)
  }

  async copy(request: ForeignRequest): Promise<Response> {
    const { random, clock } = this.#spaces.core
    const id = timeOrderedId(random, clock.now())
    await change(this.#spaces, request, async ({ from, space }) => {
      const states: Revision[] = []
      for await (const one of statesOf(from, space, await requireThread(from, space, request)))
        if (states.unshift(one) >= MAX_COPIED) break
      return states.map((one, at) => this.#carriedOn(request, one, putOf(THREADS + id, bodyOf(one), at)))
    })
    return this.get({ ...request, params: { id } })
  }

  /** Gives the id of the checkpoint that it made. */
  async #patch(request: ForeignRequest): Promise<string> {
    const {
      checkpoint,
      checkpoint_id: id = checkpoint?.checkpoint_id,
      metadata,
      values,
      messages,
    } = readShape(Patch, request.body, 'the request')
    let made = ''
    await change(this.#spaces, request, async ({ from, space }) => {
      const thread = await requireThread(from, space, request)
      const base =
        id === undefined || (values ?? messages) === undefined
          ? thread
          : await requireState(from, space, thread, id)
      const body = {
        metadata: { ...bodyOf(thread).metadata, ...metadata },
        values: { ...bodyOf(base).values, ...values },
        messages: combined(bodyOf(base).messages, messages ?? []),
      }
      made = checkpointOf(thread, thread.revision + 1)
      return [this.#carriedOn(request, base, putOf(thread.key, body, thread.revision))]
    })
    return made
  }

  /** Going on from another's words does not make them the agent's, nor lift a withdrawal of consent. */
  #carriedOn({ principal }: ForeignRequest, { trust, content: { consent } }: Revision, put: Put): Put {
    const author = isOthers(trust)
      ? { ...this.#spaces.proposer.authorOf(principal), trust: 'imported' as const }
      : undefined
    return { ...put, author, content: { ...put.content, ...(consent && { consent }) } }
  }

  #spaceOf(request: ForeignRequest): Space {
    return existing(this.#spaces, request.principal, spaceOf(request))
  }

  #read(request: ForeignRequest): Promise<Reading> {
    return requireThread(this.#spaces.core.store, this.#spaceOf(request), request)
  }
}

export function threadRoutes(spaces: Spaces): ForeignRoute[] {
  const threads = new Threads(spaces)
  const routes = [
    ['create', 'POST /threads', 'Make a thread', 'create'],
    ['search', 'POST /threads/search', 'Find threads', 'search'],
    ['get', 'GET /threads/{id}', 'One thread', 'get'],
    ['patch', 'PATCH /threads/{id}', 'Add to its metadata, values and messages', 'patch'],
    ['delete', 'DELETE /threads/{id}', 'Remove a thread. Its history stays in the space', 'remove'],
    ['copy', 'POST /threads/{id}/copy', 'Copy a thread with its checkpoints', 'copy'],
    ['history', 'GET /threads/{id}/history', 'Its states, the latest first', 'history'],
    ['historyByPost', 'POST /threads/{id}/history', 'The same, as LangGraph asks', 'history'],
    ['state', 'GET /threads/{id}/state', 'Its latest state, as LangGraph asks', 'state'],
    ['stateAt', 'GET /threads/{id}/state/{checkpoint}', 'An earlier state, as LangGraph asks', 'state'],
    ['updateState', 'POST /threads/{id}/state', 'Add to its values, as LangGraph asks', 'update'],
  ] as const
  return routes.map(([name, route, summary, method]) => ({
    name: `threads.${name}`,
    route,
    summary: `Agent Protocol: ${summary}`,
    isRead: method === 'search' || method === 'history',
    handle: (request) => threads[method](request),
  }))
}
