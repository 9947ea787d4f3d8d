/** W3C Trace Context. */
export interface Trace {
  traceparent: string
  tracestate?: string | undefined
}

const PARENT = /^(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?$/
// Of the length that the standard has everyone pass on, and nothing that a header or a variable could not hold.
const STATE = /^[\x20-\x7e]{1,512}$/

/** As the standard asks, a context that cannot be read is dropped, and is no reason to refuse. */
export function readTrace({
  traceparent,
  tracestate,
}: {
  traceparent?: unknown
  tracestate?: unknown
}): Trace | undefined {
  const [, version, trace, parent, flags = '', more] =
    PARENT.exec(typeof traceparent === 'string' ? traceparent : '') ?? []
  if (version === undefined || (version === '00' && more !== undefined)) return undefined
  const known = { traceparent: `00-${trace}-${parent}-0${Number.parseInt(flags, 16) & 3}` }
  return typeof tracestate === 'string' && STATE.test(tracestate) ? { ...known, tracestate } : known
}

export function partsOf({ traceparent }: Trace): { traceId: string; spanId: string; flags: string } {
  const [, traceId = '', spanId = '', flags = ''] = traceparent.split('-')
  return { traceId, spanId, flags }
}
