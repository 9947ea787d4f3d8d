import { z } from 'zod'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { ANYONE } from '../../protocol/rules.ts'
import { defineOperation, listOf, Paging, pageOf } from '../core/api/operation.ts'
import { Peer, Who } from '../identity/index.ts'
import type { Parts } from './parts.ts'
import { Score, scoresOf } from './score.ts'

const WITHIN_MS = 5000

const Standing = Score.extend({ did: z.string(), name: z.string().optional() })
const RaterRule = z.object({
  rule: z.string(),
  why: z
    .enum(['rule', 'member'])
    .describe('Added by the operator, or that of a consortium which this node is in'),
  addedAt: z.string().optional(),
})

async function standingsOf(parts: Parts, dids: string[]): Promise<z.output<typeof Standing>[]> {
  const { core, directory } = parts
  const scores = await scoresOf(parts, dids, directory.used(), WITHIN_MS)
  return dids.map((did, at) => ({
    did: core.lineage.latest(did),
    name: directory.identity.peers.nameOf(did),
    ...(scores[at] as Score),
  }))
}

export const scoreOperations = {
  'reputation.show': defineOperation({
    route: 'POST /v1/reputation/show',
    isRead: true,
    summary: "A peer's score, from this node's own record and the ratings of those whom it trusts",
    scope: 'agent',
    input: z.strictObject({ peer: Peer }),
    output: Standing,
    async handle({ peer }, { principal }, parts: Parts) {
      const did = await parts.directory.identity.peers.resolveName(peer, principal)
      const standing = (await standingsOf(parts, [did]))[0] as z.output<typeof Standing>
      // They would tell a token of peers beyond its reach.
      return principal.scope === 'admin' ? standing : { ...standing, raters: [] }
    },
  }),

  'reputation.list': defineOperation({
    route: 'GET /v1/reputation',
    summary: 'The peers that this node has hired, each with its score',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(Standing),
    async handle(paging, _asker, parts: Parts) {
      const { items, next } = pageOf(await parts.dealings.peers(), hashText, paging)
      const standings = await standingsOf(parts, items)
      // Two of them may just have turned out to be one party.
      const distinct = [...new Map(standings.map((one) => [one.did, one])).values()]
      return { items: distinct.sort((a, b) => b.value - a.value), next }
    },
  }),

  'reputation.trust': defineOperation({
    route: 'POST /v1/reputation/raters',
    summary: "Count someone's ratings, besides those of saved peers and fellow members",
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: RaterRule,
    async handle({ who }, { principal }, { core, directory, circle }: Parts) {
      const rule = await directory.identity.peers.readRule(who, principal)
      if (rule === ANYONE) {
        throw new Refusal(
          'invalid_input',
          'anyone can make DIDs without end, and so any score that they like',
          {
            hint: 'Name a peer, domain:<host> or credential:<Type>@<issuer>.',
          },
        )
      }
      return core.transact((work) => {
        const row = { rule, addedAt: timestamp(work.now) }
        work.put(circle.rules.keyOf(rule), row)
        work.audit('rater.trusted', { rule, by: principal.name })
        return { ...row, why: 'rule' as const }
      })
    },
  }),

  'reputation.untrust': defineOperation({
    route: 'POST /v1/reputation/raters/remove',
    summary: 'Remove such a rule',
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: z.object({ rule: z.string() }),
    async handle({ who }, { principal }, { core, directory, circle }: Parts) {
      // As listed, it needs no look-up, which might fail.
      const rule = circle.rules.get(who)?.rule ?? (await directory.identity.peers.readRule(who, principal))
      const going = circle.rules.all().filter((one) => core.lineage.same(one.rule, rule))
      if (going.length === 0) {
        throw new Refusal('not_found', `"reputation trust" has added no rule ${rule}`, {
          hint: 'See "anp-node reputation raters". A saved peer counts until it is removed or blocked, and fellow members while reputation.trustMembers is true.',
        })
      }
      await core.transact((work) => {
        for (const one of going) work.delete(circle.rules.keyOf(one.rule))
        work.audit('rater.untrusted', { rule, by: principal.name })
      })
      return { rule }
    },
  }),

  'reputation.raters': defineOperation({
    route: 'GET /v1/reputation/raters',
    summary: 'The rules for whose ratings count, besides those of saved peers',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(RaterRule),
    handle(paging, _asker, { circle }: Parts) {
      const rules = [
        ...circle.rules.all().map((row) => ({ ...row, why: 'rule' as const })),
        ...circle.memberRules().map((rule) => ({ rule, why: 'member' as const })),
      ]
      return pageOf(rules, ({ why, rule }) => why + hashText(rule), paging)
    },
  }),
}
