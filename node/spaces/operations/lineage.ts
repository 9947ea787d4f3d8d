import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import { LineageRecord, signHead } from '../../../protocol/spaces/lineage.ts'
import { defineOperation, listOf, Paging, PagingByNumber } from '../../core/api/operation.ts'
import { type Entry, type Range, type Reader, seqOf } from '../../core/store/store.ts'
import { readDocuments } from '../documents.ts'
import { StoreCheck } from '../lineage-check.ts'
import { type Revision, readHead } from '../records.ts'
import { commitKey, commitPrefix, contentPrefix, InSpace, isRevisionKey, spaceNamed } from '../space.ts'
import { noSuchSpace } from '../space-view.ts'
import type { Spaces } from '../spaces.ts'
import { readState, requireWriter } from '../standing.ts'
import { existingOrCopy, Whose } from './inputs.ts'

const MAX_PAGE_BYTES = 4 * 2 ** 20
const SCAN = 50

const Through = z
  .union([z.number(), z.string().regex(/^\d{1,15}$/)])
  .transform(Number)
  .describe('The `seq` that the export gave')

/** As much of a range as its limit and a page's size allow, and the last key of that if there may be more. */
async function readPage(from: Reader, range: Range): Promise<{ entries: Entry[]; last?: string }> {
  const entries: Entry[] = []
  let bytes = 0
  for (let { after } = range; ; after = entries.at(-1)?.[0]) {
    const scanned = await from.scan({ ...range, after, limit: SCAN })
    for (const entry of scanned) {
      bytes += entry[1].length
      if (entries.push(entry) === range.limit || bytes > MAX_PAGE_BYTES) return { entries, last: entry[0] }
    }
    if (scanned.length < SCAN) return { entries }
  }
}

export const lineageOperations = {
  'state.verify': defineOperation({
    route: 'GET /v1/state/verify',
    summary: "Replay a space's lineage, and check every stored record against it",
    scope: 'admin',
    input: z.strictObject(Whose),
    output: z.object({
      valid: z.boolean(),
      name: z.string(),
      space: z.string().optional(),
      head: z.string().optional(),
      commits: z.number().optional(),
      keys: z.number().optional(),
      revisions: z.number().optional(),
      erased: z.number().optional().describe('Revisions that were forgotten, or are past retention'),
      error: z.object({ code: z.string(), message: z.string(), hint: z.string() }).optional(),
    }),
    async handle(whose, { principal, signal }, spaces: Spaces) {
      const { core, table } = spaces
      const { name } = await existingOrCopy(spaces, principal, whose)
      if (table.get(name) === undefined) throw noSuchSpace(name)
      const snapshot = await core.store.snapshot()
      try {
        return {
          valid: true,
          name,
          ...(await new StoreCheck(snapshot, spaceNamed(name), signal).run(core)),
        }
      } catch (error) {
        if (!(error instanceof Refusal) || ['unavailable', 'interrupted'].includes(error.code)) throw error
        const hint =
          'The store was changed from outside the node, or is damaged. Keep a copy, and put back a backup.'
        return { valid: false, name, error: { code: error.code, message: error.message, hint } }
      } finally {
        await snapshot.close()
      }
    },
  }),

  'state.export': defineOperation({
    route: 'POST /v1/state/export',
    summary: "Begin an export: sign the space's head, and give the documents that its commits are checked by",
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      records: z.boolean().default(true).describe('For the audit log: whether the records will be read too'),
    }),
    output: z.object({ name: z.string(), seq: z.number(), documents: z.array(AnyObject), head: AnyObject }),
    async handle({ space: name, records }, { principal }, { core }: Spaces) {
      const state = await readState(core.store, spaceNamed(name))
      if (state === undefined) throw noSuchSpace(name)
      requireWriter(core, name, state, 'export it')
      const head = await signHead(name, state, core.self, core.clock.now())
      const { seq } = state
      await core.transact((work) =>
        work.audit('state.exported', { space: name, seq, head: state.head, records, by: principal.name }),
      )
      // After signing, so that a rotation in between leaves no key without its document.
      return { name, seq, documents: await readDocuments(core.store, spaceNamed(name)), head }
    },
  }),

  'state.exportCommits': defineOperation({
    route: 'GET /v1/state/export/commits',
    summary: 'The signed commits of an export, the oldest first',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      through: Through,
      ...PagingByNumber,
    }),
    output: listOf(AnyObject),
    async handle({ space: name, through, limit, cursor }, _asker, { core }: Spaces) {
      const space = spaceNamed(name)
      const after = cursor === undefined ? undefined : commitKey(space, Number(cursor))
      const range = { prefix: commitPrefix(space), after, before: commitKey(space, through + 1), limit }
      const { entries, last } = await readPage(core.store, range)
      return {
        items: entries.map(([, text]) => JSON.parse(text) as JsonObject),
        next: last && String(seqOf(last)),
      }
    },
  }),

  'state.exportRecords': defineOperation({
    route: 'GET /v1/state/export/records',
    summary: 'The revisions of an export, with their salts. A page may be empty and still have a next',
    scope: 'admin',
    input: z.strictObject({ space: InSpace, through: Through, ...Paging }),
    output: listOf(LineageRecord).extend({
      withheld: z.number().describe('Revisions left out of this page, since consent is withdrawn'),
    }),
    async handle({ space: name, through, limit, cursor }, _asker, { core, copies }: Spaces) {
      copies.checkOpen(name)
      const space = spaceNamed(name)
      const prefix = contentPrefix(space)
      const { entries, last } = await readPage(core.store, {
        prefix,
        after: cursor && prefix + cursor,
        limit,
      })
      const items: LineageRecord[] = []
      let withheld = 0
      for (const [storeKey, text] of entries) {
        if (!isRevisionKey(storeKey)) continue
        const { key, revision, seq, salt, content } = JSON.parse(text) as Revision
        if (content === undefined || salt === undefined || seq > through) continue
        const head = await readHead(core.store, space, key)
        if (head === undefined || head.state === 'forgotten') continue
        if (head.isWithheld) withheld++
        else items.push({ key, revision, salt, content: content as JsonObject })
      }
      return { items, withheld, next: last?.slice(prefix.length) }
    },
  }),
}
