import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import { rememberTies } from './accounts.ts'
import { applyAll, applySoon } from './apply.ts'
import { addBudgets, budgetOperations } from './budgets/index.ts'
import { enter, enterEarlier, isPriced } from './enter.ts'
import type { Ledger } from './ledger.ts'
import { collect } from './methods/collect.ts'
import { deliver } from './methods/deliver.ts'
import { receipt } from './methods/receipt.ts'
import { entryOperations } from './operations/entries.ts'
import { paperOperations } from './operations/papers.ts'
import { paymentOperations } from './operations/payments.ts'
import { webhookOperations } from './operations/webhook.ts'
import { addCourier } from './papers/carry.ts'
import { clearShelf, strayShelves, TODO } from './papers/paper.ts'
import { startPolling } from './papers/poll.ts'
import { addWebhookCourier } from './webhook.ts'

const accountOperations = {
  ...entryOperations,
  ...paperOperations,
  ...paymentOperations,
  ...webhookOperations,
}

export const ledgerOperations = { ...accountOperations, ...budgetOperations }

/** Registers the feature. The books are whole when it returns, and no paper moves until it is started. */
export async function addLedger({ core, peers }: Identity, tasks: Tasks): Promise<{ start(): void }> {
  const { gate, api, documents, jobs, replicas, store } = core
  const ledger: Ledger = { core, peers, tasks, turns: new Map(), waiting: new Set() }
  await addBudgets(tasks)
  await enterEarlier(ledger)
  // A draft's pages are trash until it is issued, and only the keeper makes drafts.
  const strays = replicas.isKeeper ? await strayShelves(core) : []
  tasks.onEnd.push((work, ended) => (isPriced(ended.task) ? enter(ledger, work, ended) : undefined))
  documents.onChange(({ did }) => jobs.run('ledger', () => rememberTies(core, did)))
  addCourier(ledger)
  addWebhookCourier(ledger)
  gate.add(deliver, ledger)
  gate.add(collect, ledger)
  gate.add(receipt, ledger)
  api.add(accountOperations, ledger)
  api.eventFilters.push(({ scope }, { type }) => scope === 'admin' || !type.startsWith('ledger.'))
  return {
    start() {
      // Also for a paper that another replica stored, or whose write failed and was made all the same.
      store.watch(
        TODO,
        (_key, text) => text && applySoon(ledger, (JSON.parse(text) as { peer: string }).peer),
      )
      jobs.run('ledger', () => applyAll(ledger))
      for (const shelf of strays) jobs.run('ledger', () => clearShelf(core, shelf))
      startPolling(ledger)
    },
  }
}
