export const BUDGETS_ROUTES = {} as const
