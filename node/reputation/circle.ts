import type { Credential } from '../../did/credential/index.ts'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import {
  formatCredentialRule,
  isCredentialRule,
  parseCredentialRule,
} from '../../protocol/credential-rule.ts'
import { credentialGroup, domainGroup, MAX_GROUPS, MAX_PREFIXES, type Rating } from '../../protocol/rating.ts'
import { Table } from '../core/store/table.ts'
import { isWithin } from '../core/world.ts'
import type { Directory } from '../directory/index.ts'

/** Why a rater counts. */
export interface Ground {
  why: 'saved' | 'rule' | 'member'
  rule?: string | undefined
}

/** A ground that a rating claims, and the credential that it would rest on. */
export type Claim = Ground & { credential?: Credential }

const FOLLOW_EVERY_MS = 3_600_000
const FOLLOWS_AT_ONCE = 16

/** Those whose ratings this node has reason to trust. */
export class Circle {
  readonly rules = new Table<{ rule: string; addedAt: string }>('rater-rule/')
  readonly #directory: Directory
  readonly #followedAtMs = new Map<string, number>()

  constructor(directory: Directory) {
    this.#directory = directory
    this.rules.onChange((row) => row && directory.identity.peers.trust(row.rule))
    directory.core.documents.watches.push((did) => this.rules.get(did) !== undefined)
  }

  /** The rules that fellow members meet: those of the consortia that this node is in, or that it runs. */
  memberRules(): string[] {
    const { core, access } = this.#directory
    if (!core.settings.reputation.trustMembers) return []
    const joined = this.#directory.vouchers().map(({ type, issuer, credential }) =>
      formatCredentialRule({
        type,
        issuer,
        conditions: [],
        allowsNoStatus: credential.status.length === 0,
      }),
    )
    return [...new Set([...joined, ...access.rules.filter(isCredentialRule)])]
  }

  /** Looks a few named raters up in the background, since one that has a new DID rates under that. */
  keepUp(): void {
    const { clock, documents, jobs } = this.#directory.core
    const due = this.#named().filter(
      (did) => !did.startsWith('did:key:') && !isWithin(clock, this.#followedAtMs.get(did), FOLLOW_EVERY_MS),
    )
    for (const did of due.slice(0, FOLLOWS_AT_ONCE)) {
      this.#followedAtMs.set(did, clock.now())
      jobs.run('follow a rater', () => documents.follow(did))
    }
  }

  /** What a directory selects these raters by. */
  selectors(prefixLength: number): { raters: string[]; groups: string[] } {
    const { core, trust } = this.#directory
    const rules = [...this.#added(), ...this.memberRules()]
    const namesOf = (did: string): string[] => core.lineage.namesOf(did)
    const named = [core.self.did, ...this.#named()]
    const groups = rules.flatMap((rule) => {
      if (!isCredentialRule(rule)) return rule.startsWith('domain:') ? [domainGroup(rule)] : []
      const { type, issuer } = parseCredentialRule(rule)
      const issuers = trust.sets.issuersOf(issuer).flatMap(namesOf)
      return issuers.map((one) => credentialGroup(type, one))
    })
    const prefixes = named.flatMap(namesOf).map((did) => hashText(did).slice(0, prefixLength))
    return {
      raters: [...new Set(prefixes)].slice(0, MAX_PREFIXES).sort(),
      groups: [...new Set(groups)].slice(0, MAX_GROUPS).sort(),
    }
  }

  /** The grounds on which a rating would count if all that it says were true. This costs no cryptography. */
  claimsOf({ issuer, credentials = [] }: Rating): Claim[] {
    const { identity, trust } = this.#directory
    const { peers } = identity
    if (peers.isBlocked(issuer)) return []
    if (peers.isSaved(issuer)) return [{ why: 'saved' }]
    const added = this.#added()
    const claims: Claim[] = added
      .filter((rule) => peers.covers(rule, issuer))
      .map((rule) => ({ why: 'rule', rule }))
    const provable = [...added.filter(isCredentialRule), ...this.memberRules()]
    for (const json of provable.length === 0 ? [] : credentials) {
      try {
        const credential = trust.verifier.read(json)
        const rule = trust.admission.fit(provable, credential)
        claims.push({ why: added.includes(rule) ? 'rule' : 'member', rule, credential })
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
      }
    }
    return claims
  }

  /** The first of the claims that is true, by this node's own look-ups. */
  async prove(rater: string, claims: Claim[]): Promise<Ground> {
    const refusals: Refusal[] = []
    for (const { why, rule, credential } of claims) {
      try {
        if (credential !== undefined) await this.#checkCredential(credential, rater)
        else if (rule?.startsWith('domain:')) await this.#checkDomain(rule, rater)
        return { why, rule }
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        refusals.push(error)
      }
    }
    throw refusals.find(({ retryable }) => retryable) ?? (refusals[0] as Refusal)
  }

  async #checkCredential(credential: Credential, rater: string): Promise<void> {
    const { core, trust } = this.#directory
    const { subject = rater } = credential
    if (!core.lineage.same(subject, rater)) {
      // The rater may have succeeded the subject. Only a DID that the issuer named is worth that look-up.
      await trust.verifier.checkSignature(credential)
      await core.documents.follow(subject)
    }
    await trust.verifier.check(credential, rater)
  }

  /** Anyone can sign a document for a DID under another's domain. Only the domain can serve it. */
  async #checkDomain(rule: string, rater: string): Promise<void> {
    const { core, identity } = this.#directory
    await core.documents.follow(rater)
    if (!identity.peers.covers(rule, rater)) throw new Refusal('forbidden', `${rater} has left ${rule}`)
  }

  #named(): string[] {
    const saved = this.#directory.identity.peers.saved.all().map(({ did }) => did)
    return [...new Set([...this.#added().filter((rule) => rule.startsWith('did:')), ...saved])]
  }

  #added(): string[] {
    return this.rules.all().map(({ rule }) => rule)
  }
}
