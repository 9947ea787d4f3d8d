import { LRUCache } from 'lru-cache'
import { type Credential, nameOf } from '../../did/credential/index.ts'
import type { Json, JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import {
  type Ask,
  type CredentialRule,
  describeAsk,
  formatCondition,
  isCredentialRule,
  MAX_ASKS,
  meets,
  parseCredentialRule,
} from '../../protocol/credential-rule.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { memoize } from '../core/memo.ts'
import type { Facts } from '../core/work.ts'
import { isWithin } from '../core/world.ts'
import type { Trust } from './trust.ts'

/** By what right someone was admitted. */
export interface Proof {
  rule: string
  credential: Credential
}

/** For the audit log: names, never claims. */
export const factsOf = (proof: { rule?: string; credential: Credential } | undefined): Facts | undefined =>
  proof && {
    rule: proof.rule,
    credential: proof.credential.id?.slice(0, 300) ?? proof.credential.digest,
    issuer: proof.credential.issuer,
  }

const ruleOf: (text: string) => CredentialRule = memoize(parseCredentialRule)

/** Where several credentials fail, the refusal is that of the one which came nearest. */
const NEARNESS = ['credential_required', 'credential_invalid', 'credential_revoked', 'status_unknown']
const ADMITTED_FOR_MS = 3_600_000
const MAX_ADMITTED = 10_000

/** Holds what someone shows against credential rules. */
export class Admission {
  readonly #trust: Trust
  readonly #admitted = new LRUCache<string, number>({ max: MAX_ADMITTED })

  constructor(trust: Trust) {
    this.#trust = trust
  }

  /** One whom an issuer vouches for is no stranger, and does not share the strangers' small budget. */
  hasAdmitted(did: string): boolean {
    return isWithin(this.#trust.core.clock, this.#admitted.peek(did), ADMITTED_FOR_MS)
  }

  asksOf(rules: readonly string[]): Ask[] {
    return [...new Set(rules.filter(isCredentialRule))].slice(0, MAX_ASKS).map((text) => {
      const { type, issuer, conditions } = ruleOf(text)
      return { type, issuers: this.#trust.sets.issuersOf(issuer), conditions }
    })
  }

  /** A refusal of one rule, made to ask for what all of these need. */
  askingFor(rules: readonly string[], refusal: Refusal): Refusal {
    if (!(refusal instanceof WireRefusal)) return refusal
    const details = { ...refusal.details, required: this.asksOf(rules) } as JsonObject
    return new WireRefusal(refusal.code, refusal.message, { details })
  }

  /** As `prove`, for a caller. */
  async admit(
    rules: readonly string[],
    caller: string,
    shown: readonly Json[] | undefined,
    what: string,
  ): Promise<Proof> {
    try {
      const proof = await this.prove(rules, caller, shown, what)
      this.#admitted.set(caller, this.#trust.core.clock.now())
      return proof
    } catch (error) {
      if (error instanceof Refusal && error.code === 'credential_revoked') this.#admitted.delete(caller)
      throw error
    }
  }

  /**
   * The first credential that meets one of the rules, which must all be credential rules. `holder` has
   * been proven by a signature over what was shown. `what` names that which has the rules.
   */
  async prove(
    rules: readonly string[],
    holder: string,
    shown: readonly Json[] = [],
    what: string,
  ): Promise<Proof> {
    let nearest: { refusal: Refusal; credential: Credential | undefined } | undefined
    let mayTrace = true
    for (const json of shown) {
      let credential: Credential | undefined
      try {
        credential = this.#trust.verifier.read(json)
        if (mayTrace && this.#isFromOutsider(rules, credential)) {
          mayTrace = false
          await this.#trace(credential.issuer)
        }
        return await this.#judge(rules, holder, credential)
      } catch (error) {
        if (!(error instanceof Refusal) || !NEARNESS.includes(error.code)) throw error
        if (NEARNESS.indexOf(error.code) > NEARNESS.indexOf(nearest?.refusal.code ?? ''))
          nearest = { refusal: error, credential }
      }
    }
    const required = this.asksOf(rules)
    const needs = `${what} needs ${required.slice(0, 3).map(describeAsk).join(', or ')}${required.length > 3 ? ', or others' : ''}`
    const { refusal, credential } = nearest ?? {}
    const details = {
      required,
      credential: credential?.id?.slice(0, 300),
      issuer: credential?.issuer,
    } as JsonObject
    const message =
      refusal === undefined
        ? `${needs}, and ${holder} showed none`
        : refusal.retryable
          ? refusal.message
          : `${refusal.message}; ${needs}`
    throw new WireRefusal(refusal?.code ?? 'credential_required', message, { details, hint: refusal?.hint })
  }

  /** The rule that a credential fits by what it says. Whether it is true is for the verifier. */
  fit(rules: readonly string[], credential: Credential): string {
    const { types, issuer, claims, status } = credential
    let fault: ['credential_required' | 'credential_invalid', string] = [
      'credential_required',
      'is of another type',
    ]
    for (const text of rules) {
      const rule = ruleOf(text)
      if (!types.includes(rule.type)) continue
      const unmet = rule.conditions.find((condition) => !meets(claims, condition))
      if (!this.#trust.sets.includes(rule.issuer, issuer)) {
        if (fault[1] === 'is of another type')
          fault = ['credential_required', `is from ${issuer}, which is not trusted for that`]
      } else if (unmet !== undefined)
        fault = ['credential_required', `does not have ${formatCondition(unmet)}`]
      else if (this.#isBlocked(credential))
        fault = ['credential_invalid', 'is of a kind that is blocked here']
      else if (status.length > 0 || rule.allowsNoStatus) return text
      else
        fault = [
          'credential_invalid',
          'has no status, so it could never be revoked, and the rule does not say allow-no-status',
        ]
    }
    throw new Refusal(fault[0], `${nameOf(credential)} ${fault[1]}`)
  }

  async #judge(rules: readonly string[], holder: string, credential: Credential): Promise<Proof> {
    const rule = this.fit(rules, credential)
    await this.#trust.verifier.check(credential, holder)
    return { rule, credential }
  }

  #isBlocked(credential: Credential): boolean {
    return this.#trust.peers.blocked.some(
      ({ rule }) => isCredentialRule(rule) && this.#covers(ruleOf(rule), credential),
    )
  }

  #covers({ type, issuer, conditions }: CredentialRule, credential: Credential): boolean {
    return (
      credential.types.includes(type) &&
      this.#trust.sets.includes(issuer, credential.issuer) &&
      conditions.every((condition) => meets(credential.claims, condition))
    )
  }

  #isFromOutsider(rules: readonly string[], { types, issuer }: Credential): boolean {
    const ofType = rules.map(ruleOf).filter(({ type }) => types.includes(type))
    return ofType.length > 0 && !ofType.some((rule) => this.#trust.sets.includes(rule.issuer, issuer))
  }

  /** It may be a trusted issuer under a new DID, which its document would show. That costs a stranger's look-up. */
  async #trace(issuer: string): Promise<void> {
    const { documents, gate } = this.#trust.core
    if (issuer.startsWith('did:key:') || documents.peek(issuer) !== undefined) return
    gate.lobby.chargeLookup()
    await documents.resolve(issuer).catch(() => {})
  }
}
