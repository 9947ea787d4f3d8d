import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { FORGET_REASONS } from '../../../protocol/spaces/proposal.ts'
import { defineOperation, PositiveDuration } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import { collect, type Retain, retentionText } from '../collector.ts'
import { FilterShape, isEmpty } from '../filter.ts'
import { forget } from '../forget.ts'
import { Outcome, requireCommit } from '../outcome.ts'
import { readHead } from '../records.ts'
import { proposeToPeer } from '../remote/writer.ts'
import { findRevived, select } from '../select.ts'
import { InSpace, SpaceName, type SpaceRow, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState, requireWriter } from '../standing.ts'
import { existing, explainAbsence, Key } from './inputs.ts'

const MAX_LISTED = 1000

const Yes = z
  .boolean()
  .default(false)
  .describe('Without it, nothing is changed, and the answer says what would be')

const Period = z.union([z.literal('forever'), PositiveDuration]).optional()

const AT_PEER = ["the peer's backups and exports, and what others have read there"]

function beyondReach({ core }: Spaces): string[] {
  const { url } = core.settings.embeddings
  return [
    'backups and other copies of the home',
    'exports that were written before',
    'what peers have read under a grant, and their replicas until those next sync',
    'copies already read, such as in a prompt or in the input or output of a task',
    'blocks that the file system has freed and not yet overwritten',
    ...(core.store.shared === undefined
      ? []
      : ["PostgreSQL's write-ahead log, its standbys, and freed space in its files"]),
    ...(core.settings.blobs.url === undefined
      ? []
      : ['earlier versions of objects, if the bucket keeps them']),
    ...(url === undefined ? [] : [`what the embeddings endpoint at ${new URL(url).host} has kept`]),
  ]
}

export const forgetOperations = {
  'memory.forget': defineOperation({
    route: 'POST /v1/memory/forget',
    summary:
      'Erase records with all their revisions, for good. All but a single key is a preview unless yes is set',
    scope: 'admin',
    input: z.strictObject({
      space: SpaceName.optional().describe(
        'By default `default`, or the one space that the peer has granted',
      ),
      to: Peer.optional().describe('The peer whose space it is. There, records are named by key alone'),
      keys: z.array(Key).min(1).max(10_000).optional(),
      ...FilterShape,
      olderThan: PositiveDuration.optional().describe('Only records that have not changed for this long'),
      reason: z.enum(FORGET_REASONS).default('user_request'),
      yes: Yes,
    }),
    output: z.object({
      preview: z.boolean(),
      count: z.number().describe('How many records were forgotten, or would be'),
      items: z
        .array(
          z.object({
            key: z.string(),
            writer: z.string().optional(),
            preview: z.string().optional(),
            hasOthers: z
              .boolean()
              .optional()
              .describe('It has revisions that do not match, which go with it'),
          }),
        )
        .describe(`The first ${MAX_LISTED}`),
      reviews: z.array(z.string()).describe('Quarantined proposals that go too'),
      revived: z.array(z.string()).describe('Records that these supersede, and nothing else does'),
      addedTo: z
        .array(z.string())
        .describe("Others' records, which stay, with the tags or evidence that this writer added to them"),
      beyondReach: z.array(z.string()),
      head: z.string().optional(),
      receipt: Outcome.shape.receipt.optional().describe('Of the last commit'),
      queued: z
        .number()
        .optional()
        .describe('The peer has not answered yet. This is its number in state.sent'),
    }),
    async handle({ space: name, to, keys, olderThan, reason, yes, ...filter }, asker, spaces: Spaces) {
      const { store, clock, lineage } = spaces.core
      const { principal } = asker
      const isByKey = isEmpty(filter) && olderThan === undefined
      if (to !== undefined) {
        if (keys === undefined || !isByKey)
          throw new Refusal('invalid_input', "a peer's records are forgotten by key", {
            hint: 'Find them with --from.',
          })
        const items = [...new Set(keys)].map((key) => ({ key }))
        const answer = {
          count: items.length,
          items,
          reviews: [],
          revived: [],
          addedTo: [],
          beyondReach: AT_PEER,
        }
        if (!yes && items.length > 1) return { preview: true, ...answer }
        const steps = items.map(({ key }) => ({ op: 'forget' as const, key, reason }))
        const outcome = await proposeToPeer(spaces, asker, { to, space: name, wait: undefined }, { steps })
        if (outcome.disposition === 'queued')
          return { preview: false, ...answer, count: 0, queued: outcome.sent }
        const { head, receipt } = requireCommit(outcome as Outcome)
        return { preview: false, ...answer, head, receipt }
      }
      const space = existing(spaces, principal, name)
      requireWriter(spaces.core, space.name, await readState(store, space), 'forget its records')
      if (keys === undefined && isByKey) {
        throw new Refusal(
          'invalid_input',
          'nothing says what to forget, and an empty filter would choose every record',
          {
            hint: 'Give a key, --scope, --writer or --older-than.',
          },
        )
      }
      const beforeMs = olderThan === undefined ? undefined : clock.now() - olderThan
      const [records, reviews] = [new Map<string, { key: string }>(), new Set<string>()]
      const addedTo = new Set<string>()
      // A writer's earlier DIDs are the same source.
      for (const writer of filter.writer === undefined ? [undefined] : lineage.namesOf(filter.writer)) {
        const found = await select(spaces, space, { ...filter, writer, keys, beforeMs })
        for (const record of found.records) records.set(record.key, record)
        for (const id of found.reviews) reviews.add(id)
        for (const key of found.addedTo) addedTo.add(key)
      }
      for (const key of isByKey ? (keys as string[]) : []) {
        const head = await readHead(store, space, key)
        // A mistyped key must not pass for done. With yes, it is barred before it is ever written.
        if (head === undefined && reviews.size === 0 && !yes) throw await explainAbsence(store, space, key)
        if (head?.state !== 'forgotten' && !records.has(key)) records.set(key, { key })
      }
      const listed = [...records.values()].slice(0, MAX_LISTED)
      const answer = {
        reviews: [...reviews],
        revived: (await findRevived(store, space, new Set(records.keys()))).slice(0, MAX_LISTED),
        addedTo: [...addedTo].filter((key) => !records.has(key)).slice(0, MAX_LISTED),
        beyondReach: beyondReach(spaces),
      }
      if (!yes && !(isByKey && keys?.length === 1))
        return { preview: true, count: records.size, items: listed, ...answer }
      const { forgotten, outcome } = await forget(spaces, space, {
        keys: [...records.keys()],
        reviews: answer.reviews,
        reason,
        principal,
      })
      const items = listed.map(({ key }) => ({ key }))
      return {
        preview: false,
        count: forgotten,
        items,
        ...answer,
        head: outcome?.head,
        receipt: outcome?.receipt,
      }
    },
  }),

  'memory.gc': defineOperation({
    route: 'POST /v1/memory/gc',
    summary:
      'Erase now what is past its retention, and uploads that no record names. The node also does this by itself',
    scope: 'admin',
    input: z.strictObject({ space: SpaceName.optional().describe('Without it, every space'), yes: Yes }),
    output: z.object({
      preview: z.boolean(),
      records: z.number(),
      revisions: z.number(),
      uploads: z.number(),
      uploadBytes: z.number(),
    }),
    async handle({ space: name, yes }, { principal }, spaces: Spaces) {
      const only = name === undefined ? undefined : existing(spaces, principal, name)
      const total = { records: 0, revisions: 0 }
      for (const row of spaces.table.all().filter((one) => name === undefined || one.name === name)) {
        const { records, revisions } = await collect(spaces, spaceNamed(row.name), row.retain ?? {}, !yes)
        total.records += records
        total.revisions += revisions
      }
      const { count, bytes } = await spaces.artifacts.orphans(only, yes)
      return { preview: !yes, ...total, uploads: count, uploadBytes: bytes }
    },
  }),

  'spaces.retain': defineOperation({
    route: 'POST /v1/spaces/retain',
    summary:
      'Set how long a space keeps things. If that would erase any at once, it is a preview unless yes is set',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      records: Period.describe(
        'For memory, evidence and feedback, from their last change. It bounds history too',
      ),
      history: Period.describe('For revisions, from when a later one replaced them'),
      yes: Yes,
    }),
    output: z.object({
      preview: z.boolean(),
      records: z.string(),
      history: z.string(),
      due: z
        .object({ records: z.number(), revisions: z.number() })
        .describe('What was erased at once, or would be'),
    }),
    async handle({ space: name, records, history, yes }, { principal }, spaces: Spaces) {
      const { core, table } = spaces
      const space = existing(spaces, principal, name)
      const before = table.get(name)
      if (before === undefined)
        throw new Refusal('not_found', `the space ${name} has no commit yet`, { hint: 'Write to it first.' })
      requireWriter(core, name, await readState(core.store, space), 'set what it keeps')
      const period = (given: typeof records, kept: number | undefined): number | undefined =>
        given === 'forever' ? undefined : (given ?? kept)
      const retain: Retain = {
        recordsMs: period(records, before.retain?.recordsMs),
        historyMs: period(history, before.retain?.historyMs),
      }
      const shown = retentionText(retain)
      const due = await collect(spaces, space, retain, true)
      if (!yes && due.records + due.revisions > 0) return { preview: true, ...shown, due }
      await core.transact(async (work) => {
        work.put(table.keyOf(name), { ...(await work.get<SpaceRow>(table.keyOf(name))), retain })
        work.audit('space.retention', { space: name, ...shown, by: principal.name })
      })
      return { preview: false, ...shown, due: await collect(spaces, space, retain, false) }
    },
  }),
}
