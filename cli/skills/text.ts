import type { OutputOf } from '../../client/calls.ts'
import { advise } from '../advice.ts'
import { columns, fields, printable, spelledOut, table } from '../print.ts'
import { glimpse, indented } from '../record-text.ts'

type Candidate = OutputOf<'candidates.show'>
type Gate = Candidate['changes'][number]['gates'][number]

const STATUS: Record<Gate['status'], string> = {
  passed: 'passed',
  failed: 'FAILED',
  none: 'none set',
  not_run: 'not run',
  void: 'void',
}

const blocks = ({ status }: Gate): boolean => status !== 'passed' && status !== 'none'

function standingText({ isReady, changes }: Candidate): string {
  if (isReady) return 'ready'
  if (changes.some(({ isStale }) => isStale)) return 'stale'
  const blocking = changes.flatMap(({ gates }) => gates.filter(blocks))
  return blocking.map(({ gate, status }) => `${gate} ${STATUS[status]}`).join(', ')
}

function gatesText(gates: Gate[]): string {
  const failures = gates
    .flatMap(({ runs = [] }) => runs.filter(({ passed }) => !passed))
    .map(
      ({ name, why, output }) =>
        printable(`${name}: ${why}`) + (output ? `\n${indented(spelledOut(output))}` : ''),
    )
  return [columns(gates.map(({ gate, status, detail }) => [gate, STATUS[status], detail])), ...failures].join(
    '\n',
  )
}

function nextStep(kind: string, { id, isReady, changes }: Candidate): string {
  if (isReady) return `Approve it with "anp-node ${kind} approve ${id}".`
  if (changes.some(({ isStale }) => isStale))
    return `What it would replace has changed since. Edit it with "anp-node ${kind} edit ${id} SOURCE", or reject it.`
  if (changes.some(({ gates }) => gates.some(({ status }) => status === 'failed')))
    return `It is blocked. Edit it with "anp-node ${kind} edit ${id} SOURCE", or reject it.`
  return `Run its gates with "anp-node ${kind} check ${id}".`
}

export function candidateText(kind: string, candidate: Candidate, withDiffs: boolean): string {
  const { id, space, createdAt, writer, trust, changes, others } = candidate
  const parts = changes.flatMap(({ op, key, digest, diff = '', gates }) => [
    printable(`${op} ${key}${digest === undefined ? '' : `, ${digest}`}`) +
      (withDiffs ? `\n${indented(spelledOut(diff))}` : ''),
    ...(gates.length === 0 ? [] : [`Gates:\n${indented(gatesText(gates))}`]),
  ])
  const head = fields({ candidate: id, space, proposed: createdAt, writer, trust, 'also changes': others })
  return [head, ...parts, advise(nextStep(kind, candidate))].join('\n\n')
}

export function listText(
  kind: string,
  { items, candidates }: OutputOf<'skills.list'> & { candidates?: Candidate[] | undefined },
): string {
  const empty = advise(`No ${kind} is active. Propose one with "anp-node ${kind} propose FILE".`)
  const active = table({ items }, empty, ['NAME', 'REVISION', 'TRUST', 'STATE', 'DESCRIPTION'], (one) => [
    one.name,
    one.revision,
    one.trust,
    one.isActive ? 'active' : 'not approved here',
    glimpse({ body: one.description }),
  ])
  if (!candidates?.length) return active
  const waiting = table({ items: candidates }, '', ['CANDIDATE', 'CHANGE', 'TRUST', 'GATES'], (one) => [
    one.id,
    one.changes.map(({ op, key }) => `${op} ${key}`).join(', '),
    one.trust,
    standingText(one),
  ])
  return items.length === 0 ? waiting : `${active}\n\n${waiting}`
}

export function skillText({
  files,
  description: _description,
  name: _name,
  isActive,
  ...facts
}: OutputOf<'skills.show'>): string {
  const texts = Object.entries(files).map(
    ([path, text]) => `${printable(path)}\n${indented(spelledOut(text.trimEnd()))}`,
  )
  return [fields({ ...facts, state: isActive ? 'active' : 'not approved here' }), ...texts].join('\n\n')
}
