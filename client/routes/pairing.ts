export const PAIRING_ROUTES = {} as const
