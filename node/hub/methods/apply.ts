import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { APPLY, Application, HUB_PROFILE } from '../../../protocol/hub.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { checkProgress, readChain } from '../claim.ts'
import type { Host, Redeem } from '../host.ts'
import type { Party } from '../rules.ts'
import { TENANT_COUNT, type Tenant, type Voucher, voucherKey } from '../tenant.ts'

/** It is retryable, since the operator may yet say yes, and so one who waits does not fill the audit log. */
export function notAdmitted(root: string): Refusal {
  return new WireRefusal('forbidden', `this hub does not admit ${root}`, { retryable: true })
}

/** However an invitation fails, the applicant is not admitted, and there is the same cure. */
function redeem(host: Host, ...given: Parameters<Redeem>): Promise<boolean> {
  return host.redeem(...given).catch((error: unknown) => {
    throw error instanceof Refusal && !error.retryable ? new Refusal('forbidden', error.message) : error
  })
}

async function prove({ trust, rules }: Host, { names }: Party, shown: Json[] = []): Promise<Voucher> {
  const read = (json: Json): { subject?: string | undefined; digest?: string } => {
    try {
      return trust.verifier.read(json)
    } catch {
      return {}
    }
  }
  // The hub may know nothing of its successions, but the claim has just proven them.
  const subjects = shown.map((json) => read(json).subject)
  const holder = names.findLast((name) => subjects.includes(name)) ?? (names[0] as string)
  const { credential } = await trust.admission.prove(rules.provable, holder, shown, 'a tenant')
  return { holder, credential: shown.find((json) => read(json).digest === credential.digest) as Json }
}

/** It says how things should stand, so a repeat has no second effect and no result need be kept. */
export const apply = defineMethod({
  name: APPLY,
  profile: HUB_PROFILE,
  input: Application,
  changesState: false,
  async handle({ caller, input }, work, host: Host) {
    const { core, rules, tenants } = host
    const chain = readChain(core, input, caller.did)
    const { url, head, root } = chain
    const before = await work.get<Tenant>(tenants.keyOf(url))
    if (before !== undefined) checkProgress(before, chain)
    // Anyone can sign a document that names a domain. Only the gate's look-up shows that the domain serves it.
    const applicant = caller.did === head.did ? head.did : before?.applicant
    const party = { url, names: chain.names, applicant }
    if (rules.isBlocked(party) || (before !== undefined && rules.isBlocked(before))) throw notAdmitted(root)
    if (host.admitted(url) !== undefined) return { url }
    core.intake.check()

    if (rules.isBarred(party) || !rules.cover(party)) {
      if (input.invitation !== undefined && (await redeem(host, work, input.invitation, root))) {
        rules.add(work, root, 'invitation')
      } else {
        if (rules.isBarred(party) || rules.provable.length === 0) throw notAdmitted(root)
        work.put(voucherKey(url), await prove(host, party, input.credentials))
        work.onEnd((committed) => committed && host.vouch(url, true))
      }
    }
    if (before === undefined) {
      const count = (await work.get<number>(TENANT_COUNT)) ?? 0
      if (count >= core.settings.hub.tenants)
        throw new Refusal('unavailable', `this hub is full, with ${count} tenants (hub.tenants)`)
      work.put(TENANT_COUNT, count + 1)
      work.audit('tenant.joined', { peer: head.did, root, url })
      work.event('tenant.joined', { peer: head.did, url })
    }
    const tenant = before ?? { keys: [], isResident: false, pages: {}, joinedAtMs: work.now }
    work.put(tenants.keyOf(url), {
      ...tenant,
      ...party,
      did: head.did,
      root,
      seenAtMs: work.now,
    } satisfies Tenant)
    return { url }
  },
})
