import { createHash } from 'node:crypto'
import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import type { Signed } from '../../../did/proof.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import { writerOf } from '../../../protocol/spaces/proposal.ts'
import { defineOperation, listOf, PagingByNumber } from '../../core/api/operation.ts'
import { pages } from '../../core/store/store.ts'
import { type Head, readRevision } from '../records.ts'
import { commitKey, commitPrefix, headPrefix } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'
import { existingOrCopy, Whose } from './inputs.ts'
import { MAX_PAGE_BYTES } from './read.ts'

const LogEntry = z.object({
  seq: z.number(),
  head: z.string(),
  parent: z.string().nullable(),
  at: z.string(),
  writer: z.string().describe('Who proposed it'),
  authority: z.string(),
  operations: z.array(
    z.object({ op: z.string(), key: z.string().optional(), revision: z.number().optional() }),
  ),
  commit: AnyObject.describe('As it was signed'),
})

function entryOf(text: string): z.output<typeof LogEntry> {
  const signed = JSON.parse(text) as Signed<Commit>
  const { proof: _proof, ...commit } = signed
  const { seq, parent, at, proposal, revisions } = commit
  let made = 0
  const operations = proposal.operations.map((one) =>
    'key' in one ? { op: one.op, key: one.key, revision: revisions[made++] } : { op: one.op },
  )
  return {
    seq,
    head: digestOf(commit),
    parent,
    at,
    writer: writerOf(proposal),
    authority: proposal.authority,
    operations,
    commit: signed as unknown as JsonObject,
  }
}

export const stateOperations = {
  'state.log': defineOperation({
    route: 'GET /v1/state/log',
    summary: "A space's commits, the latest first",
    scope: 'agent',
    input: z.strictObject({
      ...Whose,
      ...PagingByNumber,
    }),
    output: listOf(LogEntry),
    async handle({ limit, cursor, ...whose }, { principal }, spaces: Spaces) {
      const space = await existingOrCopy(spaces, principal, whose)
      const before = cursor === undefined ? undefined : commitKey(space, Number(cursor))
      const items: z.output<typeof LogEntry>[] = []
      let bytes = 0
      for (const [, text] of await spaces.core.store.scan({
        prefix: commitPrefix(space),
        reverse: true,
        before,
        limit,
      })) {
        items.push(entryOf(text))
        if ((bytes += text.length) > MAX_PAGE_BYTES) break
      }
      const last = items.at(-1)?.seq
      return { items, next: last ? String(last) : undefined }
    },
  }),

  'state.hash': defineOperation({
    route: 'GET /v1/state/hash',
    summary: 'A digest of the live keys and their bodies, whatever the order in which they came',
    scope: 'agent',
    input: z.strictObject(Whose),
    output: z.object({
      space: z.string(),
      hash: z.string(),
      records: z.number(),
      withheld: z
        .number()
        .describe('Records whose consent is withdrawn. They count at the writer, and no copy has them'),
      head: z.string().nullable(),
      seq: z.number().nullable(),
    }),
    async handle(whose, { principal }, spaces: Spaces) {
      const space = await existingOrCopy(spaces, principal, whose)
      const snapshot = await spaces.core.store.snapshot()
      try {
        const digests: string[] = []
        let withheld = 0
        for await (const page of pages(snapshot, { prefix: headPrefix(space) })) {
          for (const [, text] of page) {
            const { key, state, revision, isWithheld } = JSON.parse(text) as Head
            if (state !== 'live') continue
            const content = (await readRevision(snapshot, space, key, revision))?.content
            if (content !== undefined) digests.push(digestOf([key, content.body]))
            if (isWithheld) withheld++
          }
        }
        const hash = createHash('sha256')
        for (const digest of digests.sort()) hash.update(`${digest}\n`)
        const { head = null, seq = null } = (await readState(snapshot, space)) ?? {}
        return {
          space: space.name,
          hash: `sha-256:${hash.digest('base64url')}`,
          records: digests.length,
          withheld,
          head,
          seq,
        }
      } finally {
        await snapshot.close()
      }
    },
  }),
}
