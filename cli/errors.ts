import { advise } from './advice.ts'
import { printable, printJson } from './print.ts'

export class CliError extends Error {
  override name = 'CliError'
  readonly code: string
  readonly hint: string | undefined

  constructor(code: string, message: string, hint?: string) {
    super(message)
    this.code = code
    this.hint = hint
  }
}

/** The command line itself is wrong, so nothing was tried. */
export class UsageError extends CliError {
  constructor(message: string, hint?: string) {
    super('usage', message, hint)
  }
}

export interface Problem {
  code: string
  message: string
  hint?: string | undefined
}

/** Every layer's errors carry a code in lower case. Anything else is a fault of ours. */
export function toProblem(error: unknown): Problem {
  const { code, message, hint, stack } = error as Partial<Problem> & { stack?: string }
  if (typeof code === 'string' && /^[a-z_]+$/.test(code)) return { code, message: String(message), hint }
  if (typeof code === 'string') return { code: 'system', message: String(message) }
  return {
    code: 'internal',
    message: stack ?? String(error),
    hint: 'This is a bug in anp-node. Please report it.',
  }
}

export function printProblem({ code, message, hint }: Problem): void {
  process.stderr.write(`error: ${printable(message)}${code === 'usage' ? '' : ` (${printable(code)})`}\n`)
  if (hint !== undefined) process.stderr.write(`${printable(advise(hint))}\n`)
}

export function reportError(error: unknown, json: boolean): void {
  const problem = toProblem(error)
  if (json) printJson({ error: { ...problem, hint: problem.hint && advise(problem.hint) } })
  else printProblem(problem)
  process.exitCode = error instanceof UsageError ? 2 : 1
}

export const wasCutOff = (error: unknown): boolean =>
  (error as { cause?: { code?: string } }).cause?.code === 'ECONNRESET'
