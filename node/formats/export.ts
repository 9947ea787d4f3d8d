import { z } from 'zod'
import { isObject } from '../../did/json.ts'
import { timestamp } from '../../did/time.ts'
import { PackFacts, signManifest } from '../../protocol/formats/pack-manifest.ts'
import { AnyObject, Time } from '../../protocol/shape.ts'
import type { Commit } from '../../protocol/spaces/commit.ts'
import { type Content, IMPORTER } from '../../protocol/spaces/record.ts'
import { defineOperation } from '../core/api/operation.ts'
import { type Reader, readJson } from '../core/store/store.ts'
import { readOwnDocuments } from '../identity/index.ts'
import {
  commitKey,
  dueOf,
  type Head,
  headPrefix,
  InSpace,
  noSuchSpace,
  type Revision,
  readState,
  readSuccessors,
  requireWriter,
  revisionsFrom,
  type Space,
  spaceNamed,
} from '../spaces/index.ts'
import type { Formats } from './import-route.ts'
import { Portable, Tombstone } from './wire.ts'

const PAGE = 1000
const MAX_PAGE_BYTES = 2 ** 23

const Exported = Portable.extend({
  stored: z.object({ revision: z.number(), at: Time, isImported: z.boolean(), isSuperseded: z.boolean() }),
})

/** What was written here leaves with its times and its writer, as claims that the next import keeps. */
function portable({ content, writer, trust, at }: Revision, { createdAt }: Head): Content {
  const { automerge: _, ...plain } = content as Content
  if (writer.startsWith(IMPORTER)) return plain
  const earlier = isObject(plain.extensions?.imported) ? plain.extensions.imported : {}
  const imported = { created: earlier.created ?? timestamp(createdAt), updated: timestamp(at), writer, trust }
  return { ...plain, extensions: { ...plain.extensions, imported } }
}

/** The latest first, as they stood at a commit. */
async function revisionsAt(
  from: Reader,
  space: Space,
  { key, revision }: Head,
  through: number,
  withHistory: boolean,
): Promise<Revision[]> {
  const revisions: Revision[] = []
  for await (const one of revisionsFrom(from, space, key, revision)) {
    if (one.seq > through) continue
    revisions.push(one)
    if (!withHistory) break
  }
  return revisions
}

export const exportOperations = {
  'transfers.begin': defineOperation({
    route: 'POST /v1/export',
    summary: 'Begin an export. Its pages show the space as it stands now, less what is forgotten meanwhile',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      format: z
        .string()
        .regex(/^[a-z0-9-]{1,40}$/)
        .optional()
        .describe('For the audit log'),
      dryRun: z.boolean().optional(),
    }),
    output: z.object({
      through: z.number(),
      origin: z.string(),
      waiting: z.array(z.string()).describe('The keys of what waits in review'),
    }),
    async handle({ space: name, ...facts }, { principal }, { spaces: { core, reviews } }: Formats) {
      const space = spaceNamed(name)
      const state = await readState(core.store, space)
      if (state === undefined) throw noSuchSpace(name)
      requireWriter(core, name, state, 'export it')
      await core.transact((work) =>
        work.audit('space.exported', { space: name, seq: state.seq, ...facts, by: principal.name }),
      )
      const waiting: string[] = []
      for await (const { changes } of reviews.all(space)) waiting.push(...changes.map(({ key }) => key))
      return { through: state.seq, origin: `anp-node:${state.id}`, waiting }
    },
  }),

  'transfers.records': defineOperation({
    route: 'POST /v1/export/records',
    summary: 'A page of an export',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      through: z.int().min(0),
      history: z.boolean().default(false),
      cursor: z.string().max(100).optional(),
    }),
    output: z.object({
      items: z.array(Exported),
      tombstones: z.array(Tombstone),
      withheld: z.array(z.string()).describe('The keys of records whose consent is withdrawn'),
      merging: z
        .array(z.string())
        .describe('The keys of records that leave without their Automerge document'),
      next: z.string().optional(),
    }),
    async handle({ space: name, through, history, cursor }, _asker, { spaces: { core } }: Formats) {
      const [{ store, clock }, space] = [core, spaceNamed(name)]
      requireWriter(core, name, await readState(store, space), 'export it')
      const prefix = headPrefix(space)
      const page = {
        items: [] as z.output<typeof Exported>[],
        tombstones: [] as Tombstone[],
        withheld: [] as string[],
        merging: [] as string[],
      }
      const heads = await store.scan({ prefix, after: cursor && prefix + cursor, limit: PAGE })
      const commits = new Map<number, Commit | undefined>()
      let bytes = 0
      for (const [at, [place, text]] of heads.entries()) {
        const head = JSON.parse(text) as Head
        const { key } = head
        if (head.state === 'forgotten') {
          if (!commits.has(head.seq))
            commits.set(head.seq, await readJson<Commit>(store, commitKey(space, head.seq)))
          const operation = commits
            .get(head.seq)
            ?.proposal.operations.find((one) => one.op === 'forget' && one.key === key)
          page.tombstones.push({
            key,
            reason: operation?.op === 'forget' ? operation.reason : 'user_request',
            at: timestamp(head.at),
          })
        } else if (head.isWithheld) page.withheld.push(key)
        else {
          const revisions = await revisionsAt(store, space, head, through, history)
          const [last, ...earlier] = revisions.filter(({ content }) => content !== undefined)
          if (last !== undefined && dueOf(last.content as Content) > clock.now()) {
            const isSuperseded = (await readSuccessors(store, space, key)).some(
              ({ fromMs }) => fromMs <= clock.now(),
            )
            const item = {
              key,
              content: portable(last, head),
              history: earlier.length === 0 ? undefined : earlier.reverse().map((one) => portable(one, head)),
              isRemoved: last !== revisions[0] || undefined,
              stored: {
                revision: last.revision,
                at: timestamp(head.createdAt),
                isImported: last.writer.startsWith(IMPORTER),
                isSuperseded,
              },
            }
            if (last.content?.automerge !== undefined) page.merging.push(key)
            page.items.push(item)
            bytes += JSON.stringify(item).length
          }
        }
        if (bytes > MAX_PAGE_BYTES || at === PAGE - 1) return { ...page, next: place.slice(prefix.length) }
      }
      return page
    },
  }),

  'transfers.sign': defineOperation({
    route: 'POST /v1/export/sign',
    summary: "Sign a pack's manifest",
    scope: 'admin',
    input: PackFacts.strict(),
    output: AnyObject,
    async handle(facts, { principal }, { spaces: { core } }: Formats) {
      const manifest = await signManifest(
        facts,
        core.self,
        await readOwnDocuments(core.store),
        core.clock.now(),
      )
      await core.transact((work) =>
        work.audit('space.packed', { space: facts.space, records: facts.records, by: principal.name }),
      )
      return manifest
    },
  }),
}
