import { Counter, Gauge, type Metric, Registry } from 'prom-client'
import { Histogram } from './histogram.ts'

export type Reading = [value: number, ...labels: string[]]

const PREFIX = 'anp_node_'
const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30]

/** The node's metrics. Labels come from fixed sets or from the operator, never from a peer. */
export class Meters {
  readonly #registry = new Registry()
  readonly contentType: string = this.#registry.contentType
  readonly refusals: Counter = this.counter('refusals_total', 'Requests that were refused', [
    'listener',
    'code',
  ])
  readonly requests: Histogram = this.histogram(
    'request_seconds',
    'Time to answer, with any wait that was asked for',
    ['listener', 'method'],
  )
  readonly commits: Histogram = this.histogram('commit_seconds', 'Time from a commit to its sync', [])
  readonly lookUps: Counter = this.counter('document_lookups_total', 'DID documents that were fetched', [
    'outcome',
  ])

  counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.#registry] })
  }

  histogram(
    name: string,
    help: string,
    labelNames: [] | [string, string],
    bounds: number[] = SECONDS,
  ): Histogram {
    const histogram = new Histogram(PREFIX + name, help, labelNames, bounds)
    this.#registry.registerMetric(histogram as unknown as Metric)
    return histogram
  }

  /** A value that is read at each scrape. Readings with the same labels are added up. */
  gauge(name: string, help: string, labelNames: string[], read: () => number | Reading[]): void {
    const gauge = new Gauge({
      name: PREFIX + name,
      help,
      labelNames,
      registers: [this.#registry],
      collect() {
        const found = read()
        gauge.reset()
        if (typeof found === 'number') gauge.set(found)
        else for (const [value, ...labels] of found) gauge.labels(...labels).inc(value)
      },
    })
  }

  text(): Promise<string> {
    return this.#registry.metrics()
  }
}
