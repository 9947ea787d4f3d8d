import { readdirSync, readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { codeOf } from '../../did/refusal.ts'
import type { Daemon } from '../support/processes.ts'

/** Settings under which whatever the node writes down can be read in its files. */
export const IN_THE_CLEAR = { ANP_NODE_STORE_COMPRESSION: 'false', ANP_NODE_LOG_LEVEL: 'debug' }

/** The files of a node's home that hold a text, in their names or their bytes. */
export function filesHolding({ home }: Daemon, text: string): string[] {
  for (;;) {
    try {
      return readdirSync(home, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => join(entry.parentPath, entry.name))
        .filter((path) => path.includes(text) || readFileSync(path).includes(text))
        .map((path) => relative(home, path))
    } catch (error) {
      // A compaction replaced a file, and what it held may be in one that the listing lacks.
      if (codeOf(error) !== 'ENOENT') throw error
    }
  }
}
