export const HIRING_ROUTES = {} as const
