export const HUB_ROUTES = {} as const
