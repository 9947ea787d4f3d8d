import { createHash } from 'node:crypto'
import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import type { Signed } from '../../../did/proof.ts'
import { timestamp } from '../../../did/time.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import { writerOf } from '../../../protocol/spaces/proposal.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import { defineOperation, listOf, Paging, PagingByNumber, pageOf } from '../../core/api/operation.ts'
import { pages, readJson } from '../../core/store/store.ts'
import { type Head, readRevision } from '../records.ts'
import { commitKey, commitPrefix, headPrefix, InSpace, mayUse, spaceNamed, stateKey } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { retentionText } from './forget.ts'
import { existing } from './inputs.ts'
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
  'spaces.list': defineOperation({
    route: 'GET /v1/spaces',
    summary: 'List the spaces that the token may use',
    scope: 'agent',
    input: z.strictObject(Paging),
    output: listOf(
      z.object({
        name: z.string(),
        id: z.string(),
        head: z.string(),
        seq: z.number(),
        epoch: z.number(),
        schema: z.number(),
        createdAt: z.string(),
        retain: z.object({ records: z.string(), history: z.string() }),
      }),
    ),
    async handle(paging, { principal }, { core, table }: Spaces) {
      const { items, next } = pageOf(
        table.all().filter(({ name }) => mayUse(principal, name)),
        ({ name }) => name,
        paging,
      )
      const described = items.map(async ({ name, createdAt, retain }) => {
        const { id, head, seq, epoch, schema } = (await readJson<SpaceState>(
          core.store,
          stateKey(spaceNamed(name)),
        )) as SpaceState
        return {
          name,
          id,
          head,
          seq,
          epoch,
          schema,
          createdAt: timestamp(createdAt),
          retain: retentionText(retain),
        }
      })
      return { items: await Promise.all(described), next }
    },
  }),

  'state.log': defineOperation({
    route: 'GET /v1/state/log',
    summary: "A space's commits, the latest first",
    scope: 'agent',
    input: z.strictObject({
      space: InSpace,
      ...PagingByNumber,
    }),
    output: listOf(LogEntry),
    async handle({ space: name, limit, cursor }, { principal }, spaces: Spaces) {
      const space = existing(spaces, principal, name)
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
    input: z.strictObject({ space: InSpace }),
    output: z.object({
      space: z.string(),
      hash: z.string(),
      records: z.number(),
      head: z.string().nullable(),
      seq: z.number().nullable(),
    }),
    async handle({ space: name }, { principal }, spaces: Spaces) {
      const space = existing(spaces, principal, name)
      const snapshot = await spaces.core.store.snapshot()
      try {
        const digests: string[] = []
        for await (const page of pages(snapshot, { prefix: headPrefix(space) })) {
          for (const [, text] of page) {
            const { key, state, revision } = JSON.parse(text) as Head
            if (state === 'live')
              digests.push(
                digestOf([key, (await readRevision(snapshot, space, key, revision))?.content?.body]),
              )
          }
        }
        const hash = createHash('sha256')
        for (const digest of digests.sort()) hash.update(`${digest}\n`)
        const { head = null, seq = null } = (await readJson<SpaceState>(snapshot, stateKey(space))) ?? {}
        return {
          space: name,
          hash: `sha-256:${hash.digest('base64url')}`,
          records: digests.length,
          head,
          seq,
        }
      } finally {
        await snapshot.close()
      }
    },
  }),
}
