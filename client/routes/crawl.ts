export const CRAWL_ROUTES = {} as const
