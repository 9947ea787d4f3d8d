import { createRequire } from 'node:module'

/** The caller names the functions that it uses. There is none where no prebuilt binary loads, as on musl. */
export function requireSodium<Functions>(): Functions | undefined {
  try {
    return createRequire(import.meta.url)('sodium-native') as Functions
  } catch {
    return undefined
  }
}
