/** A setting, flag or file that cannot be used. */
export class ConfigError extends Error {
  override name = 'ConfigError'
  readonly code: string
  readonly hint: string | undefined

  constructor(code: string, message: string, hint?: string) {
    super(message)
    this.code = code
    this.hint = hint
  }
}
