import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { defineOperation, Flag, listOf, Paging, type Principal, pageOf } from '../../core/api/operation.ts'
import { readJson, sortable } from '../../core/store/store.ts'
import { examineShown, ShownView } from '../../trust/index.ts'
import { endingOf, type GrantRow, peerOf, shownKey } from '../grants/book.ts'
import { commitEnd, end } from '../grants/end.ts'
import { findGrant } from '../grants/find.ts'
import { distrustKey, type RequestRow } from '../grants/requests.ts'
import { GrantView, grantView, requestView } from '../grants/view.ts'
import { bare, SpaceName, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { GrantId, onceTold } from './share.ts'

type Row = GrantRow | RequestRow

const toView = ({ core }: Spaces, row: Row): GrantView =>
  'wish' in row ? requestView(core, row) : grantView(core, row)

/** An agent sees what it gave, and what this node holds of the peers within its reach. */
function visibleTo({ peers }: Spaces, principal: Principal): (row: Row) => boolean {
  return (row) =>
    principal.scope === 'admin' ||
    (row.role === 'held'
      ? peers.reach(principal, 'wish' in row ? row.peer : peerOf(row))?.length !== 0
      : 'by' in row && row.by === principal.name)
}

const latestFirst = ({ issuedAt, id }: GrantView): string =>
  sortable(Number.MAX_SAFE_INTEGER - Math.max(0, Date.parse(issuedAt))) + bare(id)

export const grantOperations = {
  'grants.list': defineOperation({
    route: 'GET /v1/grants',
    summary: 'List the grants given and held, and the requests for them, the latest first',
    scope: 'agent',
    input: z.strictObject({
      space: SpaceName.optional(),
      all: Flag.describe('Also those that have ended, for as long as they are kept'),
      state: GrantView.shape.state.optional(),
      ...Paging,
    }),
    output: listOf(GrantView),
    async handle({ space, all, state, ...paging }, { principal }, spaces: Spaces) {
      const { grants, requests } = spaces
      const shown = (rows: Row[]): GrantView[] =>
        rows
          .filter(visibleTo(spaces, principal))
          .map((row) => toView(spaces, row))
          .filter((view) => view.space === (space ?? view.space) && view.state === (state ?? view.state))
      // One more than a page is all that has to be held of the past.
      const longer = { ...paging, limit: paging.limit + 1 }
      let views = shown([...requests.table.all(), ...grants.all()])
      if (all)
        for await (const rows of grants.past())
          views = pageOf([...views, ...shown(rows)], latestFirst, longer).items
      return pageOf(views, latestFirst, paging)
    },
  }),

  'grants.show': defineOperation({
    route: 'GET /v1/grants/{id}',
    summary: 'One grant or request, with the credentials that its peer has shown for it',
    scope: 'agent',
    input: z.strictObject({ id: GrantId }),
    output: GrantView.extend({ credentials: z.array(ShownView).optional() }),
    async handle({ id }, { principal }, spaces: Spaces) {
      const view = toView(spaces, await findGrant(spaces, id, visibleTo(spaces, principal)))
      const shown = await readJson<Json[]>(spaces.core.store, shownKey(view.id))
      if (shown === undefined || principal.scope !== 'admin') return view
      return {
        ...view,
        credentials: await Promise.all(shown.map((one) => examineShown(spaces.trust, one, view.audience))),
      }
    },
  }),

  'grants.revoke': defineOperation({
    route: 'POST /v1/grants/{id}/revoke',
    summary: 'End a grant and all that were passed on under it, for good. A grant that is held is given up',
    scope: 'agent',
    input: z.strictObject({ id: GrantId }),
    output: GrantView.extend({
      others: z.array(z.string()).describe('Live grants by which the same peer can still use the space'),
    }),
    async handle({ id: typed }, { principal }, spaces: Spaces) {
      const { core, grants, requests } = spaces
      const found = await findGrant(spaces, typed, visibleTo(spaces, principal))
      const { id, role } = found
      if (principal.scope !== 'admin' && role !== 'given')
        throw new Refusal('forbidden', 'this token may revoke only the grants that it made')
      if ('wish' in found) {
        if (role === 'given')
          throw new Refusal('invalid_input', 'that is a request, and no grant', {
            hint: 'Use "anp-node grant deny".',
          })
        await core.transact((work) => requests.drop(work, id))
        return { ...requestView(core, found), state: 'revoked' as const, others: [] }
      }
      const { audience, name, space } = found.grant
      const row = (await core.transact((work) => {
        if (role === 'given' && principal.scope === 'admin')
          work.mark(distrustKey(spaceNamed(name), audience))
        const reason = role === 'held' ? 'this node gave it up' : 'it was revoked'
        return end(spaces, work, id, { reason, isDue: true }, { by: principal.name })
      })) as GrantRow
      await commitEnd(spaces, row)
      const others = grants
        .with(role === 'given' ? audience : found.grant.owner, role)
        .filter((one) => one.grant.space === space && core.lineage.same(one.grant.audience, audience))
        .filter((one) => endingOf(one, core.clock.now()) === undefined)
      return { ...(await onceTold(spaces, row)), others: others.map((one) => one.id) }
    },
  }),
}
