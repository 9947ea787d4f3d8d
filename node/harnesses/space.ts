import { unescape } from 'node:querystring'
import { readShape } from '../../protocol/shape.ts'
import { SpaceName } from '../../protocol/spaces/name.ts'
import type { ForeignRequest } from '../core/api/foreign.ts'
import { DEFAULT_SPACE } from '../spaces/index.ts'

/** These protocols know no spaces. Unless a request names one, it is the default, or else the first that its token has. */
export function spaceOf({ principal, headers, url }: ForeignRequest): string {
  const header = headers.get('x-anp-space')
  const named = url.searchParams.get('space') ?? (header === null ? undefined : unescape(header))
  if (named !== undefined) return readShape(SpaceName, named, 'the space')
  const own = principal.scope === 'agent' ? (principal.spaces ?? []) : []
  return own.includes(DEFAULT_SPACE)
    ? DEFAULT_SPACE
    : (own.find((name) => !name.includes('*')) ?? DEFAULT_SPACE)
}
