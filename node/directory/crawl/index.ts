import type { Directory } from '../directory.ts'

export const crawlOperations = {}

export async function addCrawl(_directory: Directory): Promise<{ start(): void }> {
  return { start() {} }
}
