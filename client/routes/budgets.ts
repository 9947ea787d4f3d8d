export const BUDGETS_ROUTES = {
  'budgets.list': 'GET /v1/budgets',
  'budgets.remove': 'POST /v1/budgets/remove',
  'budgets.set': 'POST /v1/budgets',
} as const
