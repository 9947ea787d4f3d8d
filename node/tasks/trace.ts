import { partsOf, readTrace, type Trace } from '../../protocol/trace.ts'
import type { Core } from '../core/core.ts'
import { randomHex } from '../core/world.ts'

/** What a task passes on, and where this node's own span lies, if it exports one. */
export interface TaskTrace extends Trace {
  span?: { parent?: string | undefined } | undefined
}

/** A node that exports no spans passes the context on as it came, or the trace would have a hole. */
export function traceOf(
  { settings, random }: Core,
  given: Parameters<typeof readTrace>[0],
): TaskTrace | undefined {
  const trace = readTrace(given)
  if (settings.otlp.url === undefined) return trace
  const { traceId = randomHex(random, 16), spanId: parent, flags = '01' } = trace ? partsOf(trace) : {}
  return { ...trace, traceparent: `00-${traceId}-${randomHex(random, 8)}-${flags}`, span: { parent } }
}

export function onward(trace: TaskTrace | undefined): Partial<Trace> {
  const { span: _span, ...context } = trace ?? {}
  return context
}
