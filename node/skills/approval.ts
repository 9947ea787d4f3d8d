import { Refusal } from '../../did/refusal.ts'
import { kindOf } from '../../protocol/spaces/record.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Review, Turn } from '../spaces/index.ts'
import { blocks, type Gate, governedIn, standingOf } from './findings.ts'
import type { Skills } from './skills.ts'

const WORDS: Partial<Record<Gate['status'], string>> = {
  failed: 'failed',
  not_run: 'has not run',
  void: 'is void',
}

/** See `Spaces`. It runs in the write that approves, so nothing can change between the check and the commit. */
export async function checkGates(
  skills: Skills,
  { from, work }: Turn,
  review: Review,
  by: Principal,
  override: string | undefined,
): Promise<() => void> {
  const notes: (() => void)[] = []
  for (const put of await governedIn(skills, from, review)) {
    const gates = await standingOf(skills, from, review, put)
    const blocking = gates.filter(blocks)
    const kind = kindOf(put.key)
    // Its files could not be written safely, whatever the reason for wanting them.
    const isFinal = blocking.some(({ gate }) => gate === 'format')
    if (isFinal || (blocking.length > 0 && override === undefined)) {
      const why = blocking.map(
        ({ gate, status, detail }) => `${gate} ${WORDS[status]}${detail === undefined ? '' : ` (${detail})`}`,
      )
      const cure = blocking.some(({ status }) => status === 'failed')
        ? `See "anp-node ${kind} show ${review.id}", and edit or reject it.`
        : `Run "anp-node ${kind} check ${review.id}".`
      throw new Refusal('gate_failed', `${put.key} is blocked: ${why.join('; ')}`, {
        hint: isFinal ? cure : `${cure} To approve it all the same, give --override and a reason.`,
      })
    }
    const facts = { space: review.space, review: review.id, key: put.key, by: by.name }
    const statuses = Object.fromEntries(gates.map(({ gate, status }) => [gate, status]))
    notes.push(() =>
      blocking.length === 0
        ? work.audit('gates.passed', { ...facts, gates: statuses })
        : work.audit('gates.overridden', { ...facts, gates: statuses, reason: override }),
    )
  }
  return () => {
    for (const note of notes) note()
  }
}
