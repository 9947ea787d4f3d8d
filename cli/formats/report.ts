// The loss manifest as a short summary, and as one HTML page. Its paths are the source's, so all of it is escaped.
import { type LossItem, STATUSES } from '../../protocol/formats/loss.ts'
import { advise } from '../advice.ts'
import { escaped, printable } from '../print.ts'

export interface Report {
  format: string
  dryRun: boolean
  counts: Record<string, number>
  loss: LossItem[]
}

const MAX_LINES = 12
const MAX_NAMED = 4

const totalsOf = (loss: LossItem[]): string =>
  STATUSES.map(
    (status) =>
      `${loss.reduce((sum, item) => sum + (item.status === status ? item.count : 0), 0)} ${status.replace('_', 's ')}`,
  ).join(', ')

const countsOf = ({ counts }: Report): string =>
  Object.entries(counts)
    .flatMap(([name, count]) => (count === 0 ? [] : `${name} ${count}`))
    .join(', ')

export function toSummary(headline: string, report: Report): string {
  const byReason = new Map<string, LossItem[]>()
  for (const item of report.loss) {
    if (item.status !== 'mapped' && item.status !== 'opaque')
      byReason.set(item.status + item.reason, [...(byReason.get(item.status + item.reason) ?? []), item])
  }
  const lines = [...byReason.values()].map((items) => {
    const { status, reason, action } = items[0] as LossItem
    const path = items
      .slice(0, MAX_NAMED)
      .map((item) => item.path)
      .join(', ')
    const more = items.slice(MAX_NAMED).reduce((sum, item) => sum + (item.path === '*' ? item.count : 1), 0)
    const advice = action === 'Nothing.' ? '' : ` ${advise(action)}`
    return printable(
      `  ${status.replace('_', ' ')}: ${path}${more > 0 ? ` and ${more} more` : ''}: ${reason}.${advice}`,
    )
  })
  return [
    printable(headline),
    ...(countsOf(report) === '' ? [] : [`The source holds: ${countsOf(report)}`]),
    `Parts: ${totalsOf(report.loss)}`,
    ...lines.slice(0, MAX_LINES),
    ...(lines.length > MAX_LINES
      ? [`  and ${lines.length - MAX_LINES} more kinds. --json or --html FILE lists everything.`]
      : []),
    ...(report.dryRun ? ['This was a dry run: nothing was written.'] : []),
  ].join('\n')
}

export function toHtml(headline: string, report: Report): string {
  const rows = report.loss.map(
    ({ status, path, count, reason, action }) =>
      `<tr><th class="${status}">${status.replace('_', ' ')}<td><code>${escaped(path)}</code><td>${count}<td>${escaped(reason)}<td>${escaped(action)}`,
  )
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Loss manifest</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { margin: 2rem auto; max-width: 72rem; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { border-top: 1px solid #8884; padding: .4rem .6rem; text-align: left; vertical-align: top }
code { overflow-wrap: anywhere }
.refused, .secret_omitted { color: light-dark(#b3261e, #f2b8b5) }
.degraded { color: light-dark(#8a5a00, #f5c96b) }
</style>
<h1>Loss manifest</h1>
<p>${escaped(headline)}${report.dryRun ? ' (a dry run)' : ''}
<p>${escaped(countsOf(report))}
<p>${totalsOf(report.loss)}
<table>
<tr><th>Status<th>Path<th>Count<th>Reason<th>What to do
${rows.join('\n')}
</table>
`
}
