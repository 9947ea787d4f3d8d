import { z } from 'zod'
import { Refusal, type RefusalCode } from '../../did/refusal.ts'
import { AnyObject } from '../../protocol/shape.ts'
import { DISPOSITIONS } from '../../protocol/spaces/kernel.ts'

export const Outcome = z.object({
  disposition: z.enum(DISPOSITIONS),
  code: z.string().optional(),
  message: z.string().optional(),
  hint: z.string().optional(),
  id: z.string().describe("The proposal's id, for which this outcome is final"),
  head: z.string().describe('The commit that it became, or else the head on which it was decided'),
  seq: z.number(),
  records: z
    .array(z.object({ key: z.string(), revision: z.number() }))
    .describe('The revisions that it made'),
  review: z.string().optional().describe('Under which id it waits for an operator'),
  held: z.array(z.string()).optional().describe('The keys that it would change once approved'),
  receipt: AnyObject,
})
export type Outcome = z.output<typeof Outcome>

const HINTS: Partial<Record<RefusalCode, string>> = {
  stale: 'Read it again, and propose anew with what is current: --if-revision N, or --base HEAD.',
  conflict: 'Change it with "anp-node state edit", or remove it first.',
  fenced: 'Only its writer decides. Add --to and that node to propose there.',
  forgotten: 'Write it under another key.',
  secret_detected: 'Nothing of it was stored. Store the name or place of the secret instead.',
  needs_review: 'See "anp-node review list".',
  unavailable:
    'Upload the bytes with "anp-node artifact add", then propose anew under another id, with --follows and this one.',
}

export const hintFor = (code: RefusalCode): string | undefined => HINTS[code]

/** For the operations that answer with what they changed, and not with the outcome. */
export function requireCommit(outcome: Outcome): Outcome {
  if (outcome.disposition === 'commit') return outcome
  throw refusalOf(outcome)
}

export const refusalOf = ({ code, message, hint }: Outcome): Refusal =>
  new Refusal(code as RefusalCode, message as string, { hint })
