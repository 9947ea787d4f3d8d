import { ApiError } from './api-error.ts'
import { type OperationName, ROUTES } from './calls.ts'

/** A call as HTTP. The console sends these too, so nothing here may need Node. */
export function toRequest(
  name: OperationName,
  input: Record<string, unknown>,
): { method: string; path: string; body: string | undefined } {
  const [method = '', template = ''] = ROUTES[name].split(' ')
  const rest = { ...input }
  const path = template.replace(/\{(\w+)\}/g, (_match, member: string) => {
    const value = rest[member]
    delete rest[member]
    if (Number.isSafeInteger(value)) return String(value)
    // A server would read these as steps in the path, and answer for another route.
    if (typeof value === 'string' && !/^\.{0,2}$/.test(value)) return encodeURIComponent(value)
    throw new ApiError('invalid_input', `${JSON.stringify(value)} is not a valid ${member}`)
  })
  const hasBody = method === 'POST'
  const query = new URLSearchParams()
  for (const [member, value] of Object.entries(rest)) {
    if (value === undefined || (hasBody && member !== 'wait')) continue
    query.set(member, typeof value === 'string' ? value : JSON.stringify(value))
    delete rest[member]
  }
  return {
    method,
    path: query.size === 0 ? path : `${path}?${query.toString()}`,
    body: hasBody ? JSON.stringify(rest, exactly) : undefined,
  }
}

/** JSON.stringify would write NaN and Infinity as null without a word. */
function exactly(_key: string, value: unknown): unknown {
  if (typeof value !== 'bigint' && (typeof value !== 'number' || Number.isFinite(value))) return value
  throw new ApiError('inexact_number', `JSON cannot carry the number ${value}; send it as a string`)
}
