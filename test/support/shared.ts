import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { test } from 'vitest'

const VECTORS = fileURLToPath(new URL('../../../shared/vectors', import.meta.url))

/** A test that reads vectors. Without them it is skipped, except in CI, where reading one fails it. */
export const vectorTest = test.skipIf(!existsSync(VECTORS) && !process.env.CI)

/** Call this inside a test: at the top of a file it would fail the tests that should be skipped. */
export function vectorText(name: string): string {
  if (!existsSync(VECTORS)) throw new Error(`the test vectors are missing; they belong at ${VECTORS}`)
  return readFileSync(join(VECTORS, name), 'utf8')
}

export function vector(name: string): any {
  return JSON.parse(vectorText(name))
}
