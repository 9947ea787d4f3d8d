export const CRAWL_ROUTES = {
  'directory.crawl': 'POST /v1/directory/crawl',
  'directory.crawls': 'GET /v1/directory/crawls',
  'directory.uncrawl': 'POST /v1/directory/uncrawl',
} as const
