import { z } from 'zod'
import { signPresentation } from '../../../did/credential/index.ts'
import { Refusal } from '../../../did/refusal.ts'
import { MAX_SHOWN } from '../../../protocol/credential-rule.ts'
import { defineOperation, PositiveDuration } from '../../core/api/operation.ts'
import { noSuchCredential } from '../issuer.ts'
import type { Trust } from '../trust.ts'
import { CredentialId, CredentialView, Format, Secured, viewHeld } from '../view.ts'
import { type Held, idOf } from '../wallet.ts'

function requireHeld({ wallet }: Trust, id: string): Held {
  const held = wallet.find(id)
  if (held === undefined) throw noSuchCredential(id, 'holds')
  return held
}

const HINTS: Record<string, string> = {
  credential_invalid:
    "Ask the issuer for one that names this node's DID. If it has changed its own key or DID since, it can run: anp-node credential show ID --out FILE",
  credential_revoked: 'Ask its issuer.',
}

export const heldOperations = {
  'credentials.add': defineOperation({
    route: 'POST /v1/credentials',
    summary:
      'Check and keep a credential about this node. It is shown only to peers that ask for its type and issuer',
    scope: 'admin',
    input: z.strictObject({ credential: Secured }),
    output: CredentialView.extend({
      unchecked: z.string().optional().describe('Why its issuer could not be asked'),
    }),
    async handle(input, { principal }, { core, verifier, wallet }: Trust) {
      const credential = verifier.read(input.credential)
      let unchecked: string | undefined
      try {
        verifier.checkValidity({ ...credential, validFromMs: undefined })
        verifier.checkHolder(credential, core.self.did)
        await verifier.checkSignature(credential)
        await verifier.checkStatus(credential)
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        // Whoever it is shown to checks it again, so an issuer that is down is no reason to lose it.
        if (!error.retryable) throw new Refusal(error.code, error.message, { hint: HINTS[error.code] })
        unchecked = error.message
      }
      return { ...viewHeld(core, await wallet.add(credential, principal.name)), unchecked }
    },
  }),

  'credentials.remove': defineOperation({
    route: 'DELETE /v1/credentials/{id}',
    summary: 'Stop holding a credential',
    scope: 'admin',
    input: z.strictObject({ id: CredentialId }),
    output: CredentialView,
    async handle({ id }, { principal }, trust: Trust) {
      const held = requireHeld(trust, id)
      await trust.wallet.remove(held, principal.name)
      return viewHeld(trust.core, held)
    },
  }),

  'credentials.present': defineOperation({
    route: 'POST /v1/presentations',
    summary: 'Sign a presentation of held credentials, for a verifier that is not a node',
    scope: 'admin',
    input: z.strictObject({
      ids: z.array(CredentialId).min(1).max(MAX_SHOWN),
      audience: z
        .string()
        .min(1)
        .max(2048)
        .optional()
        .describe("The verifier's name for itself, such as its DID"),
      nonce: z.string().min(1).max(500).optional().describe("The verifier's challenge"),
      for: PositiveDuration.prefault('10m'),
      format: Format.optional().describe('Without it, that of the first credential'),
    }),
    output: z.object({ presentation: Secured }),
    async handle({ ids, audience, nonce, for: forMs, format }, { principal }, trust: Trust) {
      const { core, verifier } = trust
      const credentials = ids.map((id) => requireHeld(trust, id).credential)
      const [fault] = (await Promise.all(credentials.map((one) => verifier.faultOf(one)))).filter(Boolean)
      if (fault !== undefined) throw fault
      const { did, signer } = core.self
      const nowMs = core.clock.now()
      const draft = {
        holder: did,
        credentials: credentials.map(({ secured }) => secured),
        audience,
        nonce,
        validUntilMs: nowMs + forMs,
      }
      const presentation = await signPresentation(
        draft,
        format ?? credentials[0]?.format ?? 'jwt',
        signer,
        nowMs,
      )
      await core.transact((work) =>
        work.audit('credential.presented', {
          credentials: credentials.map(idOf),
          audience,
          by: principal.name,
        }),
      )
      return { presentation }
    },
  }),
}
