import { z } from 'zod'
import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Trust } from './trust.ts'
import { Summary, summaryOf } from './view.ts'

export const ShownView = Summary.partial().extend({
  valid: z
    .boolean()
    .describe(
      'Whether it holds for its subject now. That says nothing of whether its issuer is to be trusted',
    ),
  reason: z.string().optional(),
})

/** A credential that a peer has shown, as an operator should see it. */
export async function examineShown(
  { verifier }: Trust,
  shown: Json,
  holder: string,
): Promise<z.output<typeof ShownView>> {
  let summary: Summary | undefined
  try {
    const credential = verifier.read(shown)
    summary = summaryOf(credential)
    await verifier.check(credential, holder)
    return { ...summary, valid: true }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    return { ...summary, valid: false, reason: error.message }
  }
}
