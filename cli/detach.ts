import { spawn } from 'node:child_process'
import { appendFileSync, closeSync, copyFileSync, mkdirSync, openSync, statSync, truncateSync } from 'node:fs'
import type { Home } from '../config/home.ts'
import { CliError, type Problem } from './errors.ts'

export interface Ready {
  did: string
  url: string | null
  apiUrl: string
  handle?: string | undefined
  multiaddrs: string[]
  /** Why it is degraded, if it is. */
  troubles: string[]
  /** Flags of this start that the next will not have, by the settings that would keep them. */
  unsaved?: string[] | undefined
  pid: number
  /** Given when this start made the keys, under a generated secret. */
  secretPath?: string | undefined
}

/** What a detached node tells the command that started it. */
export type Report = { ready: Ready } | { error: Problem }

/** Set for the detached process itself, which is given the same command line. */
export const DETACHED = 'ANP_DETACHED'

/** Starts this command again in the background, and waits until that node is ready or has failed. */
export function startDetached(home: Home): Promise<Ready> {
  let output: number
  try {
    mkdirSync(home.path, { recursive: true, mode: 0o700 })
    output = openSync(home.log, 'a', 0o600)
  } catch (error) {
    throw new CliError(
      'invalid_setting',
      `cannot use the home ${home.path}: ${(error as Error).message}`,
      'Choose another with --home.',
    )
  }
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    detached: true,
    env: { ...process.env, [DETACHED]: '1' },
    stdio: ['ignore', output, output, 'ipc'],
  })
  closeSync(output)
  return new Promise((resolve, reject) => {
    child.once('message', (report: Report) => {
      child.disconnect()
      child.unref()
      if ('ready' in report) resolve(report.ready)
      else reject(new CliError(report.error.code, report.error.message, report.error.hint))
    })
    child.once('error', reject)
    child.once('close', () =>
      reject(new CliError('internal', 'the node ended before it was ready', `See ${home.log}.`)),
    )
  })
}

const MAX_LOG_BYTES = 16 * 2 ** 20

/** Appends to node.log, and keeps one older file. It copies, since the process's own output stays on this one. */
export function rotatingLog({ log }: Home): (line: string) => void {
  let size = statSync(log, { throwIfNoEntry: false })?.size ?? 0
  return (line) => {
    try {
      if (size > MAX_LOG_BYTES) {
        copyFileSync(log, `${log}.1`)
        truncateSync(log)
        size = 0
      }
      appendFileSync(log, line, { mode: 0o600 })
      size += line.length
    } catch {
      // A full disk must not stop the node from finishing what it has.
    }
  }
}
