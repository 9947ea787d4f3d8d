import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import { isObject } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { Migrator, migrate } from '../../../protocol/spaces/migrator.ts'
import { isGoverned } from '../../../protocol/spaces/record.ts'
import { defineOperation } from '../../core/api/operation.ts'
import { pages } from '../../core/store/store.ts'
import { authorIn, type Step } from '../draft.ts'
import { Outcome } from '../outcome.ts'
import { type Reading, readCurrent } from '../records.ts'
import { planRestore } from '../restore.ts'
import { InSpace, orderPrefix } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import { existing } from './inputs.ts'

const Notes = z.array(z.object({ key: z.string(), reason: z.string() }))

const Reshaped = Outcome.partial().extend({
  changes: z.array(z.object({ op: z.string(), key: z.string() })),
  skipped: Notes.describe('What stays as it is, and why'),
})

const DryRun = z.boolean().default(false).describe('Say what would change, and propose nothing')

const RAN_HINT = 'It may have run already. "anp-node space list" shows the schema version.'

const changesOf = (steps: Step[]): { op: string; key: string }[] =>
  steps.flatMap((step) => ('key' in step ? [{ op: step.op, key: step.key }] : []))

interface Migration {
  steps: Step[]
  skipped: z.output<typeof Notes>
  lost: { key: string; paths: string[] }[]
}

async function planMigration(
  { core }: Spaces,
  { space, from }: Turn,
  migrator: Migrator,
): Promise<Migration> {
  const migration: Migration = { steps: [], skipped: [], lost: [] }
  for await (const page of pages(core.store, { prefix: orderPrefix(space) })) {
    for (const [, key] of page) {
      if (!key.startsWith(migrator.prefix)) continue
      const record = (await readCurrent(from, space, key)) as Reading
      const { content } = record
      if (isGoverned(key) || !isObject(content.body)) {
        migration.skipped.push({
          key,
          reason: isGoverned(key)
            ? 'a role or skill changes only through review'
            : 'its body is not an object',
        })
        continue
      }
      try {
        const { body, lost } = migrate(content.body, migrator)
        if (lost.length > 0) migration.lost.push({ key, paths: lost })
        if (isDeepStrictEqual(body, content.body)) continue
        migration.steps.push({
          op: 'put',
          key,
          content: { ...content, body },
          author: authorIn(record),
          isReviewed: true,
        })
      } catch (error) {
        throw new Refusal('invalid_input', `${key} cannot be migrated: ${messageOf(error)}`, {
          hint: 'Nothing has changed. Mend the rule or the record.',
        })
      }
    }
  }
  return migration
}

export const reshapeOperations = {
  'state.restore': defineOperation({
    route: 'POST /v1/state/restore',
    summary:
      'Make the records what they were at an earlier commit, by a new one. It revives no role, skill, consent or forgotten record',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      head: z.string().min(1).max(100).describe("A commit's digest or number"),
      prefix: z.string().max(300).default('').describe('Only keys that begin so'),
      dryRun: DryRun,
    }),
    output: Reshaped,
    async handle({ space: name, head: typed, prefix, dryRun }, { principal }, spaces: Spaces) {
      const { plan, outcome } = await spaces.queue.runAlone(
        existing(spaces, principal, name),
        async (turn) => {
          const plan = await planRestore(spaces, turn, typed, prefix)
          if (dryRun) return { plan }
          const draft = {
            base: turn.state?.head,
            steps: [{ op: 'restore' as const, head: plan.head }, ...plan.steps],
          }
          const outcome = await spaces.proposer.propose(turn, { principal }, draft)
          if (outcome.disposition === 'commit')
            turn.work.audit('space.restored', {
              space: name,
              to: plan.head,
              seq: outcome.seq,
              by: principal.name,
            })
          return { plan, outcome }
        },
      )
      return { ...outcome, changes: changesOf(plan.steps), skipped: plan.skipped }
    },
  }),

  'state.migrate': defineOperation({
    route: 'POST /v1/state/migrate',
    summary: 'Rewrite the bodies under a prefix by rules, and raise the schema version, in one commit',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      to: z.int().min(1).describe('The next schema version, so that a migration cannot run twice'),
      migrator: Migrator,
      allowLoss: z
        .boolean()
        .default(false)
        .describe('Whether values may be dropped or overwritten. They stay in the history'),
      dryRun: DryRun,
    }),
    output: Reshaped.extend({ lost: z.array(z.object({ key: z.string(), paths: z.array(z.string()) })) }),
    async handle({ space: name, to, migrator, allowLoss, dryRun }, { principal }, spaces: Spaces) {
      const { plan, outcome } = await spaces.queue.runAlone(
        existing(spaces, principal, name),
        async (turn) => {
          if (turn.state === undefined)
            throw new Refusal('not_found', `the space ${name} has no commit yet`, {
              hint: 'Write to it first.',
            })
          // Rules that have run may fail or lose values on their own results, which would hide that this is stale.
          const isNext = to === turn.state.schema + 1
          const plan: Migration = isNext
            ? await planMigration(spaces, turn, migrator)
            : { steps: [], skipped: [], lost: [] }
          if (dryRun && !isNext)
            throw new Refusal(
              'stale',
              `the space has schema ${turn.state.schema}, so the next is not ${to}`,
              { hint: RAN_HINT },
            )
          if (dryRun) return { plan }
          const [first] = plan.lost
          if (first !== undefined && !allowLoss) {
            throw new Refusal(
              'conflict',
              `the migration would lose values of ${plan.lost.length} records, such as ${first.paths[0]} of ${first.key}`,
              {
                hint: 'Nothing has changed. See them with --dry-run, and add --allow-loss if you mean it.',
              },
            )
          }
          const lead = {
            op: 'migrate',
            to,
            migrator: digestOf(migrator),
            loss: first === undefined ? 'none' : 'allowed',
          } as const
          const outcome = await spaces.proposer.propose(
            turn,
            { principal },
            { base: turn.state.head, steps: [lead, ...plan.steps] },
          )
          if (outcome.disposition === 'commit')
            turn.work.audit('space.migrated', {
              space: name,
              to,
              migrator: lead.migrator,
              seq: outcome.seq,
              by: principal.name,
            })
          else if (outcome.code === 'stale') outcome.hint = RAN_HINT
          return { plan, outcome }
        },
      )
      return { ...outcome, changes: changesOf(plan.steps), skipped: plan.skipped, lost: plan.lost }
    },
  }),
}
