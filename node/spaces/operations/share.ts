// The owner's side of the handshake.
import { z } from 'zod'
import { isDid } from '../../../did/did.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Actions, MAX_RULES, Purpose } from '../../../protocol/spaces/grant.ts'
import { ACTIONS } from '../../../protocol/spaces/proposal.ts'
import { ListBody, SearchBody } from '../../../protocol/spaces/wire.ts'
import {
  defineOperation,
  listOf,
  Paging,
  PositiveDuration,
  type Principal,
} from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { Peer, Who } from '../../identity/index.ts'
import { findLapse, readChain } from '../grants/access.ts'
import { type GrantRow, shownKey } from '../grants/book.ts'
import { findGrant, requireRequest } from '../grants/find.ts'
import { authorizeSharing, give, usualLifetimeMs } from '../grants/give.ts'
import { awaitDelivery, tell } from '../grants/notices.ts'
import { distrustKey } from '../grants/requests.ts'
import { GrantView, grantView, requestView } from '../grants/view.ts'
import { toReading } from '../remote/reader.ts'
import { listShared, searchShared } from '../shared.ts'
import { type Space, SpaceName } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState, requireWriter } from '../standing.ts'
import { RecordView, viewOf } from '../view.ts'
import { existing } from './inputs.ts'

export const GrantId = z.string().min(1).max(100).describe('The id, or enough of its beginning')

export const GrantTerms = {
  for: PositiveDuration.optional(),
  require: z.array(Who).max(MAX_RULES).default([]).describe('Rules that the holder must meet, at every use'),
}

export function readRules({ peers }: Spaces, principal: Principal, typed: string[]): Promise<string[]> {
  return Promise.all(typed.map((who) => peers.readRule(who, principal)))
}

/** What an operator gives by hand, rules may give again. */
function announce(spaces: Spaces, work: Work, space: Space, row: GrantRow): void {
  const { audience } = row.grant
  if (row.isTyped)
    for (const did of spaces.core.lineage.namesOf(audience)) work.delete(distrustKey(space, did))
  tell(spaces, work, row, audience)
}

export async function onceTold(spaces: Spaces, given: GrantRow): Promise<GrantView> {
  const { row, trouble } = await awaitDelivery(spaces, given)
  return grantView(spaces.core, row, trouble)
}

export const shareOperations = {
  'memory.share': defineOperation({
    route: 'POST /v1/memory/share',
    summary: 'Grant a peer the use of a space, and tell it so',
    scope: 'agent',
    input: z.strictObject({
      space: SpaceName,
      peer: Peer,
      actions: Actions.default(['read']),
      ...GrantTerms,
      for: GrantTerms.for.describe('By default, 7d'),
      purpose: Purpose.optional(),
    }),
    output: GrantView,
    async handle({ space: name, peer, actions, purpose, ...asked }, { principal }, spaces: Spaces) {
      const forMs = asked.for ?? usualLifetimeMs(spaces.core)
      const space = await authorizeSharing(spaces, principal, name, { actions, forMs })
      const audience = await spaces.peers.resolve(peer, principal)
      const terms = {
        audience,
        actions,
        forMs,
        purpose,
        require: await readRules(spaces, principal, asked.require),
      }
      const unmet = terms.require.find((rule) => isDid(rule) && !spaces.peers.covers(rule, audience))
      if (unmet !== undefined) {
        throw new Refusal('invalid_input', `${audience} is not ${unmet}, so it could never use the grant`, {
          hint: 'To require what another node vouches for, write --require credential:TYPE@ISSUER.',
        })
      }
      const also = (work: Work, row: GrantRow): void => announce(spaces, work, space, row)
      return onceTold(spaces, await give(spaces, space, terms, { by: principal, also }))
    },
  }),

  'grants.approve': defineOperation({
    route: 'POST /v1/grants/{id}/approve',
    summary: 'Answer a request with a grant: of what it asks, unless told otherwise',
    scope: 'admin',
    input: z.strictObject({ id: GrantId, actions: Actions.optional(), ...GrantTerms }),
    output: GrantView,
    async handle({ id: typed, ...asked }, { principal }, spaces: Spaces) {
      const { core, requests } = spaces
      const request = await requireRequest(spaces, typed)
      const { id, peer, wish, rule } = request
      const { actions = wish.actions } = asked
      const wishedMs = wish.seconds && Math.min(wish.seconds * 1000, core.settings.limits.grantLifetime)
      const forMs = asked.for ?? wishedMs ?? usualLifetimeMs(core)
      const space = await authorizeSharing(spaces, principal, wish.name, { actions, forMs })
      const require = [
        ...(rule === undefined ? [] : [rule]),
        ...(await readRules(spaces, principal, asked.require)),
      ]
      if (require.length > MAX_RULES)
        throw new Refusal('invalid_input', `a grant has at most ${MAX_RULES} rules`)
      const terms = {
        audience: core.lineage.latest(peer),
        actions,
        forMs,
        purpose: wish.purpose,
        require,
        request: id,
      }
      const also = (work: Work, row: GrantRow): void => {
        requests.drop(work, id)
        announce(spaces, work, space, row)
      }
      const shown = await readJson<Json[]>(core.store, shownKey(id))
      const check = (work: Work): Promise<void> => requests.checkUnchanged(work, request)
      return onceTold(spaces, await give(spaces, space, terms, { by: principal, shown, check, also }))
    },
  }),

  'grants.deny': defineOperation({
    route: 'POST /v1/grants/{id}/deny',
    summary: 'Refuse a request. The same one is refused again until it lapses',
    scope: 'admin',
    input: z.strictObject({ id: GrantId }),
    output: GrantView,
    async handle({ id: typed }, { principal }, spaces: Spaces) {
      const { core, requests } = spaces
      const request = await requireRequest(spaces, typed)
      const row = { ...request, state: 'denied' as const }
      const { id, peer, wish } = row
      await core.transact(async (work) => {
        await requests.checkUnchanged(work, request)
        requests.save(work, row)
        work.audit('grant.denied', { request: id, peer, space: wish.name, by: principal.name })
        tell(spaces, work, { id, ended: true }, peer)
      })
      return requestView(core, row)
    },
  }),

  'grants.preview': defineOperation({
    route: 'POST /v1/grants/preview',
    summary: 'What a peer is shown of a space, or would be, by the code that answers it. Nothing is granted',
    scope: 'admin',
    input: z.strictObject({
      space: SpaceName.optional(),
      id: GrantId.optional().describe('A grant or a request, in place of the space'),
      query: SearchBody.shape.query.optional().describe('Search, in place of listing'),
      ...Paging,
      cursor: ListBody.shape.cursor,
    }),
    output: listOf(RecordView).extend({ space: z.string(), actions: z.array(z.enum(ACTIONS)).optional() }),
    async handle({ space: named, id, query, limit, cursor }, { principal }, spaces: Spaces) {
      const { core } = spaces
      if ((named === undefined) === (id === undefined))
        throw new Refusal('invalid_input', 'a preview names either a space, or a grant or request')
      const row = id === undefined ? undefined : await findGrant(spaces, id)
      if (row !== undefined && row.role !== 'given')
        throw new Refusal('invalid_input', "that is on another node's space", {
          hint: 'Read it with --from.',
        })
      const { name = named as string, actions } =
        row === undefined ? {} : 'wish' in row ? row.wish : row.grant
      const chain = row && (await core.transact((work) => readChain(spaces, work, row.id)))
      const hasEnded = chain !== undefined && findLapse(spaces, chain) !== undefined
      if (hasEnded || actions?.some((one) => one === 'read' || one === 'export') === false)
        return { space: name, actions: hasEnded ? [] : actions, items: [] }
      const space = existing(spaces, principal, name)
      requireWriter(core, name, await readState(core.store, space), 'share it')
      const { records, next } = await (query === undefined
        ? listShared(spaces, space, { filter: {}, prefix: '', all: true, limit, cursor })
        : searchShared(spaces, space, { filter: {}, query, limit: Math.min(limit, 100), explain: false }))
      const items = records.map((record) => viewOf({ name, from: core.self.did }, toReading(record)))
      return { space: name, actions, items, next }
    },
  }),
}
