import { z } from 'zod'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { placeAt } from '../../protocol/hub.ts'
import { defineOperation, listOf, Paging, pageOf } from '../core/api/operation.ts'
import { Who } from '../identity/index.ts'
import type { Host } from './host.ts'
import type { Bar } from './rules.ts'
import { storedBy, type Tenant } from './tenant.ts'

const TenantView = z.object({
  id: z.string(),
  url: z.string(),
  did: z.string(),
  rootKey: z.string(),
  name: z.string().optional().describe('Its name, if it is a saved peer'),
  state: z
    .enum(['connected', 'away', 'moved', 'deactivated', 'refused'])
    .describe('One that is refused is blocked, or no rule admits it any longer'),
  stored: z.number().describe('Bytes hosted'),
  circuits: z.number(),
  traffic: z.number().describe('Bytes relayed today, in UTC'),
  joinedAt: z.string(),
})

const RuleView = z.object({
  rule: z.string(),
  effect: z.enum(['admits', 'bars']),
  addedAt: z.string().optional().describe('One from hub.allow has none'),
})

function viewOf(host: Host, tenant: Tenant): z.output<typeof TenantView> {
  const { url, did, root, peerId, head, isResident } = tenant
  const usage = peerId === undefined ? undefined : host.core.p2p.usageOf(peerId)
  let state: z.output<typeof TenantView>['state'] = usage?.isConnected ? 'connected' : 'away'
  if (head !== undefined && !isResident) state = head.isEnded ? 'deactivated' : 'moved'
  return {
    id: placeAt(url)?.id as string,
    url,
    did,
    rootKey: root,
    name: host.identity.peers.nameOf(did),
    state: host.admitted(url) === undefined ? 'refused' : state,
    stored: storedBy(tenant),
    circuits: usage?.circuits ?? 0,
    traffic: usage?.bytes ?? 0,
    joinedAt: timestamp(tenant.joinedAtMs),
  }
}

/** A tenant's id stands for its URL. */
function spell({ tenants, rules }: Host, who: string): string {
  return [...tenants.all(), ...rules.bars.all()].find(({ url }) => placeAt(url)?.id === who)?.url ?? who
}

export const hubOperations = {
  'hub.list': defineOperation({
    route: 'GET /v1/hub/tenants',
    summary: "List a hub's tenants, with what they use",
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(TenantView),
    handle(paging, _asker, host: Host) {
      host.checkIsHub()
      const { items, next } = pageOf(host.tenants.all(), ({ url }) => host.tenants.keyOf(url), paging)
      return { items: items.map((tenant) => viewOf(host, tenant)), next }
    },
  }),

  'hub.rules': defineOperation({
    route: 'GET /v1/hub/rules',
    summary: 'List who may be a tenant, and who has been removed',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(RuleView),
    handle(paging, _asker, host: Host) {
      host.checkIsHub()
      const { configured, stored, bars } = host.rules
      const rows: z.output<typeof RuleView>[] = [
        ...[...configured].map((rule) => ({ rule, effect: 'admits' as const })),
        ...stored.all().map((one) => ({ ...one, effect: 'admits' as const })),
        ...bars.all().map(({ url, addedAt }) => ({ rule: url, effect: 'bars' as const, addedAt })),
      ]
      return pageOf(rows, ({ rule, effect, addedAt = '' }) => effect + addedAt + stored.keyOf(rule), paging)
    },
  }),

  'hub.admit': defineOperation({
    route: 'POST /v1/hub/admit',
    summary: 'Let someone be a tenant, besides those that hub.allow names',
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: RuleView,
    async handle({ who }, { principal }, host: Host) {
      const { core, rules, identity } = host
      host.checkIsHub()
      const rule = await rules.read(spell(host, who), principal)
      const named = host.tenants.all().filter((tenant) => rules.namesOf(tenant).includes(rule))
      for (const name of [rule, ...named.flatMap(({ names }) => names)])
        if (name.startsWith('did:')) identity.peers.checkUnblocked(name)
      const added = await core.transact((work) => rules.add(work, rule, principal.name))
      return { ...added, effect: 'admits' as const }
    },
  }),

  'hub.remove': defineOperation({
    route: 'POST /v1/hub/remove',
    summary: 'Remove a tenant with all that it stored, and keep it out; or remove a rule',
    scope: 'admin',
    input: z.strictObject({
      who: Who.describe("A tenant's id, URL, DID, root key or saved name, or a rule"),
    }),
    output: z.object({ tenants: z.array(TenantView), rules: z.array(z.string()) }),
    async handle({ who }, { principal }, host: Host) {
      const { core, rules } = host
      host.checkIsHub()
      // As listed, it needs no look-up, which might fail.
      const rule = rules.stored.get(who)?.rule ?? (await rules.read(spell(host, who), principal))
      const going = host.tenants.all().filter((tenant) => rules.namesOf(tenant).includes(rule))
      const names = new Set([rule, ...going.flatMap((tenant) => rules.namesOf(tenant))])
      const ended = [...names].filter((name) => rules.stored.get(name) !== undefined)
      if (going.length + ended.length === 0) {
        throw rules.configured.has(rule)
          ? new Refusal('conflict', `${rule} comes from --hub or the setting hub.allow`, {
              hint: 'Take it out there, and restart the node.',
            })
          : new Refusal('not_found', `${quote(who)} is neither a tenant of this hub nor one of its rules`, {
              hint: 'See "anp-node hub list" and "anp-node hub rules".',
            })
      }
      const tenants = going.map((tenant) => viewOf(host, tenant))
      await core.transact(async (work) => {
        for (const name of ended) {
          work.delete(rules.stored.keyOf(name))
          work.audit('hub.rule_removed', { rule: name, by: principal.name })
        }
        for (const { url, did, names } of going) {
          await host.drop(work, url)
          work.put(rules.bars.keyOf(url), { url, names, addedAt: timestamp(work.now) } satisfies Bar)
          work.audit('tenant.removed', { peer: did, url, by: principal.name })
        }
      })
      return { tenants, rules: ended }
    },
  }),
}
