import type { Context } from './context.ts'

export async function callBudgets({ requester, worker, call }: Context) {
  await call(requester, 'budgets.set', '', { peer: worker.did, amount: '5 USD', per: 'day' })
  await call(requester, 'budgets.list')
  await call(requester, 'budgets.remove', '', { peer: worker.did })
}
