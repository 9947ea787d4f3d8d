import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { createWebhookSecret } from '../handlers/webhook.ts'
import { inGroup, putOffers, withdraw } from '../offering/changes.ts'
import { checkCommand } from '../offering/checks.ts'
import { OfferInput, OfferView, viewOffer } from '../offering/shapes.ts'
import type { HandlerSpec, OfferRecord } from '../offers.ts'
import type { Tasks } from '../tasks.ts'

async function readHandler(
  given: z.output<typeof OfferInput>,
  { core, offers, runner }: Tasks,
): Promise<HandlerSpec> {
  const { handler, name } = given
  if (handler.type === 'function' && !runner.functions.has(name)) {
    throw new Refusal('invalid_input', 'only a program that embeds the node can offer a function', {
      hint: 'Use exec, webhook or pull.',
    })
  }
  if (handler.type === 'webhook') {
    const before = offers.get(name)?.handler
    // The secret is kept, so that changing a price does not lock the node out of its agent.
    const secret = before?.type === 'webhook' ? before.secret : createWebhookSecret(core.random)
    return { ...handler, url: new URL(handler.url).href, secret }
  }
  if (handler.type === 'exec') await checkCommand(handler)
  return handler
}

function noSuchOffer(name: string): Refusal {
  return new Refusal('not_found', `there is no offer named ${quote(name)}`, {
    hint: 'See "anp-node offer list".',
  })
}

export const offerOperations = {
  'offers.add': defineOperation({
    route: 'POST /v1/offers',
    summary: 'Offer a capability, in place of any offer of that name',
    scope: 'admin',
    input: OfferInput,
    output: OfferView,
    async handle(given, { principal }, tasks: Tasks) {
      const [view] = await putOffers(
        tasks,
        [{ ...given, handler: await readHandler(given, tasks) }],
        principal,
      )
      return view as OfferView
    },
  }),

  'offers.list': defineOperation({
    route: 'GET /v1/offers',
    summary: 'List the offers',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(OfferView),
    handle: (paging, _asker, { offers }: Tasks) =>
      pageOf(
        offers.all().map((offer) => viewOffer(offer, false)),
        ({ name }) => name,
        paging,
      ),
  }),

  'offers.show': defineOperation({
    route: 'GET /v1/offers/{name}',
    summary: "One offer, with its webhook's secret",
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: OfferView,
    handle({ name }, _asker, { offers }: Tasks) {
      const offer = offers.get(name)
      if (offer === undefined) throw noSuchOffer(name)
      return viewOffer(offer, true)
    },
  }),

  'offers.remove': defineOperation({
    route: 'DELETE /v1/offers/{name}',
    summary:
      'Withdraw an offer, or all that were wrapped under a name. Running tasks finish, and waiting ones fail',
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: OfferView,
    handle: ({ name }, { principal }, tasks: Tasks) =>
      tasks.core.transact(async (work) => {
        const named = await work.get<OfferRecord>(tasks.offers.table.keyOf(name))
        const all = named === undefined ? inGroup(tasks, name) : [named]
        if (all[0] === undefined) throw noSuchOffer(name)
        for (const one of all) withdraw(tasks, work, one.name, principal)
        return viewOffer(all[0], false)
      }),
  }),
}
