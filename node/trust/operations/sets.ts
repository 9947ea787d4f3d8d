import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import {
  isCredentialRule,
  MAX_ISSUERS,
  parseCredentialRule,
  SET_PREFIX,
} from '../../../protocol/credential-rule.ts'
import { Name } from '../../../protocol/shape.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import { type IssuerSet, noSuchSet } from '../sets.ts'
import type { Trust } from '../trust.ts'

const SetView = z.object({ name: z.string(), issuers: z.array(z.string()) })

export const setOperations = {
  'trust.add': defineOperation({
    route: 'POST /v1/trust/{name}',
    summary: 'Add issuers to a named set, which credential rules can then name',
    scope: 'admin',
    input: z.strictObject({ name: Name, issuers: z.array(Peer).min(1).max(MAX_ISSUERS) }),
    output: SetView,
    async handle({ name, issuers }, { principal }, { core, peers, sets }: Trust) {
      const added = await Promise.all(issuers.map((issuer) => peers.identify(issuer, principal)))
      return core.transact(async (work) => {
        const before = await work.get<IssuerSet>(sets.table.keyOf(name))
        const all = [...(before?.issuers ?? []), ...added].map((did) => core.lineage.latest(did))
        const set = { name, issuers: [...new Set(all)] }
        if (set.issuers.length > MAX_ISSUERS) {
          throw new Refusal('too_large', `a set holds at most ${MAX_ISSUERS} issuers`, {
            hint: 'Make a second set, and a rule for each.',
          })
        }
        work.put(sets.table.keyOf(name), set)
        work.audit('trust.added', { name, issuers: added, by: principal.name })
        return set
      })
    },
  }),

  'trust.list': defineOperation({
    route: 'GET /v1/trust',
    summary: 'List the sets of issuers',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(SetView),
    handle(paging, _asker, { core, sets }: Trust) {
      const all = sets.table
        .all()
        .map(({ name, issuers }) => ({ name, issuers: issuers.map((did) => core.lineage.latest(did)) }))
      return pageOf(all, ({ name }) => name, paging)
    },
  }),

  'trust.remove': defineOperation({
    route: 'DELETE /v1/trust/{name}',
    summary: 'Take an issuer out of a set, or remove the set. That holds at the next request',
    scope: 'admin',
    input: z.strictObject({
      name: z.string(),
      issuer: Peer.optional().describe('Without it, the whole set'),
    }),
    output: SetView,
    async handle({ name, issuer }, { principal }, { core, peers, sets }: Trust) {
      const did = issuer === undefined ? undefined : await peers.identify(issuer, principal)
      const block = peers.blocked
        .all()
        .find(({ rule }) => isCredentialRule(rule) && parseCredentialRule(rule).issuer === SET_PREFIX + name)
      if (did === undefined && block !== undefined) {
        throw new Refusal('conflict', `removing the set would lift the block on ${block.rule}`, {
          hint: 'If you mean that, first lift it with "anp-node peer unblock".',
        })
      }
      return core.transact(async (work) => {
        const key = sets.table.keyOf(name)
        const before = await work.get<IssuerSet>(key)
        if (before === undefined) throw noSuchSet(name)
        const removed = before.issuers.filter((one) => did === undefined || core.lineage.same(one, did))
        if (did !== undefined && removed.length === 0) {
          throw new Refusal('not_found', `${did} is not in the set ${name}`, {
            hint: 'See "anp-node trust list".',
          })
        }
        const set = { name, issuers: before.issuers.filter((one) => !removed.includes(one)) }
        if (did === undefined) work.delete(key)
        else work.put(key, set)
        work.audit('trust.removed', { name, issuers: removed, by: principal.name })
        return set
      })
    },
  }),
}
