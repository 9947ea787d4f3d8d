import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { CredentialType } from '../../../protocol/credential-rule.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import { type Asker, defineOperation, PositiveDuration } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { IssuedState } from '../issuer.ts'
import type { Trust } from '../trust.ts'
import { CredentialId, CredentialView, Format, viewIssued, WholeView } from '../view.ts'

// The node signs things of these types by itself, and a credential must never pass for one of them.
const RESERVED =
  /^(Verifiable(Credential|Presentation)|Enveloped\w+|TaskReceipt|(BitstringStatusList|StatusList2021)Credential)$/

const StateChange = z.strictObject({
  id: CredentialId,
  reason: z.string().max(500).optional().describe('For the audit log only'),
})

const warning = z.string().optional().describe('Given if a hub could not be told yet')
const Changed = CredentialView.extend({ warning })

function changeTo(state: IssuedState) {
  return async (
    { id, reason }: z.output<typeof StateChange>,
    { principal }: Asker,
    { core, issuer, announce }: Trust,
  ): Promise<z.output<typeof Changed>> => {
    const issued = await issuer.setState(id, state, principal.name, reason)
    return { ...viewIssued(core, issued), warning: await announce() }
  }
}

export const issuedOperations = {
  'credentials.issue': defineOperation({
    route: 'POST /v1/credentials/issue',
    summary: 'Issue a credential, with a place in a status list that the node serves',
    scope: 'admin',
    input: z.strictObject({
      subject: Peer,
      type: CredentialType.refine(
        (type) => !RESERVED.test(type),
        'must not be a type that the node itself uses',
      ),
      claims: AnyObject.refine(
        (claims) => !Object.hasOwn(claims, 'id'),
        'must not hold id, which is the subject',
      ).default({}),
      for: PositiveDuration.prefault('90d'),
      format: Format.default('jwt'),
      status: z.boolean().default(true).describe('Without one it can never be revoked'),
    }),
    output: WholeView.extend({ warning }),
    async handle(
      { subject, for: forMs, status, ...rest },
      { principal },
      { core, peers, issuer, announce }: Trust,
    ) {
      core.intake.check()
      if (status && core.self.url === undefined) {
        throw new Refusal(
          'unsupported',
          'a node with no URL cannot serve a status list, so it could never revoke this',
          {
            hint: 'Issue it from a node that has a URL or a hub, or add --no-status and keep --for short.',
          },
        )
      }
      const order = { ...rest, subject: await peers.identify(subject, principal), forMs, hasStatus: status }
      const issued = await issuer.issue(order, principal.name)
      return { ...viewIssued(core, issued), credential: issued.credential, warning: await announce() }
    },
  }),

  'credentials.revoke': defineOperation({
    route: 'POST /v1/credentials/{id}/revoke',
    summary: 'Revoke a credential that this node issued, for good',
    scope: 'admin',
    input: StateChange,
    output: Changed,
    handle: changeTo('revoked'),
  }),

  'credentials.suspend': defineOperation({
    route: 'POST /v1/credentials/{id}/suspend',
    summary: 'Suspend a credential that this node issued',
    scope: 'admin',
    input: StateChange,
    output: Changed,
    handle: changeTo('suspended'),
  }),

  'credentials.resume': defineOperation({
    route: 'POST /v1/credentials/{id}/resume',
    summary: 'Lift a suspension',
    scope: 'admin',
    input: StateChange,
    output: Changed,
    handle: changeTo('active'),
  }),
}
