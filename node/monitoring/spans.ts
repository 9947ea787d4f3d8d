import { unescape as decode } from 'node:querystring'
import { messageOf } from '../../did/refusal.ts'
import { partsOf } from '../../protocol/trace.ts'
import type { Core } from '../core/core.ts'
import type { TaskRecord } from '../tasks/index.ts'

const SEND_PAUSE_MS = 1000
const BATCH = 512
// Spans are no part of what the node promises, so a collector that is down costs them, and nothing else.
const MAX_HELD = 4096
const TIMEOUT_MS = 5000
const KINDS = { worker: 2, requester: 3 }
const ERROR = 2

const nanos = (ms: number): string => `${Math.round(ms)}000000`

function attributes(all: Record<string, string | number | undefined>): object[] {
  return Object.entries(all).flatMap(([key, value]) =>
    value === undefined
      ? []
      : [{ key, value: typeof value === 'number' ? { intValue: String(value) } : { stringValue: value } }],
  )
}

/** Sends one span for each finished task, as OTLP in JSON over HTTP. The operator chose the URL, so the egress guard has no say. */
export class Spans {
  trouble: string | undefined
  readonly #core: Core
  readonly #url: string
  readonly #version: string
  readonly #held: object[] = []

  constructor(core: Core, url: string, version: string) {
    this.#core = core
    this.#url = url.endsWith('/v1/traces') ? url : `${url.replace(/\/$/, '')}/v1/traces`
    this.#version = version
    core.jobs.every('spans', SEND_PAUSE_MS, () => this.flush())
  }

  /** It tells of the task and its states, and of nothing that the task held. */
  add(
    { id, role, peer, capability, state, attempt, error, trace, createdAt, timeline }: TaskRecord,
    endMs: number,
  ): void {
    if (trace?.span === undefined || this.#held.length >= MAX_HELD) return
    const { traceId, spanId, flags } = partsOf(trace)
    if ((Number.parseInt(flags, 16) & 1) === 0) return
    const facts = {
      'anp.task.id': id,
      'anp.peer': peer,
      'anp.capability': capability,
      'anp.task.state': state,
    }
    this.#held.push({
      traceId,
      spanId,
      parentSpanId: trace.span.parent,
      traceState: trace.tracestate,
      name: `${role === 'worker' ? 'run' : 'delegate'} ${capability}`,
      kind: KINDS[role],
      startTimeUnixNano: nanos(createdAt),
      endTimeUnixNano: nanos(Math.max(createdAt, endMs)),
      attributes: attributes({ ...facts, 'anp.task.attempt': attempt, 'error.type': error?.code }),
      events: timeline.map((moment) => ({ name: moment.state, timeUnixNano: nanos(moment.at) })),
      status: state === 'completed' ? {} : { code: ERROR, message: error?.code ?? state },
    })
  }

  async flush(): Promise<void> {
    const { settings, self, replicas } = this.#core
    const given = settings.otlp.headers.map(
      (one) => one.split(/=(.*)/, 2).map((part) => decode(part)) as [string, string],
    )
    const service = {
      'service.name': settings.name,
      'service.version': this.#version,
      'service.instance.id': replicas.id,
    }
    const resource = { attributes: attributes({ ...service, 'anp.did': self.did }) }
    while (this.#held.length > 0) {
      const spans = this.#held.slice(0, BATCH)
      const scopeSpans = [{ scope: { name: 'anp-node', version: this.#version }, spans }]
      try {
        const answer = await fetch(this.#url, {
          method: 'POST',
          headers: [['content-type', 'application/json'], ...given],
          body: JSON.stringify({ resourceSpans: [{ resource, scopeSpans }] }),
          redirect: 'error',
          signal: AbortSignal.timeout(TIMEOUT_MS),
        })
        await answer.body?.cancel()
        this.trouble = answer.ok ? undefined : `the collector at otlp.url answers HTTP ${answer.status}`
        if ([429, 502, 503, 504].includes(answer.status)) return
        this.#held.splice(0, spans.length)
      } catch (error) {
        this.trouble = `the collector at otlp.url cannot be reached: ${messageOf((error as Error).cause ?? error)}`
        return
      }
    }
  }
}
