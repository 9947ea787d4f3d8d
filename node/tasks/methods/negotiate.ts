import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { quote } from '../../../did/refusal.ts'
import { SECURITY_PROFILE } from '../../../protocol/envelope.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { NEGOTIATION_PROFILE, NegotiateBody, rankCandidates } from '../../../protocol/negotiation.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import { type Capability, spanMs } from '../../../protocol/terms.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { MESSAGE_SERVICE } from '../../core/transport.ts'
import { randomHex } from '../../core/world.ts'
import { TASK_INTERFACE } from '../../identity/index.ts'
import { admit, sift } from '../access.ts'
import { maxValueBytes } from '../payload.ts'
import type { Tasks } from '../tasks.ts'

const MAX_CANDIDATES = 20

function checkSupport({
  mode,
  constraints,
  callerCapabilities,
  requiredCapabilities = [],
}: NegotiateBody): void {
  const refuse = (number: number, name: string, message: string): never => {
    throw new WireRefusal('unsupported', message, { rpc: [number, `meta.${name}`] })
  }
  if (mode !== undefined && mode !== 'structured_selection') {
    refuse(
      1602,
      'unsupported_negotiation_mode',
      `the mode ${quote(mode)} is not served; use structured_selection`,
    )
  }
  if (callerCapabilities?.supportedProfiles?.includes(TASK_PROFILE) === false) {
    refuse(1603, 'unsupported_candidate_profile', `offers are served under the profile ${TASK_PROFILE} only`)
  }
  if ((constraints?.requiredSecurityProfile ?? SECURITY_PROFILE) !== SECURITY_PROFILE) {
    refuse(1604, 'unsupported_security_profile', `the only security profile served is ${SECURITY_PROFILE}`)
  }
  if (requiredCapabilities.length > 1) {
    refuse(1601, 'no_matching_interface', 'terms cover one capability; negotiate each by itself')
  }
}

/** From a need to the offers that meet it, and from one offer to signed terms. */
export const negotiate = defineMethod({
  name: 'anp.negotiate',
  profile: NEGOTIATION_PROFILE,
  input: NegotiateBody,
  changesState: false,
  async handle({ caller, input }, work, tasks: Tasks) {
    const { core, offers, terms: book, trust } = tasks
    checkSupport(input)
    const [name] = input.requiredCapabilities ?? []
    const admitted = name === undefined ? undefined : await admit(tasks, name, caller.did, input.credentials)
    const { usable, asks } = await sift(tasks, admitted ? [] : offers.all(), {
      caller: caller.did,
      shown: input.credentials,
      work,
    })
    const required = asks.length === 0 ? undefined : asks
    const candidates = admitted
      ? [admitted.offer.capability]
      : rankCandidates(
          input.intent,
          usable.map(({ capability }) => capability),
        ).slice(0, MAX_CANDIDATES)
    const [best, ...others] = candidates
    const negotiationId = input.negotiation_id ?? randomHex(core.random, 16)
    if (best === undefined) {
      const reason = 'no offer that admits the caller matches the intent'
      return {
        negotiationId,
        status: 'rejected',
        reason,
        alternatives: [],
        x_candidates: [],
        x_required: required,
      } as JsonObject
    }

    const select = ({ id }: Capability): object => ({
      capability: id,
      interface: TASK_INTERFACE,
      protocol: 'ANP',
      profile: TASK_PROFILE,
      securityProfile: SECURITY_PROFILE,
      contentType: 'application/json',
      url: core.self.document.service(MESSAGE_SERVICE),
    })
    const own = trust.wallet.secured(trust.wallet.select(input.x_require ?? []))
    const terms = admitted && (await book.issue(work, caller.did, admitted, own))
    return {
      negotiationId,
      status: 'accepted',
      selected: select(best),
      alternatives: others.map(select),
      execution: { mode: 'async_task', requiresHumanAuthorization: false, timeoutMs: spanMs(best.deadline) },
      validUntil: terms?.validUntil,
      negotiationDigest: terms && digestOf(terms),
      x_candidates: candidates,
      x_terms: terms,
      x_attachments: terms && {
        max_size: String(core.settings.attachments.size),
        max_value_size: String(maxValueBytes(core.settings.limits)),
      },
      x_required: required,
    } as unknown as JsonObject
  },
})
