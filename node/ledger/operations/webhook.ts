import { z } from 'zod'
import { endpoint } from '../../../config/fields.ts'
import { defineOperation } from '../../core/api/operation.ts'
import { pages, readJson } from '../../core/store/store.ts'
import { createWebhookSecret } from '../../tasks/index.ts'
import type { Ledger } from '../ledger.ts'
import { NOTICES, type Notice, noticeStream, WEBHOOK, type Webhook } from '../webhook.ts'

const WebhookView = z.object({
  url: z.string().nullable(),
  secret: z.string().optional(),
  waiting: z.number().describe('Notices that it has yet to take'),
  trouble: z.string().optional(),
})

async function show({ core: { store, outbox } }: Ledger): Promise<z.output<typeof WebhookView>> {
  const webhook = await readJson<Webhook>(store, WEBHOOK)
  if (webhook === undefined) return { url: null, waiting: 0 }
  let waiting = 0
  let trouble: string | undefined
  for await (const page of pages(store, { prefix: NOTICES })) {
    waiting += page.length
    for (const [, text] of page)
      trouble ??= outbox.trouble(noticeStream((JSON.parse(text) as Notice).about))?.message
  }
  return { ...webhook, waiting, trouble }
}

export const webhookOperations = {
  'ledger.setWebhook': defineOperation({
    route: 'POST /v1/ledger/webhook',
    summary:
      "Post the ledger's notices to a payment system. The node makes the secret, and keeps it when the URL changes",
    scope: 'admin',
    input: z.strictObject({ url: endpoint, newSecret: z.boolean().optional() }),
    output: WebhookView,
    async handle({ url, newSecret }, { principal }, ledger: Ledger) {
      const { transact, random } = ledger.core
      await transact(async (work) => {
        const before = newSecret ? undefined : await work.get<Webhook>(WEBHOOK)
        const { href, origin } = new URL(url)
        work.put(WEBHOOK, { url: href, secret: before?.secret ?? createWebhookSecret(random) })
        work.audit('ledger.webhook_set', { origin, by: principal.name })
      })
      return show(ledger)
    },
  }),

  'ledger.webhook': defineOperation({
    route: 'GET /v1/ledger/webhook',
    summary: 'The webhook, with its secret and what waits for it',
    scope: 'admin',
    input: z.strictObject({}),
    output: WebhookView,
    handle: (_input, _asker, ledger: Ledger) => show(ledger),
  }),

  'ledger.removeWebhook': defineOperation({
    route: 'DELETE /v1/ledger/webhook',
    summary: 'Post no more notices, nor those that wait',
    scope: 'admin',
    input: z.strictObject({}),
    output: WebhookView,
    async handle(_input, { principal }, ledger: Ledger) {
      await ledger.core.transact(async (work) => {
        if ((await work.getText(WEBHOOK)) === undefined) return
        work.delete(WEBHOOK)
        work.audit('ledger.webhook_removed', { by: principal.name })
      })
      return show(ledger)
    },
  }),
}
