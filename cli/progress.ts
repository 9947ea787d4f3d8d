// How far a transfer is, in the one form that every command uses.
import { note, printable } from './print.ts'

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
const ERASE_LAST_LINE = '\u001b[1A\u001b[2K'

export function sizeText(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1)
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${UNITS[power]}`
}

export function progressText(
  verb: 'sending' | 'receiving',
  { bytes, size }: { bytes: number; size: number },
): string {
  return `${verb}: ${sizeText(bytes)} of ${sizeText(size)} (${size === 0 ? 0 : Math.floor((100 * bytes) / size)}%)`
}

const written = (): number => process.stderr.bytesWritten + process.stdout.bytesWritten

/** Says each change on standard error. On a terminal it takes the place of its last line, if nothing has come since. */
export class Progress {
  #line: string | undefined
  #trouble: string | undefined
  #writtenThen: number | undefined

  /** Gives whether the line was new. What holds the transfer up gets a line of its own, which stays. */
  show(line: string | undefined, trouble?: { message: string }): boolean {
    if (trouble !== undefined && trouble.message !== this.#trouble)
      note(`waiting: ${trouble.message}; the node keeps trying`)
    this.#trouble = trouble?.message
    if (line === undefined || line === this.#line) return false
    this.#line = line
    const { stderr, env } = process
    const canRewrite = stderr.isTTY && env.TERM !== 'dumb'
    const text = printable(line)
    stderr.write(`${canRewrite && written() === this.#writtenThen ? ERASE_LAST_LINE : ''}${text}\n`)
    // A line that wraps is more than one to erase.
    this.#writtenThen = canRewrite && text.length < (stderr.columns || 80) ? written() : undefined
    return true
  }
}
