export const MESSAGES_ROUTES = {} as const
