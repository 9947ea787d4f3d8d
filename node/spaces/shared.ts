// All that a peer can read of a space. The wire methods and the operator's preview both come through here.
import type { z } from 'zod'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Action } from '../../protocol/spaces/proposal.ts'
import type { ListBody, RecordsAnswer, SearchBody, SharedRecord } from '../../protocol/spaces/wire.ts'
import { publicWriter } from './copies/author.ts'
import { listRecords } from './listing.ts'
import { dueOf, type Reading, readCurrent, readHead } from './records.ts'
import { fitting, roomFor } from './room.ts'
import type { Space } from './space.ts'
import type { Spaces } from './spaces.ts'

type Asked<Body extends z.ZodType> = Omit<z.output<Body>, 'grant' | 'credentials'>

/** `writer` is matched as a peer is shown it, or it could be used to guess the names of tokens. */
function sharing({ core }: Spaces, writer?: string): (record: Reading) => boolean {
  return (record) =>
    !record.head.isWithheld &&
    dueOf(record.content) > core.clock.now() &&
    (writer === undefined || core.lineage.same(writer, publicWriter(record.writer, core.self.did)))
}

async function toShared(
  { core }: Spaces,
  space: Space,
  record: Reading,
  withDocument = false,
): Promise<SharedRecord> {
  const { key, revision, seq, writer, at, head, content, successors } = record
  // Even the key of a withheld record may say something of a person.
  const later: string[] = []
  for (const one of successors)
    if (!(await readHead(core.store, space, one.key))?.isWithheld) later.push(one.key)
  return {
    key,
    revision,
    seq,
    writer: publicWriter(writer, core.self.did),
    created_at: timestamp(head.createdAt),
    updated_at: timestamp(at),
    content: withDocument ? content : { ...content, automerge: undefined },
    superseded_by: later.length === 0 ? undefined : later,
  }
}

export async function searchShared(
  spaces: Spaces,
  space: Space,
  { query: text, limit, explain, filter: { writer, ...filter }, max_bytes }: Asked<typeof SearchBody>,
): Promise<RecordsAnswer> {
  const query = { text, limit, filter, explain, shares: sharing(spaces, writer) }
  const { hits, ranking } = await spaces.search.find(space, query)
  const records = await Promise.all(
    hits.map(async ({ record, score, explain: why }) => ({
      ...(await toShared(spaces, space, record)),
      score,
      explain: why as JsonObject | undefined,
    })),
  )
  return { records: fitting(spaces.core, max_bytes, records), ranking }
}

export async function listShared(
  spaces: Spaces,
  space: Space,
  { filter: { writer, ...filter }, max_bytes, ...listing }: Asked<typeof ListBody>,
): Promise<RecordsAnswer> {
  const { core } = spaces
  const maxBytes = roomFor(core, max_bytes)
  const { found, next } = await listRecords(core, space, {
    ...listing,
    filter,
    maxBytes,
    takes: sharing(spaces, writer),
  })
  const records = fitting(
    core,
    max_bytes,
    await Promise.all(found.map(({ record }) => toShared(spaces, space, record))),
  )
  return { records, next: records.length < found.length ? found[records.length - 1]?.place : next }
}

export async function getShared(
  spaces: Spaces,
  space: Space,
  key: string,
  actions: Action[],
): Promise<RecordsAnswer> {
  const { store } = spaces.core
  const record = await readCurrent(store, space, key)
  // An Automerge document still holds what was deleted from it, and only one who edits or copies it needs that.
  const needsDocument = actions.includes('write') || actions.includes('export')
  if (record !== undefined && sharing(spaces)(record))
    return { records: [await toShared(spaces, space, record, needsDocument)] }
  if ((await readHead(store, space, key))?.state === 'forgotten')
    throw new Refusal('forgotten', `${key} has been forgotten`)
  return { records: [] }
}
