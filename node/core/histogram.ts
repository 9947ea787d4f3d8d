interface Series {
  labels: Record<string, string>
  /** For each bound, and then for infinity, how many values lay between it and the one before. */
  counts: number[]
  sum: number
}

interface Sample {
  metricName: string
  labels: Record<string, string | number>
  value: number
}

/**
 * A metric for prom-client's registry. The library's own histogram validates, sorts and joins the labels of every
 * value, which was a twentieth of what the gate adds to a signature.
 */
export class Histogram {
  readonly type = 'histogram'
  readonly name: string
  readonly help: string
  readonly #labelNames: string[]
  readonly #bounds: number[]
  readonly #series = new Map<string, Map<string, Series>>()

  constructor(name: string, help: string, labelNames: [] | [string, string], bounds: number[]) {
    this.name = name
    this.help = help
    this.#labelNames = labelNames
    this.#bounds = bounds
    if (labelNames.length === 0) this.#seriesOf('', '')
  }

  observe(value: number, firstLabel = '', secondLabel = ''): void {
    const series = this.#seriesOf(firstLabel, secondLabel)
    let at = 0
    while (at < this.#bounds.length && value > (this.#bounds[at] as number)) at++
    series.counts[at] = (series.counts[at] as number) + 1
    series.sum += value
  }

  /** Called by the registry at each scrape. */
  get(): { name: string; help: string; type: string; values: Sample[] } {
    const { name, help, type } = this
    const values: Sample[] = []
    for (const { labels, counts, sum } of [...this.#series.values()].flatMap((some) => [...some.values()])) {
      let total = 0
      counts.forEach((count, at) => {
        const le = this.#bounds[at] ?? '+Inf'
        values.push({ metricName: `${name}_bucket`, labels: { le, ...labels }, value: (total += count) })
      })
      values.push(
        { metricName: `${name}_sum`, labels, value: sum },
        { metricName: `${name}_count`, labels, value: total },
      )
    }
    return { name, help, type, values }
  }

  #seriesOf(first: string, second: string): Series {
    const known = this.#series.get(first)?.get(second)
    if (known !== undefined) return known
    const series: Series = {
      labels: Object.fromEntries(this.#labelNames.map((name, at) => [name, at === 0 ? first : second])),
      counts: [...this.#bounds, 0].fill(0),
      sum: 0,
    }
    this.#series.set(first, (this.#series.get(first) ?? new Map<string, Series>()).set(second, series))
    return series
  }
}
