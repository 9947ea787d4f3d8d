import type { Settings } from '../../config/settings.ts'
import { timestamp } from '../../did/time.ts'
import type { Clock } from './world.ts'

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const

/** Flat values only, so that no input, output or key can ride along inside an object. */
export type LogFields = Record<string, string | number | boolean | undefined>

export type Log = Record<'debug' | 'info' | 'warn' | 'error', (event: string, fields?: LogFields) => void>

// JSON escapes the C0 controls only, and a log is often read in a terminal.
const UNPRINTABLE = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g

/** One JSON object a line. The level is read at each, since a reload may change it. */
export function createLog(settings: Settings['log'], clock: Clock, write: (line: string) => void): Log {
  const at = (level: keyof Log): Log['info'] => {
    return (event, fields) => {
      if (LEVELS.indexOf(level) < LEVELS.indexOf(settings.level)) return
      const line = JSON.stringify({ time: timestamp(clock.now()), level, event, ...fields })
      write(
        `${line.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`)}\n`,
      )
    }
  }
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
}
