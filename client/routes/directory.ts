export const DIRECTORY_ROUTES = {} as const
