import { z } from 'zod'
import { defineOperation } from '../../core/api/operation.ts'
import { Peer, Who } from '../../identity/index.ts'
import { Examination, Verdict } from '../examination.ts'
import type { Trust } from '../trust.ts'
import { Secured } from '../view.ts'

export const verifyOperations = {
  'credentials.verify': defineOperation({
    route: 'POST /v1/credentials/verify',
    summary: 'Check a credential or presentation, and report each check',
    scope: 'admin',
    input: z.strictObject({
      credential: Secured.describe('A credential or a presentation'),
      require: z
        .array(Who)
        .max(16)
        .default([])
        .describe('Rules that must all hold. Without any, no issuer is ruled out'),
      holder: Peer.optional().describe('Whom it must be about'),
      audience: z
        .string()
        .min(1)
        .max(2048)
        .optional()
        .describe('Whom a presentation must name, in place of this node'),
      nonce: z.string().min(1).max(500).optional().describe('The challenge that a presentation must answer'),
    }),
    output: Verdict,
    async handle({ credential, require, holder, audience, nonce }, { principal }, trust: Trust) {
      const { core, peers } = trust
      const rules = await Promise.all(require.map((who) => peers.readRule(who, principal)))
      for (const rule of rules) peers.trust(rule)
      const did = holder === undefined ? undefined : await peers.identify(holder, principal)
      const verdict = await new Examination(trust, { rules, holder: did, audience, nonce }).run(credential)
      const { valid, error, credentials } = verdict
      const ids = credentials.map(({ id }) => id.slice(0, 300))
      await core.transact((work) =>
        work.audit('credential.checked', { credentials: ids, valid, code: error?.code, by: principal.name }),
      )
      return verdict
    },
  }),
}
