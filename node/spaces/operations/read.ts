import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import type { Signed } from '../../../did/proof.ts'
import { timestamp } from '../../../did/time.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import { writerOf } from '../../../protocol/spaces/proposal.ts'
import { Content, Trust } from '../../../protocol/spaces/record.ts'
import { defineOperation, listOf, Paging, PagingByNumber } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { isOwn } from '../copies/author.ts'
import { FilterShape } from '../filter.ts'
import { listRecords } from '../listing.ts'
import { readCurrent, readHead, readInForce, readRevision } from '../records.ts'
import { getPeer, listPeer } from '../remote/reader.ts'
import { commitKey, InSpace } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { RecordView, viewOf, wholeViewOf } from '../view.ts'
import { AsOf, existing, explainAbsence, Key, Whose } from './inputs.ts'

// A page ends early rather than grow past this.
export const MAX_PAGE_BYTES = 16 * 2 ** 20

const Degraded = z.string().optional().describe('Why a copy stood in for the peer')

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
    scope: 'attempt',
    input: z.strictObject({ ...Whose, key: Key, asOf: AsOf }),
    output: RecordView.extend({
      degraded: Degraded,
      unsent: z
        .number()
        .optional()
        .describe("How many of this node's edits it shows that the peer has not answered"),
    }),
    async handle({ space: name, from, key, asOf }, { principal }, spaces: Spaces) {
      const { store, clock } = spaces.core
      if (from !== undefined) {
        const { source, record, ...more } = await getPeer(spaces, { principal, from, space: name, asOf }, key)
        return { ...wholeViewOf(source, record), ...more }
      }
      const space = existing(spaces, principal, name)
      const record = await (asOf === undefined
        ? readCurrent(store, space, key)
        : readInForce(store, space, key, clock.now(), asOf))
      if (record === undefined) throw await explainAbsence(store, space, key, asOf !== undefined)
      return wholeViewOf(spaces.copies.sourceOf(space), record)
    },
  }),

  'memory.list': defineOperation({
    route: 'POST /v1/memory/list',
    isRead: true,
    summary: 'List the records that are in force, the latest changed first',
    scope: 'attempt',
    input: z.strictObject({
      ...Whose,
      ...FilterShape,
      prefix: z.string().max(300).default('').describe('Of the key'),
      asOf: AsOf.describe('What was in force at this time, in no particular order'),
      all: z.boolean().default(false).describe('Also those that are superseded, or outside their validity'),
      ...Paging,
    }),
    output: listOf(RecordView).extend({ degraded: Degraded }),
    async handle(
      { space: name, from, prefix, asOf, all, limit, cursor, ...filter },
      { principal },
      spaces: Spaces,
    ) {
      const listing = { filter, prefix, all, asOf, limit, cursor, maxBytes: MAX_PAGE_BYTES }
      if (from !== undefined) {
        const { found, ...more } = await listPeer(spaces, { principal, from, space: name, asOf }, listing)
        return { items: found.map(({ source, record }) => viewOf(source, record)), ...more }
      }
      const space = existing(spaces, principal, name)
      const source = spaces.copies.sourceOf(space)
      const { found, next } = await listRecords(spaces.core, space, listing)
      return { items: found.map(({ record }) => viewOf(source, record)), next }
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
        const { proposal, parent, issuer } = commit
        const { writer, trust, content } = revision ?? {}
        const change = isTombstone ? 'forget' : content === undefined ? 'remove' : 'put'
        const origin = {
          proposedBy: isOwn(spaces.core, issuer) ? writerOf(proposal) : proposal.proposer,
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
