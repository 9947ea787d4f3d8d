import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import type { Signed } from '../../../did/proof.ts'
import { timestamp } from '../../../did/time.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import { writerOf } from '../../../protocol/spaces/proposal.ts'
import { Content, Trust } from '../../../protocol/spaces/record.ts'
import { defineOperation, listOf, Paging, PagingByNumber } from '../../core/api/operation.ts'
import { pages, readJson } from '../../core/store/store.ts'
import { FilterShape, matchesFilter } from '../filter.ts'
import { type Head, readCurrent, readHead, readInForce, readRevision } from '../records.ts'
import { commitKey, headPrefix, InSpace, orderPrefix } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { RecordView, viewOf } from '../view.ts'
import { AsOf, existing, explainAbsence, Key } from './inputs.ts'

// A page ends early rather than grow past this, or look through more records than this for a rare match.
export const MAX_PAGE_BYTES = 16 * 2 ** 20
const MAX_SCANNED = 20_000

const RevisionView = z.object({
  revision: z.number(),
  change: z.enum(['put', 'remove', 'forget']),
  at: z.string(),
  writer: z.string().optional().describe('Whose words they are'),
  trust: Trust.optional(),
  proposedBy: z.string().describe('Who made the change, which for a restore, approval or merge is another'),
  authority: z.string().describe('By what right: owner, agent, or the digest of a grant'),
  proposal: z.string(),
  seq: z.number(),
  head: z.string().describe('Its commit'),
  parent: z.string().describe('The head that it was made on top of'),
  content: Content.optional(),
})

export const readOperations = {
  'state.get': defineOperation({
    route: 'GET /v1/state/record',
    summary: 'One record: its latest revision, or the one in force at a time',
    scope: 'agent',
    input: z.strictObject({ space: InSpace, key: Key, asOf: AsOf }),
    output: RecordView,
    async handle({ space: name, key, asOf }, { principal }, spaces: Spaces) {
      const { store, clock } = spaces.core
      const space = existing(spaces, principal, name)
      const record = await (asOf === undefined
        ? readCurrent(store, space, key)
        : readInForce(store, space, key, clock.now(), asOf))
      if (record === undefined) throw await explainAbsence(store, space, key, asOf !== undefined)
      return viewOf(space, record)
    },
  }),

  'memory.list': defineOperation({
    route: 'POST /v1/memory/list',
    summary: 'List the records that are in force, the latest changed first',
    scope: 'agent',
    input: z.strictObject({
      space: InSpace,
      ...FilterShape,
      prefix: z.string().max(300).default('').describe('Of the key'),
      asOf: AsOf.describe('What was in force at this time, in no particular order'),
      all: z.boolean().default(false).describe('Also those that are superseded, or outside their validity'),
      ...Paging,
    }),
    output: listOf(RecordView),
    async handle(
      { space: name, prefix: wanted, asOf, all, limit, cursor, ...filter },
      { principal },
      spaces: Spaces,
    ) {
      const { store, clock } = spaces.core
      const space = existing(spaces, principal, name)
      // Only the heads also know the records that have been removed since.
      const prefix = asOf === undefined ? orderPrefix(space) : headPrefix(space)
      const items: RecordView[] = []
      let [bytes, scanned] = [0, 0]
      let next: string | undefined
      for await (const page of pages(store, { prefix, reverse: true, before: cursor && prefix + cursor })) {
        for (const [place, value] of page) {
          if (items.length >= limit || bytes > MAX_PAGE_BYTES || scanned++ >= MAX_SCANNED)
            return { items, next }
          next = place.slice(prefix.length)
          const key = asOf === undefined ? value : (JSON.parse(value) as Head).key
          if (!key.startsWith(wanted)) continue
          const record = await (all && asOf === undefined
            ? readCurrent(store, space, key)
            : readInForce(store, space, key, clock.now(), asOf))
          if (record === undefined || !matchesFilter(filter, record)) continue
          items.push(viewOf(space, record))
          bytes += JSON.stringify(record.content).length
        }
      }
      return { items }
    },
  }),

  'memory.history': defineOperation({
    route: 'GET /v1/memory/history',
    summary: "A record's revisions, the latest first: who wrote each, by what right and on top of what",
    scope: 'agent',
    input: z.strictObject({
      space: InSpace,
      key: Key,
      ...PagingByNumber,
    }),
    output: listOf(RevisionView),
    async handle({ space: name, key, limit, cursor }, { principal }, spaces: Spaces) {
      const { store } = spaces.core
      const space = existing(spaces, principal, name)
      const head = await readHead(store, space, key)
      if (head === undefined) throw await explainAbsence(store, space, key)
      const items: z.output<typeof RevisionView>[] = []
      let bytes = 0
      for (let number = Math.min(head.revision, Number(cursor ?? head.revision)); number > 0; number--) {
        const isTombstone = head.state === 'forgotten' && number === head.revision
        const revision = isTombstone ? undefined : await readRevision(store, space, key, number)
        if (revision === undefined && !isTombstone) break
        if (items.length >= limit || bytes > MAX_PAGE_BYTES) return { items, next: String(number) }
        const { seq, at } = revision ?? head
        const { proof: _proof, ...commit } = (await readJson<Signed<Commit>>(
          store,
          commitKey(space, seq),
        )) as Signed<Commit>
        const { proposal, parent } = commit
        const { writer, trust, content } = revision ?? {}
        const change = isTombstone ? 'forget' : content === undefined ? 'remove' : 'put'
        const origin = {
          proposedBy: writerOf(proposal),
          authority: proposal.authority,
          proposal: proposal.id,
        }
        items.push({
          revision: number,
          change,
          at: timestamp(at),
          writer,
          trust,
          ...origin,
          seq,
          head: digestOf(commit),
          parent: parent as string,
          content,
        })
        bytes += JSON.stringify(content ?? null).length
      }
      return { items }
    },
  }),
}
