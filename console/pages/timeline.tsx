import type { ComponentChildren as Children, VNode } from 'preact'
import { type AuditEntry, api, type OutputOf, type Task } from '../api.ts'
import { useLoad } from '../live.ts'
import { Problem, sentence } from '../ui/layout.tsx'
import { Badge, priceOf, Time, textOf, Value } from '../ui/values.tsx'
import { RecordsRead } from './audit.tsx'

type Verdict = OutputOf<'tasks.verify'>

interface Step {
  at?: string
  title: string
  detail?: Children
  /** The check of the evidence that covers it, and whose signature that is. */
  signed?: [check: string, by: string]
}

const TOLD: Record<string, string> = {
  'memory.read': 'The worker read shared memory',
  'memory.context': 'The handler was given memory',
  'memory.written': 'The worker wrote to shared memory',
  'artifact.read': 'The worker fetched a shared file',
  'grant.given': 'Memory was lent',
  'grant.received': 'Memory was borrowed',
  'task.answered': 'The question was answered',
  'task.worker_proven': 'The worker proved a credential',
}

function momentsOf({ timeline, attempt }: Task): Step[] {
  let begun = 0
  return timeline.map(({ at, state, message }, index) => {
    const before = timeline[index - 1]?.state
    const isAttempt = state === 'working' && before !== 'working' && before !== 'input_required'
    if (isAttempt) return { at, title: `Attempt ${Math.min(++begun, attempt) || 1} began`, detail: message }
    const usual = state === 'accepted' && begun > 0 ? 'Back in the queue' : sentence(state.replace('_', ' '))
    return { at, title: state === before ? 'Progress' : usual, detail: message }
  })
}

function stepsOf(task: Task, trail: AuditEntry[]): Step[] {
  const { terms, receipt, bridge } = task
  const told = trail
    .filter(({ type }) => type in TOLD)
    .map((entry) => ({
      at: entry.at,
      title: TOLD[entry.type] as string,
      detail: entry.space !== undefined && <RecordsRead entry={entry} />,
    }))
  const whole = (of: object, label: string): VNode => (
    <details>
      <summary>As signed</summary>
      <Value of={of} label={label} />
    </details>
  )
  const steps: Step[] = [...momentsOf(task), ...told].sort(
    (a, b) => Date.parse(a.at ?? '') - Date.parse(b.at ?? ''),
  )
  if (bridge === undefined && (task.state !== 'queued' || terms))
    steps.unshift({ title: 'Request', signed: ['request', 'requester'] })
  if (terms)
    steps.unshift({
      title: `Terms: ${priceOf(textOf(terms.price))}`,
      detail: whole(terms, 'Terms'),
      signed: ['terms', 'worker'],
    })
  if (receipt)
    steps.push({ title: 'Receipt', detail: whole(receipt, 'Receipt'), signed: ['receipt', 'worker'] })
  return steps
}

function Signature({
  signed: [name, by],
  verdict,
}: {
  signed: [string, string]
  verdict: Verdict | undefined
}): VNode {
  const check = verdict?.checks.find((one) => one.name === name)
  if (check === undefined)
    return <Badge is={`${by}'s signature: ${verdict ? 'not checked' : 'checked with the receipt'}`} />
  return (
    <Badge is={`${by}'s signature ${check.ok ? 'verified' : 'failed'}`} tone={check.ok ? 'good' : 'bad'} />
  )
}

export function Timeline({ task }: { task: Task }): VNode {
  const { id, receipt } = task
  const trail = useLoad((signal) => api.tasks.trail({ id }, { signal }), [id], {
    on: /^(task|grant)\./,
    everyMs: receipt ? undefined : 2000,
  })
  const verdict = useLoad(async () => receipt && api.tasks.verify({ id }), [id, !!receipt], { isOnce: true })
  const failed = verdict.value?.checks.find(({ ok }) => !ok)
  return (
    <>
      {failed && <Problem of={{ message: `The evidence does not verify: ${failed.reason}` }} />}
      {[verdict.error, trail.error].map(
        (error) => error && <Problem key={error.message} of={error} tone="warn" />,
      )}
      <ol class="timeline">
        {stepsOf(task, trail.value?.items ?? []).map(({ at, title, detail, signed }, index) => (
          <li key={signed?.[0] ?? index} class={signed && 'signed'}>
            <div class="row">
              <strong>{title}</strong>
              {signed ? <Signature signed={signed} verdict={verdict.value} /> : <Time at={at} isExact />}
            </div>
            {detail && <div class="detail">{detail}</div>}
          </li>
        ))}
      </ol>
      {trail.value?.next && (
        <p class="lead">Later reads and writes are left out here. The audit log has them all.</p>
      )}
    </>
  )
}
