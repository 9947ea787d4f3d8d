export const LEDGER_ROUTES = {} as const
