import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Id, optional, State } from '../../../protocol/a2a/objects.ts'
import { readShape, Time } from '../../../protocol/shape.ts'
import { pages, sortable } from '../../core/store/store.ts'
import { type A2aTask, ANONYMOUS, type Call, type Row, rowPrefix } from './record.ts'
import { HistoryLength } from './send.ts'
import { viewTask } from './view.ts'

/** Each list reads this many small rows at most, so an older task is found only by its id. */
const MAX_LISTED = 10_000
const MAX_PAGE_BYTES = 16 * 2 ** 20

const Query = z.object({
  contextId: optional(Id),
  status: optional(State),
  statusTimestampAfter: optional(Time),
  pageSize: optional(z.number().int().min(1).max(100)),
  pageToken: optional(z.string().regex(/^\d+\/[\w-]+$/, 'must be the nextPageToken of the page before')),
  historyLength: HistoryLength,
  includeArtifacts: optional(z.boolean()),
})

/** The caller's tasks, those that changed last first. */
export async function listTasks({ bridges, caller, version }: Call, params: JsonObject): Promise<object> {
  const query = readShape(Query, params, 'the params')
  const { contextId, status, pageToken, historyLength, pageSize = 50, includeArtifacts = false } = query
  if (caller.name === ANONYMOUS)
    throw new Refusal('forbidden', 'callers without a token cannot be told apart, so none may list tasks')
  const sinceMs = query.statusTimestampAfter === undefined ? 0 : Date.parse(query.statusTimestampAfter)
  const places: string[] = []
  let read = 0
  for await (const page of pages(bridges.core.store, { prefix: rowPrefix(caller.name), reverse: true })) {
    for (const [key, text] of page) {
      const [at, state, context] = JSON.parse(text) as Row
      if (at >= sinceMs && (status ?? state) === state && (contextId ?? context) === context)
        places.push(sortable(at) + key.slice(key.lastIndexOf('/')))
    }
    read += page.length
    if (read >= MAX_LISTED) break
  }
  const rest = places
    .filter((place) => pageToken === undefined || place < pageToken)
    .sort()
    .reverse()
  const tasks: object[] = []
  let taken = 0
  for (let bytes = 0; taken < Math.min(pageSize, rest.length) && bytes < MAX_PAGE_BYTES; taken++) {
    const task = (await bridges.tasks.open.read(rest[taken]?.split('/')[1] as string)) as A2aTask | undefined
    if (task === undefined) continue
    tasks.push(await viewTask(bridges, task, version, { historyLength, withArtifacts: includeArtifacts }))
    bytes += JSON.stringify(tasks.at(-1)).length
  }
  return {
    tasks,
    nextPageToken: taken < rest.length ? rest[taken - 1] : '',
    pageSize,
    totalSize: places.length,
  }
}
