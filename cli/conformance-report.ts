// A conformance report as text, JUnit XML and HTML. Its details quote the peer, so all of it is escaped.
import type { OutputOf } from '../client/calls.ts'
import { escaped, printable } from './print.ts'

type Report = OutputOf<'conformance.run'>
type Result = Report['results'][number]

const WORDS = { passed: 'passed', failed: 'FAILED', not_offered: 'not offered' }

const summaryOf = ({ passed, failed, notOffered }: Report): string =>
  `${passed} passed, ${failed} failed, ${notOffered} not offered`
const countOf = (results: Result[], wanted: Result['status']): number =>
  results.filter(({ status }) => status === wanted).length

function byProfile({ results }: Report): [string, Result[]][] {
  const profiles = new Set(results.map(({ profile }) => profile))
  return [...profiles].map((name) => [name, results.filter(({ profile }) => profile === name)])
}

export function toText(report: Report): string {
  const width = Math.max(...report.results.map(({ id }) => id.length))
  const blocks = byProfile(report).map(([, results]) =>
    results.flatMap(({ id, status, title, clause, detail }, at) => {
      const line = `${WORDS[status].padEnd(11)}  ${id.padEnd(width)}  ${title} [${clause}]`
      // One missing thing is the reason for a whole run of checks.
      const isNew = detail !== undefined && (status === 'failed' || detail !== results[at - 1]?.detail)
      return isNew ? [line, `${' '.repeat(13)}${printable(detail)}`] : [line]
    }),
  )
  return [...blocks.map((lines) => lines.join('\n')), `${printable(report.peer)}: ${summaryOf(report)}`].join(
    '\n\n',
  )
}

export function toJunit(report: Report): string {
  const counts = (results: Result[]): string =>
    `tests="${results.length}" failures="${countOf(results, 'failed')}" skipped="${countOf(results, 'not_offered')}"`
  const testcase = ({ id, profile, title, clause, status, detail = '' }: Result): string => {
    const inside =
      status === 'passed'
        ? ''
        : `<${status === 'failed' ? 'failure' : 'skipped'} message="${escaped(detail)}"/>`
    return `    <testcase classname="${profile}" name="${escaped(`${id}: ${title} [${clause}]`)}">${inside}</testcase>`
  }
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="${escaped(report.peer)}" ${counts(report.results)}>`,
    ...byProfile(report).flatMap(([name, results]) => [
      `  <testsuite name="${name}" timestamp="${report.at.slice(0, 19)}" ${counts(results)}>`,
      ...results.map(testcase),
      '  </testsuite>',
    ]),
    '</testsuites>\n',
  ].join('\n')
}

const STYLE = `
:root { color-scheme: light dark; --passed: #116329; --failed: #b3121f; --quiet: #59636e; --line: #d1d9e0 }
@media (prefers-color-scheme: dark) { :root { --passed: #56d364; --failed: #ff8f88; --quiet: #a5aeb8; --line: #3d444d } }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .3rem }
table { border-collapse: collapse; width: 100%; table-layout: fixed } th:first-child { width: 6.5rem } th:last-child { width: 28% }
th, td { text-align: left; vertical-align: top; padding: .4rem .6rem .4rem 0; border-bottom: 1px solid var(--line) }
th, small, .not_offered { color: var(--quiet); font-weight: 400 } th, small { font-size: .85rem } small { display: block }
.passed { color: var(--passed) } .failed { color: var(--failed); font-weight: 600 }
`

/** One file that loads nothing and runs nothing. */
export function toHtml(report: Report): string {
  const row = ({ id, status, title, clause, detail }: Result): string =>
    `<tr><td class="${status}">${WORDS[status].toLowerCase()}</td><td>${escaped(title)}` +
    `${detail === undefined ? '' : `<small${status === 'failed' ? ' class="failed"' : ''}>${escaped(detail)}</small>`}</td>` +
    `<td><code>${id}</code><small>${escaped(clause)}</small></td></tr>`
  const sections = byProfile(report).map(
    ([name, results]) =>
      `<h2>${name}</h2>\n<table>\n<tr><th>Result</th><th>What must hold</th><th>Check and clause</th></tr>\n${results.map(row).join('\n')}\n</table>`,
  )
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Conformance of ${escaped(report.peer)}</title>
<style>${STYLE}</style>
<main>
<h1>Conformance of ${escaped(report.peer)}</h1>
<p><small>${escaped([report.did, report.at].filter(Boolean).join(', '))}</small></p>
<p class="${report.ok ? 'passed' : 'failed'}">${summaryOf(report)}</p>
${sections.join('\n')}
</main>
</html>
`
}
