export const REPUTATION_ROUTES = {} as const
