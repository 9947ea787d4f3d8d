import type { VNode } from 'preact'
import type { OutputOf } from '../api.ts'
import { Who } from './values.tsx'

type Activity = OutputOf<'node.activity'>
type Sample = Activity['samples'][number]
export type Series = (sample: Sample, at: number, all: Sample[]) => number

const LEAST_SPAN_MS = 5 * 60_000
const MAX_PEERS = 8

function roundUp(most: number): number {
  const step = 10 ** Math.floor(Math.log10(Math.max(1, most)))
  return ([1, 2, 4, 6, 8, 10].find((times) => times * step >= most) as number) * step
}

interface ChartProps {
  title: string
  samples: Sample[]
  /** One or two. */
  series: Record<string, Series>
  /** Without it, the scale fits the values. */
  top?: number
}

export function Chart({ title, samples, series, top }: ChartProps): VNode {
  const times = samples.map(({ at }) => Date.parse(at))
  const [firstMs = 0, lastMs = 0] = [times[0], times.at(-1)]
  const spanMs = Math.max(LEAST_SPAN_MS, lastMs - firstMs)
  const lines = Object.entries(series).map(([name, read]) => ({ name, values: samples.map(read) }))
  const most = Math.max(0, ...lines.flatMap(({ values }) => values))
  const scale = top ?? roundUp(most)
  const xs = times.map((ms) => 100 - (100 * (lastMs - ms)) / spanMs)
  return (
    <figure class="chart">
      <figcaption>
        <strong>{title}</strong>
        {lines.map(({ name, values }, at) => (
          <span
            key={name}
            class={`key line${at}`}
          >{`${values.map(Math.round).at(-1)?.toLocaleString('en') ?? '–'} ${name}`}</span>
        ))}
      </figcaption>
      <span class="scale">{scale.toLocaleString('en')}</span>
      <svg
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}: at most ${Math.round(most)} lately`}
      >
        {lines
          .map(({ name, values }, at) => {
            const points = values
              .map((value, index) => `${xs[index]},${100 - (100 * value) / scale}`)
              .join(' ')
            return (
              <g key={name} class={`line${at}`}>
                {points && <polygon points={`${xs[0]},100 ${points} 100,100`} />}
                <polyline points={points} />
                {points && <path d={`M${points.split(' ').at(-1)} h0`} />}
              </g>
            )
          })
          .reverse()}
      </svg>
      <div class="axis">
        <span>{`${Math.round(spanMs / 60_000)} min ago`}</span>
        <span>now</span>
      </div>
    </figure>
  )
}

/** This node, and a line each way to its busiest peers. A line's width grows with the root of its traffic. */
export function PeerMap({ traffic }: Pick<Activity, 'traffic'>): VNode {
  const shown = traffic.slice(0, MAX_PEERS)
  const most = Math.max(1, ...shown.flatMap(({ sent, received }) => [sent, received]))
  const [height, middle] = [100 * shown.length, 50 * shown.length]
  const line = (at: number, shift: number, count: number, kind: string): VNode => {
    const [from, to] = [middle + shift, 100 * at + 50 + shift]
    return (
      <path
        class={kind}
        d={`M0 ${from} C50 ${from} 50 ${to} 100 ${to}`}
        stroke-width={1 + 6 * Math.sqrt(count / most)}
      />
    )
  }
  return (
    <>
      <div class="map">
        <strong class="self">This node</strong>
        <div class="lines">
          <svg viewBox={`0 0 100 ${height}`} preserveAspectRatio="none" aria-hidden="true">
            {shown.map(({ peer, sent, received }, at) => (
              <g key={peer}>
                {sent > 0 && line(at, -8, sent, 'line0')}
                {received > 0 && line(at, 8, received, 'line1')}
                {sent + received === 0 && line(at, 0, 0, 'idle')}
              </g>
            ))}
          </svg>
        </div>
        <ul>
          {shown.map(({ peer, sent, received, refused }) => (
            <li key={peer}>
              <Who is={peer} />
              <small>
                <span class="key line0">{`${sent} sent`}</span>
                <span class="key line1">{`${received} received`}</span>
                {refused > 0 && <span>{`${refused} refused`}</span>}
              </small>
            </li>
          ))}
        </ul>
      </div>
      {traffic.length > MAX_PEERS && <p class="lead">{`And ${traffic.length - MAX_PEERS} quieter ones.`}</p>}
    </>
  )
}
