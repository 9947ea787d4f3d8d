import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isCredentialRule } from '../../../protocol/credential-rule.ts'
import { outOfReach } from '../../identity/index.ts'
import type { Proof } from '../../trust/index.ts'
import type { Tasks } from '../tasks.ts'

export interface Demands {
  /** The rules of the token that asked. One must hold. */
  reach?: string[] | undefined
  /** The task's own. All must hold. */
  require?: string[] | undefined
}

/**
 * Refuses a worker whom its DID alone rules out. Returns what it must still prove: of each group of
 * credential rules, one.
 */
export function screen({ peers }: Tasks, { reach, require = [] }: Demands, worker: string): string[][] {
  const toProve: string[][] = []
  if (reach?.some((rule) => peers.covers(rule, worker)) === false) {
    if (!reach.some(isCredentialRule)) throw outOfReach(worker)
    toProve.push(reach.filter(isCredentialRule))
  }
  peers.checkUnblocked(worker)
  for (const rule of require) {
    if (isCredentialRule(rule)) toProve.push([rule])
    else if (!peers.covers(rule, worker)) {
      throw new Refusal('forbidden', `the worker is ${worker}, and the task requires ${rule}`, {
        hint: 'Nothing of the input was sent. Check the peer, or --require.',
      })
    }
  }
  return toProve
}

/** Checks the credentials in a worker's terms, with their status as it is now. */
export async function vet(
  { trust }: Tasks,
  toProve: string[][],
  worker: string,
  shown: Json[] | undefined,
): Promise<Proof[]> {
  const proofs: Proof[] = []
  try {
    for (const rules of toProve)
      proofs.push(await trust.admission.prove(rules, worker, shown, 'the worker of this task'))
    return proofs
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const hint = error.retryable
      ? error.hint
      : "Nothing of the input was sent. The worker's operator can add a valid credential: anp-node credential add FILE"
    // No longer a wire refusal, which would be taken for the worker's word.
    throw new Refusal(error.code, error.message, { hint })
  }
}
