import { z } from 'zod'
import { type Asker, defineOperation, Wait } from '../../core/api/operation.ts'
import { actOn } from '../apply.ts'
import type { Ledger } from '../ledger.ts'
import { answerPayment, preview, requirePayment, settle, targetOf } from '../payments.ts'
import { Amounts, amountsOf, PaperView } from '../views.ts'
import { atRest } from './await.ts'
import { Id, TypedNote } from './inputs.ts'

const Payable = Id.describe('A statement, a task, or the id of a ledger.due notice')
const Skipped = z.number().describe('Tasks that are left out, since an earlier payment covers them')

async function answer(
  ledger: Ledger,
  {
    id: name,
    wait,
    ...rest
  }: { id: string; wait?: number | undefined; reason?: string; anyway?: boolean | undefined },
  outcome: 'confirmed' | 'rejected',
  asker: Asker,
): Promise<PaperView> {
  const { id, peer } = await requirePayment(ledger.core, name)
  await actOn(ledger, peer, () =>
    answerPayment(ledger.core, id, { ...rest, outcome, by: asker.principal.name }),
  )
  return atRest(ledger, id, wait, asker)
}

export const paymentOperations = {
  'ledger.payable': defineOperation({
    route: 'GET /v1/ledger/payable/{id}',
    summary: 'What settling this would cover just now. It records nothing',
    scope: 'admin',
    input: z.strictObject({ id: Payable }),
    output: z.object({ peer: z.string(), amounts: Amounts, skipped: Skipped }),
    async handle({ id }, _asker, ledger: Ledger) {
      const target = await targetOf(ledger.core, id)
      const { totals, skipped } = await actOn(ledger, target.peer, () => preview(target, id))
      return { peer: ledger.core.lineage.latest(target.peer), amounts: amountsOf(totals), skipped }
    },
  }),

  'ledger.settle': defineOperation({
    route: 'POST /v1/ledger/payments',
    summary:
      'As the payer, say that what is owed under an id is paid. No task is ever in two payments at once',
    scope: 'admin',
    input: z.strictObject({
      id: Payable,
      reference: TypedNote.describe('By which the payee can find the money'),
      wait: Wait,
    }),
    output: PaperView.extend({
      skipped: Skipped,
      repeated: z
        .boolean()
        .describe('This id was settled with this reference before, and that is the payment'),
    }),
    async handle({ id, reference, wait }, asker, ledger: Ledger) {
      const { core } = ledger
      const target = await targetOf(core, id)
      const made = await actOn(ledger, target.peer, () =>
        settle(core, target, { id, reference, by: asker.principal.name }),
      )
      return {
        ...(await atRest(ledger, made.id, wait, asker)),
        skipped: made.skipped,
        repeated: made.isRepeat,
      }
    },
  }),

  'ledger.confirm': defineOperation({
    route: 'POST /v1/ledger/payments/{id}/confirm',
    summary: 'As the payee, say that a payment has arrived. Its tasks are then settled on both sides',
    scope: 'admin',
    input: z.strictObject({
      id: Id,
      anyway: z.boolean().optional().describe('Even if it has unmatched tasks'),
      wait: Wait,
    }),
    output: PaperView,
    handle: (input, asker, ledger: Ledger) => answer(ledger, input, 'confirmed', asker),
  }),

  'ledger.reject': defineOperation({
    route: 'POST /v1/ledger/payments/{id}/reject',
    summary: 'As the payee, say that a payment has not arrived. Its tasks are then owed again',
    scope: 'admin',
    input: z.strictObject({ id: Id, reason: TypedNote, wait: Wait }),
    output: PaperView,
    handle: (input, asker, ledger: Ledger) => answer(ledger, input, 'rejected', asker),
  }),
}
