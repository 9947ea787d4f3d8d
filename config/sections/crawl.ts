export const crawlSettings = {}
