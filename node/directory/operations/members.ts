import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { isCredentialRule } from '../../../protocol/credential-rule.ts'
import type { Listing } from '../../../protocol/listing.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { Who } from '../../identity/index.ts'
import type { Directory } from '../directory.ts'
import { type ListingRow, listingKey, MEMBER_PREFIX, type Member } from '../row.ts'
import { checkIsHost } from '../trouble.ts'

const MemberView = z.object({
  did: z.string(),
  name: z.string().optional().describe('What its listing calls it'),
  state: z.enum(['listed', 'expired', 'withdrawn', 'dropped']),
  reason: z.string().optional().describe('Why it was dropped, as an error code'),
  offers: z.array(z.string()),
  joinedAt: z.string(),
  validUntil: z.string(),
})

const RuleView = z.object({
  rule: z.string(),
  effect: z.enum(['admits', 'bars']),
  addedAt: z.string().optional().describe('One from directory.allow has none'),
})

async function viewOf({ core }: Directory, member: Member): Promise<z.output<typeof MemberView>> {
  const { did, lapse, untilMs, joinedAtMs } = member
  const row = await readJson<ListingRow>(core.store, listingKey(did))
  const listing = row?.statement as Partial<Listing> | undefined
  const standing = row?.state === 'listed' || row?.state === 'dropped' ? row.state : 'withdrawn'
  return {
    did,
    name: standing === 'withdrawn' ? undefined : listing?.name,
    state: untilMs <= core.clock.now() ? 'expired' : lapse === undefined ? standing : 'dropped',
    reason: lapse,
    offers: standing === 'withdrawn' ? [] : (listing?.offers ?? []).map(({ id }) => id),
    joinedAt: timestamp(joinedAtMs),
    validUntil: timestamp(untilMs),
  }
}

export const memberOperations = {
  'directory.members': defineOperation({
    route: 'GET /v1/directory/members',
    summary: 'List those who have joined this directory',
    scope: 'admin',
    input: z.strictObject({
      ...Paging,
      cursor: z
        .string()
        .regex(/^[\w-]{1,64}$/, 'must be the next of the page before')
        .optional(),
    }),
    output: listOf(MemberView),
    async handle({ limit, cursor }, _asker, directory: Directory) {
      checkIsHost(directory)
      const after = cursor && MEMBER_PREFIX + cursor
      const found = await directory.core.store.scan({ prefix: MEMBER_PREFIX, after, limit: limit + 1 })
      const page = found.slice(0, limit)
      const items = await Promise.all(page.map(([, text]) => viewOf(directory, JSON.parse(text) as Member)))
      return { items, next: found.length > limit ? page.at(-1)?.[0].slice(MEMBER_PREFIX.length) : undefined }
    },
  }),

  'directory.rules': defineOperation({
    route: 'GET /v1/directory/rules',
    summary: 'List who may join this directory, and who has been removed',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(RuleView),
    handle(paging, _asker, directory: Directory) {
      checkIsHost(directory)
      const { rules, stored, bars } = directory.access
      const rows: z.output<typeof RuleView>[] = [
        ...rules.map((rule) => ({ rule, ...stored.get(rule), effect: 'admits' as const })),
        ...bars.all().map((bar) => ({ ...bar, effect: 'bars' as const })),
      ]
      return pageOf(rows, ({ rule, effect, addedAt = '' }) => effect + addedAt + stored.keyOf(rule), paging)
    },
  }),

  'directory.admit': defineOperation({
    route: 'POST /v1/directory/admit',
    summary: 'Let someone join this directory, besides those that directory.allow names',
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: RuleView.extend({
      needsCredential: z.boolean().describe('It had been removed, and only that was undone'),
    }),
    async handle({ who }, { principal }, directory: Directory) {
      const { core, access, identity } = directory
      checkIsHost(directory)
      const rule = await identity.peers.readRule(who, principal)
      if (rule.startsWith('did:')) identity.peers.checkUnblocked(rule)
      // A rule of its own would exempt a member from the revocation of its credential.
      const needsCredential =
        core.lineage.namesOf(rule).some((name) => access.bars.get(name) !== undefined) &&
        access.rules.some(isCredentialRule)
      const added = await core.transact((work) => {
        const ruling = access.stored.get(rule) ?? { rule, addedAt: timestamp(work.now) }
        if (!needsCredential) work.put(access.stored.keyOf(rule), ruling)
        for (const name of core.lineage.namesOf(rule)) work.delete(access.bars.keyOf(name))
        directory.review.require(work)
        work.audit('directory.admitted', { rule, by: principal.name })
        return ruling
      })
      await directory.review.run()
      return { ...added, effect: 'admits' as const, needsCredential }
    },
  }),

  'directory.remove': defineOperation({
    route: 'POST /v1/directory/remove',
    summary: "Drop an agent's listing and keep it out, however it comes; or remove a rule",
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: z.object({ rule: z.string(), isBarred: z.boolean().describe('Whether it names an agent') }),
    async handle({ who }, { principal }, directory: Directory) {
      const { core, access, identity } = directory
      checkIsHost(directory)
      // As listed, it needs no look-up, which might fail.
      const rule = access.stored.get(who)?.rule ?? (await identity.peers.readRule(who, principal))
      const isBarred = rule.startsWith('did:')
      if (!isBarred && access.stored.get(rule) === undefined) {
        throw access.rules.includes(rule)
          ? new Refusal('conflict', `${rule} comes from --directory or the setting directory.allow`, {
              hint: 'Take it out there, and restart the node.',
            })
          : new Refusal('not_found', `${quote(who)} is neither an agent nor a rule of this directory`, {
              hint: 'See "anp-node directory rules". To keep a whole domain out, use "anp-node peer block".',
            })
      }
      await core.transact((work) => {
        for (const name of core.lineage.namesOf(rule)) work.delete(access.stored.keyOf(name))
        if (isBarred) work.put(access.bars.keyOf(rule), { rule, addedAt: timestamp(work.now) })
        directory.review.require(work)
        work.audit('directory.removed', { rule, by: principal.name })
      })
      await directory.review.run()
      return { rule, isBarred }
    },
  }),
}
