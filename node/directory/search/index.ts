import type { Directory } from '../directory.ts'

export async function addSearch(_directory: Directory): Promise<{ start(): void }> {
  return { start() {} }
}
