import { z } from 'zod'
import { formatDuration } from '../../../config/units.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { Actions, inOrder } from '../../../protocol/spaces/grant.ts'
import { SpacePattern } from '../../../protocol/spaces/name.ts'
import { defineOperation, listOf, Paging, PositiveDuration, pageOf } from '../../core/api/operation.ts'
import { Who } from '../../identity/index.ts'
import { ALLOWABLE, type Allowance, nameOfAllowance } from '../allowances.ts'
import type { Trust } from '../trust.ts'

const What = z.enum(ALLOWABLE, { error: `must be one of ${ALLOWABLE.join(', ')}` })
const WEEK_MS = 7 * 86_400_000

const AllowanceView = z.object({
  what: What,
  rule: z.string(),
  space: z.string().optional(),
  actions: z.array(z.string()).optional(),
  for: z.string().optional(),
  addedAt: z.string(),
})

function viewOf({ grants, ...rest }: Allowance): z.output<typeof AllowanceView> {
  return {
    ...rest,
    space: grants?.space,
    actions: grants?.actions,
    for: grants && formatDuration(grants.forMs),
  }
}

export const allowOperations = {
  'allow.add': defineOperation({
    route: 'POST /v1/allow',
    summary:
      'Take grants and handoffs, requests for memory, or messages, from someone besides the saved peers',
    scope: 'admin',
    input: z.strictObject({
      what: What,
      who: Who,
      space: SpacePattern.optional().describe('Grants their requests for these spaces at once'),
      actions: Actions.optional().describe('The most that is granted so. By default, read'),
      for: PositiveDuration.optional().describe('The longest that it is granted for. By default, 7d'),
    }),
    output: AllowanceView,
    async handle(
      { what, who, space, actions, for: forMs },
      { principal },
      { core, peers, allowances }: Trust,
    ) {
      if (space === undefined ? (actions ?? forMs) !== undefined : what !== 'requests') {
        throw new Refusal(
          'invalid_input',
          'only requests can be granted by a rule, which must name the space',
          {
            hint: 'For example: anp-node allow requests WHO --space projects/* --can read --for 1d',
          },
        )
      }
      const rule = await peers.readRule(who, principal)
      const grants =
        space === undefined
          ? undefined
          : { space, actions: inOrder(actions ?? ['read']), forMs: forMs ?? WEEK_MS }
      return core.transact((work) => {
        const allowance = { what, rule, grants, addedAt: timestamp(work.now) }
        const { addedAt: _, ...facts } = viewOf(allowance)
        work.put(allowances.table.keyOf(nameOfAllowance(allowance)), allowance)
        work.audit('allow.added', { ...facts, by: principal.name })
        return viewOf(allowance)
      })
    },
  }),

  'allow.list': defineOperation({
    route: 'GET /v1/allow',
    summary: 'List those rules',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(AllowanceView),
    handle(paging, _asker, { allowances: { table } }: Trust) {
      const { items, next } = pageOf(table.all(), (one) => table.keyOf(nameOfAllowance(one)), paging)
      return { items: items.map(viewOf), next }
    },
  }),

  'allow.remove': defineOperation({
    route: 'POST /v1/allow/remove',
    summary: 'Remove the rules for someone. What they have granted stays until it is revoked',
    scope: 'admin',
    input: z.strictObject({
      what: What,
      who: Who,
      space: SpacePattern.optional().describe('Only that for this'),
    }),
    output: z.object({ items: z.array(AllowanceView) }),
    async handle({ what, who, space }, { principal }, { core, peers, allowances }: Trust) {
      // As listed, it needs no look-up, which might fail.
      const rule = allowances.of(what).some((one) => one.rule === who)
        ? who
        : await peers.readRule(who, principal)
      const going = allowances
        .of(what)
        .filter(
          (one) => core.lineage.same(one.rule, rule) && (space === undefined || one.grants?.space === space),
        )
      if (going.length === 0)
        throw new Refusal('not_found', `no such rule allows ${what} from ${rule}`, {
          hint: 'See "anp-node allow list".',
        })
      await core.transact((work) => {
        for (const one of going) work.delete(allowances.table.keyOf(nameOfAllowance(one)))
        work.audit('allow.removed', { what, rule, space, by: principal.name })
      })
      return { items: going.map(viewOf) }
    },
  }),
}
