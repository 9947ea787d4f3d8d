import { createRequire } from 'node:module'

// The build lies one folder deeper than the source, and a package can always find itself by name.
export const VERSION: string = (
  createRequire(import.meta.url)('anp-node/package.json') as { version: string }
).version
