import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import type { Action } from '../../protocol/spaces/proposal.ts'
import { Table } from '../core/store/table.ts'
import type { Proof } from './admission.ts'
import type { Trust } from './trust.ts'

export const ALLOWABLE = ['grants', 'requests', 'messages'] as const

/** Lets someone besides the saved peers bring this node something unasked. */
export interface Allowance {
  what: (typeof ALLOWABLE)[number]
  rule: string
  /** For requests: what is granted at once, with no operator. `space` is a pattern. */
  grants?: { space: string; actions: Action[]; forMs: number } | undefined
  addedAt: string
}

export const nameOfAllowance = ({
  what,
  rule,
  grants,
}: Pick<Allowance, 'what' | 'rule'> & { grants?: { space: string } | undefined }): string =>
  `${what} ${rule} ${grants?.space ?? ''}`

export class Allowances {
  readonly table = new Table<Allowance>('allowance/')
  readonly #trust: Trust

  constructor(trust: Trust) {
    this.#trust = trust
    this.table.onChange((allowance) => allowance && trust.peers.trust(allowance.rule))
    trust.core.acquaintances.push((did) =>
      this.table.some(({ rule }) => rule === did) ? 'named' : undefined,
    )
  }

  of(what: Allowance['what']): Allowance[] {
    return this.table.all().filter((one) => one.what === what)
  }

  /** Refuses a caller who is neither saved nor covered by a rule. Gives the proof, where that took a credential. */
  async admit(
    what: Allowance['what'],
    caller: string,
    shown: Json[] | undefined,
  ): Promise<Proof | undefined> {
    const { core, peers, admission } = this.#trust
    const rules = this.of(what).map(({ rule }) => rule)
    if (!peers.isBlocked(caller)) {
      if (peers.isSaved(caller) || peers.admits(rules, caller)) return undefined
      const provable = rules.filter(isCredentialRule)
      if (provable.length > 0) return admission.admit(provable, caller, shown, `one who brings ${what}`)
    }
    throw new Refusal('forbidden', `${core.self.did} takes no ${what} from ${caller}`)
  }
}
