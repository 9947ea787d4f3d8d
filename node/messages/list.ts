import { Refusal } from '../../did/refusal.ts'
import type { Asker } from '../core/api/operation.ts'
import { Bell } from '../core/bell.ts'
import { logHeadKey, logKey, logPrefix, pages, readJson, seqOf } from '../core/store/store.ts'
import type { Messages } from './messages.ts'
import { type Listed, LOG, type MessageRecord, messageKey } from './record.ts'
import { type Message, maySee, viewOf } from './view.ts'

export interface Query {
  direction: 'in' | 'out' | 'both'
  peer?: string | undefined
  limit: number
  cursor?: string | undefined
  after?: string | undefined
  wait?: number | undefined
}

export interface Listing {
  items: Message[]
  next?: string | undefined
  position: string
}

// A thousand messages of an envelope each would be a gigabyte.
const MAX_PAGE_BYTES = 8 * 2 ** 20

/** The newest first, or with `after` or `wait`, those that are newer than a position, the oldest first. */
export async function list(messages: Messages, query: Query, { principal, signal }: Asker): Promise<Listing> {
  const { core, peers } = messages
  const { direction, limit, cursor, after, wait } = query
  const did = query.peer === undefined ? undefined : await peers.resolve(query.peer, principal)
  const isWanted = (one: Listed): boolean =>
    (direction === 'both' || one.direction === direction) &&
    (did === undefined || core.lineage.same(did, one.peer)) &&
    maySee(messages, principal, one.peer)
  const head = Number((await core.store.get(logHeadKey(LOG))) ?? 0)

  if (after === undefined && wait === undefined) {
    const before = logKey(LOG, Math.min(Number(cursor ?? head + 1), head + 1))
    const { items, last, hasMore } = await read(messages, { before, reverse: true }, isWanted, limit)
    return { items, next: hasMore ? String(last) : undefined, position: String(head) }
  }

  let position = Number(cursor ?? after ?? head)
  if (position > head) {
    throw new Refusal('invalid_input', `the messages have no position ${position}; their last is ${head}`, {
      hint: 'Give the position of an earlier answer, or 0.',
    })
  }
  let page: Page = { items: [], hasMore: false }
  const hasNews = async (): Promise<boolean> => {
    page = await read(messages, { after: logKey(LOG, position) }, isWanted, limit)
    position = page.last ?? position
    return page.items.length > 0
  }
  const bell = new Bell(core)
  const unwatch = core.store.watch(logHeadKey(LOG), bell.ring)
  await bell.until(hasNews, wait ?? 0, signal).finally(unwatch)
  return { items: page.items, next: page.hasMore ? String(position) : undefined, position: String(position) }
}

interface Page {
  items: Message[]
  /** The number of the last entry that was taken or passed over. */
  last?: number | undefined
  hasMore: boolean
}

async function read(
  messages: Messages,
  range: { before?: string; after?: string; reverse?: boolean },
  isWanted: (one: Listed) => boolean,
  limit: number,
): Promise<Page> {
  const { store } = messages.core
  const items: Message[] = []
  let bytes = 0
  let last: number | undefined
  for await (const page of pages(store, { prefix: logPrefix(LOG), ...range })) {
    for (const [key, text] of page) {
      const one = JSON.parse(text) as Listed
      const message = isWanted(one) ? await readJson<MessageRecord>(store, messageKey(one.id)) : undefined
      if (message !== undefined) {
        if (items.length === limit || bytes >= MAX_PAGE_BYTES) return { items, last, hasMore: true }
        items.push(await viewOf(messages, message))
        bytes += message.bytes
      }
      last = seqOf(key)
    }
  }
  return { items, last, hasMore: false }
}
