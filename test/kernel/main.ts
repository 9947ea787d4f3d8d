// npm run check:kernel [-- DEPTH]
import { CHECKS } from '../../protocol/spaces/checks.ts'
import { search } from './search.ts'

const PAPER_STATES = 2_808_230
const FULL_DEPTH = 8

const maxDepth = Number(process.argv[2] ?? FULL_DEPTH)
const figure = (count: number): string => count.toLocaleString('en-US')
const row = (cells: string[]): void => console.log(cells.map((cell) => cell.padStart(13)).join(''))

row(['depth', 'states', 'attempts', 'transitions', 'commits'])
const { states, violation } = search(maxDepth, CHECKS, ({ depth, states, attempts, transitions, commits }) =>
  row([depth, states, attempts, transitions, commits].map(figure)),
)
const { maxRSS, userCPUTime } = process.resourceUsage()
console.log(
  `${Math.round(process.uptime())} s (${Math.round(userCPUTime / 1e6)} s of processor), ${Math.round(maxRSS / 1024)} MB`,
)

if (violation !== undefined) {
  console.error(`${violation.invariant} is violated: ${violation.what}\n  ${violation.trace.join('\n  ')}`)
  process.exitCode = 1
} else if (maxDepth >= FULL_DEPTH && states <= PAPER_STATES) {
  console.error(`the search no longer passes the paper's ${figure(PAPER_STATES)} states; add moves or depth`)
  process.exitCode = 1
} else console.log('no invariant is violated')
