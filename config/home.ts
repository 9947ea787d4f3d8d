import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import envPaths from 'env-paths'

/** Where a node keeps each thing. */
export interface Home {
  path: string
  settings: string
  keys: string
  store: string
  /** The bytes of artifacts. */
  blobs: string
  adminToken: string
  /** The agent tokens that `mcp` and `jsonl` made for themselves. */
  agentTokens: string
  /** Says, while the node runs, which process it is and where its API listens. */
  run: string
  log: string
  /** Scratch folders of running commands. */
  work: string
}

export function locateHome(given: string | undefined, env: NodeJS.ProcessEnv): Home {
  const path = resolve(given || env.ANP_NODE_HOME || envPaths('anp-node', { suffix: '' }).data)
  return {
    path,
    settings: join(path, 'anp-node.yaml'),
    keys: join(path, 'keys.json'),
    store: join(path, 'store'),
    blobs: join(path, 'blobs'),
    adminToken: join(path, 'admin.token'),
    agentTokens: join(path, 'tokens'),
    run: join(path, 'run.json'),
    log: join(path, 'node.log'),
    work: join(path, 'work'),
  }
}

/** Apart from every home, so that a copy of a home does not carry the means to open its keys. */
export function secretsFolder(): string {
  return join(envPaths('anp-node-secrets', { suffix: '' }).config, 'secrets')
}

/** Writes a file that only its owner can read, whole or not at all, and waits for the disk. */
export function writePrivateFile(path: string, text: string): void {
  const temporary = `${path}.${process.pid}.tmp`
  writeFileSync(temporary, text, { mode: 0o600, flush: true })
  try {
    renameSync(temporary, path)
  } finally {
    rmSync(temporary, { force: true })
  }
  if (process.platform === 'win32') return
  const folder = openSync(dirname(path), 'r')
  try {
    fsyncSync(folder)
  } finally {
    closeSync(folder)
  }
}
