// The gates of a candidate: running them, and how they stand.
import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import { timestamp } from '../../did/time.ts'
import { findFileFault, readSkill, type Skill } from '../../protocol/skill.ts'
import { isGoverned, readable } from '../../protocol/spaces/record.ts'
import { findSignals } from '../../protocol/spaces/screen/index.ts'
import { readJson } from '../core/store/store.ts'
import { findingsKey, type Getter, type Put, type Review, spaceNamed, stepsOf } from '../spaces/index.ts'
import { shorten } from '../tasks/index.ts'
import { type Ran, runListed } from './command.ts'
import { type Gates, gatesFor } from './gates.ts'
import { unmet } from './replay.ts'
import type { Skills } from './skills.ts'

const MAX_OUTPUT_KEPT = 1000

const Run = z.object({
  name: z.string().describe('The command, or the case'),
  passed: z.boolean(),
  why: z.string().optional(),
  output: z.string().optional().describe('The end of what a failed one printed'),
})
type Run = z.output<typeof Run>

export const Gate = z.object({
  gate: z.enum(['format', 'validation', 'replay', 'signals']),
  status: z
    .enum(['passed', 'failed', 'none', 'not_run', 'void'])
    .describe(
      '`none` where the operator has set none, and `void` where it ran on another content or under other gates',
    ),
  detail: z.string().optional(),
  at: z.string().optional(),
  runs: z.array(Run).optional(),
})
export type Gate = z.output<typeof Gate>

type Result = Pick<Gate, 'status' | 'detail' | 'runs'>

/** What a check found. It counts only for the content and the gates that it names. */
export interface Findings {
  digest: string
  gates: string
  at: number
  validation?: Result
  replay?: Result
}

export const blocks = ({ status }: Gate): boolean => status !== 'passed' && status !== 'none'

export const digestOfPut = ({ key, content }: Pick<Put, 'key' | 'content'>): string =>
  digestOf({ key, content })

/** The roles and skills that a review would write, as it would write them. */
export async function governedIn({ spaces }: Skills, from: Getter, review: Review): Promise<Put[]> {
  const steps = await stepsOf(spaces, from, review)
  return steps.filter((step): step is Put => step.op === 'put' && isGoverned(step.key))
}

export async function standingOf(skills: Skills, from: Getter, review: Review, put: Put): Promise<Gate[]> {
  const gates = gatesFor(skills, review.space, put.key)
  const found = await readJson<Findings>(from, findingsKey(spaceNamed(review.space), put.key, review.id))
  const ran = (gate: 'validation' | 'replay', isSet: boolean): Gate => {
    if (!isSet) return { gate, status: 'none' }
    if (found === undefined) return { gate, status: 'not_run' }
    if (found.digest !== digestOfPut(put))
      return { gate, status: 'void', detail: 'the candidate has been edited since' }
    if (found.gates !== digestOf(gates))
      return { gate, status: 'void', detail: 'the gates have been changed since' }
    return { gate, status: 'not_run', at: timestamp(found.at), ...found[gate] }
  }
  const fault = findFileFault(readSkill(put.key, put.content))
  const signals = findSignals(readable(put.content)).map(({ reason }) => reason)
  return [
    { gate: 'format', status: fault === undefined ? 'passed' : 'failed', detail: fault },
    ran(
      'validation',
      gates.some(({ validate }) => validate.length > 0),
    ),
    ran(
      'replay',
      gates.some(({ replay }) => replay !== undefined),
    ),
    {
      gate: 'signals',
      status: signals.length === 0 ? 'passed' : 'failed',
      detail: signals.join('; ') || undefined,
    },
  ]
}

function runOf(name: string, faults: string[], { stdout, stderr }: Ran): Run {
  if (faults.length === 0) return { name, passed: true }
  const output = `${stdout}${stderr}`.trim().slice(-MAX_OUTPUT_KEPT).toWellFormed()
  return {
    name,
    passed: false,
    why: shorten(faults.join('; '), MAX_OUTPUT_KEPT),
    output: output || undefined,
  }
}

async function validate(skills: Skills, all: Gates[], skill: Skill, signal: AbortSignal): Promise<Result> {
  const runs: Run[] = []
  for (const gates of all) {
    for (const argv of gates.validate) {
      const ran = await runListed(skills, { argv, gates, skill, signal })
      runs.push(runOf(shorten(argv.join(' '), 200), ran.fault === undefined ? [] : [ran.fault], ran))
    }
  }
  return { status: runs.every(({ passed }) => passed) ? 'passed' : 'failed', runs }
}

async function replay(skills: Skills, all: Gates[], skill: Skill, signal: AbortSignal): Promise<Result> {
  const result = { status: 'passed' as Gate['status'], runs: [] as Run[] }
  const details: string[] = []
  for (const gates of all) {
    if (gates.replay === undefined) continue
    const { command: argv, cases, threshold } = gates.replay
    let passed = 0
    for (const one of cases) {
      signal.throwIfAborted()
      const input = typeof one.input === 'string' ? one.input : JSON.stringify(one.input)
      const ran = await runListed(skills, { argv, gates, skill, input, signal })
      const faults =
        ran.fault === undefined ? unmet(one, ran.stdout).map((text) => `the output ${text}`) : [ran.fault]
      result.runs.push(runOf(one.name, faults, ran))
      if (faults.length === 0) passed++
    }
    if (passed / cases.length < threshold) result.status = 'failed'
    details.push(
      `${passed} of ${cases.length} cases passed, and ${Number((threshold * 100).toFixed(2))}% must`,
    )
  }
  return { ...result, detail: details.join('; ') }
}

/** In order: what fails one gate is not given to the next. */
export async function examine(
  skills: Skills,
  review: Review,
  put: Put,
  signal: AbortSignal,
): Promise<Findings> {
  const gates = gatesFor(skills, review.space, put.key)
  const skill = readSkill(put.key, put.content)
  const findings: Findings = { digest: digestOfPut(put), gates: digestOf(gates), at: skills.core.clock.now() }
  if (findFileFault(skill) === undefined) findings.validation = await validate(skills, gates, skill, signal)
  if (findings.validation?.status === 'passed') findings.replay = await replay(skills, gates, skill, signal)
  signal.throwIfAborted()
  return findings
}
