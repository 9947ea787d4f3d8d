/** A refusal by the node, or a failure to reach it, which has the code `node_unreachable`. */
export class ApiError extends Error {
  override name = 'ApiError'
  readonly code: string
  readonly hint: string | undefined

  constructor(code: string, message: string, hint?: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause })
    this.code = code
    this.hint = hint
  }
}
