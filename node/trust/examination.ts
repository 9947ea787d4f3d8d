import { z } from 'zod'
import {
  type Credential,
  isPresentation,
  type Presentation,
  readPresentation,
  verifyPresentationSignature,
} from '../../did/credential/index.ts'
import type { Json } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import type { Trust } from './trust.ts'
import { Summary, summaryOf } from './view.ts'
import { idOf } from './wallet.ts'

export const Verdict = z.object({
  valid: z.boolean(),
  kind: z.enum(['credential', 'presentation']),
  holder: z.string().optional().describe('Who signed the presentation'),
  checks: z.array(
    z.object({
      name: z.string(),
      ok: z.boolean().describe('False for one that failed, or that a failure kept from being made'),
      skipped: z.boolean().optional(),
      reason: z.string().optional(),
      credential: z.string().optional().describe('In a presentation, the id of the one that was checked'),
    }),
  ),
  credentials: z.array(Summary).describe('What they say. Believe it only if the verdict is valid'),
  error: z.object({ code: z.string(), message: z.string(), hint: z.string().optional() }).optional(),
})
export type Verdict = z.output<typeof Verdict>

export interface Expectations {
  rules: string[]
  holder: string | undefined
  audience: string | undefined
  nonce: string | undefined
}

/** Makes every check of a credential or presentation that can be made, and reports each. */
export class Examination {
  readonly #trust: Trust
  readonly #expected: Expectations
  readonly #verdict: Verdict = { valid: true, kind: 'credential', checks: [], credentials: [] }
  readonly #credentials: Credential[] = []
  #about: string | undefined

  constructor(trust: Trust, expected: Expectations) {
    this.#trust = trust
    this.#expected = expected
  }

  async run(json: Json): Promise<Verdict> {
    const { rules, holder, audience, nonce } = this.#expected
    if (isPresentation(json)) await this.#examinePresentation(json)
    else {
      await this.#examineCredential(json, holder)
      if (audience !== undefined || nonce !== undefined) {
        await this.#check('presentation', () =>
          invalid('a bare credential has no audience or nonce, and proves no holder'),
        )
      }
    }
    this.#about = undefined
    for (const rule of rules) await this.#check('rule', () => this.#meet(rule), rule)
    return this.#verdict
  }

  async #examinePresentation(json: Json): Promise<void> {
    const { core, verifier } = this.#trust
    this.#verdict.kind = 'presentation'
    let presentation!: Presentation
    if (!(await this.#check('format', () => void (presentation = readPresentation(json))))) return
    const {
      holder,
      audiences,
      nonce,
      credentials,
      validFromMs = 0,
      validUntilMs = Number.POSITIVE_INFINITY,
    } = presentation
    const expected = this.#expected
    this.#verdict.holder = holder
    const signature = (): Promise<void> =>
      verifier.signedBy(holder, 'the presentation', (document) =>
        verifyPresentationSignature(presentation, document),
      )
    await this.#check('signature', signature, `by ${holder}`)
    await this.#check('validity', () => {
      const nowMs = core.clock.now()
      if (nowMs >= validUntilMs)
        invalid(`the presentation expired at ${new Date(validUntilMs).toISOString()}`)
      if (nowMs + core.settings.limits.clockAhead < validFromMs) invalid('the presentation is not valid yet')
      if (credentials.length === 0) invalid('the presentation holds no credential')
    })
    const { holder: wanted } = expected
    if (wanted !== undefined) {
      await this.#check('holder', () => {
        if (!core.lineage.same(holder, wanted)) invalid(`the presentation is by ${holder}, not ${wanted}`)
      })
    }
    if (audiences.length === 0 && expected.audience === undefined)
      this.#skip('audience', true, 'it names none, so whoever has seen it can show it again')
    else await this.#check('audience', () => this.#checkAudience(audiences))
    if (expected.nonce === undefined)
      this.#skip('nonce', true, 'none was given to compare, so it may be a replay')
    else {
      await this.#check('nonce', () => {
        if (nonce !== expected.nonce) invalid('the presentation does not answer that nonce')
      })
    }
    for (const inner of credentials) await this.#examineCredential(inner, holder)
  }

  #checkAudience(audiences: string[]): void {
    const { did, url } = this.#trust.core.self
    const { audience } = this.#expected
    const names =
      audience === undefined ? [did, ...(url === undefined ? [] : [url, new URL(url).host])] : [audience]
    if (audiences.some((one) => names.includes(one))) return
    const named = audiences.map((one) => quote(one, 300)).join(', ') || 'nobody'
    invalid(
      `the presentation is addressed to ${named}, not ${names[0]}`,
      'If you go by another name, give it with --audience.',
    )
  }

  async #examineCredential(json: Json, holder: string | undefined): Promise<void> {
    const { verifier } = this.#trust
    const isInside = this.#verdict.kind === 'presentation'
    let credential!: Credential
    this.#about = isInside
      ? `number ${this.#verdict.checks.filter(({ name }) => name === 'format').length}`
      : undefined
    const isRead = await this.#check('format', () => {
      credential = verifier.read(json)
      if (isInside) this.#about = idOf(credential)
    })
    if (!isRead) return
    this.#credentials.push(credential)
    this.#verdict.credentials.push(summaryOf(credential))
    const isSigned = await this.#check(
      'signature',
      () => verifier.checkSignature(credential),
      `by ${credential.issuer}`,
    )
    await this.#check('validity', () => verifier.checkValidity(credential))
    if (holder !== undefined) await this.#check('holder', () => verifier.checkHolder(credential, holder))
    // Until the signature holds, the list's URL is anybody's word.
    if (!isSigned) this.#skip('status', false, 'its signature must hold first')
    else if (credential.status.length > 0) await this.#check('status', () => verifier.checkStatus(credential))
    else
      this.#skip(
        'status',
        true,
        'it has none and can never be revoked, so a rule takes it only with allow-no-status',
      )
  }

  #meet(rule: string): void {
    const { admission, peers } = this.#trust
    const did = this.#verdict.holder ?? this.#credentials[0]?.subject ?? ''
    if (peers.isBlocked(did))
      throw new Refusal('forbidden', `${quote(did, 600)} is on this node's block list`)
    if (!isCredentialRule(rule)) {
      if (!peers.covers(rule, did)) throw new Refusal('forbidden', `${quote(did, 600)} is not within ${rule}`)
      return
    }
    let failure: unknown = new Refusal('credential_required', 'there is no credential to meet it')
    for (const credential of this.#credentials) {
      try {
        return void admission.fit([rule], credential)
      } catch (error) {
        failure = error
      }
    }
    throw failure
  }

  async #check(name: string, run: () => Promise<void> | void, note?: string): Promise<boolean> {
    let failure: Refusal | undefined
    try {
      await run()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      failure = error
    }
    const verdict = this.#verdict
    verdict.checks.push({
      name,
      ok: failure === undefined,
      reason: failure?.message ?? note,
      credential: this.#about,
    })
    if (failure === undefined) return true
    verdict.valid = false
    // A certain refusal says more than one that may pass.
    if (verdict.error === undefined || (verdict.error.code === 'status_unknown' && !failure.retryable)) {
      verdict.error = { code: failure.code, message: failure.message, hint: failure.hint }
    }
    return false
  }

  #skip(name: string, ok: boolean, reason: string): void {
    this.#verdict.checks.push({ name, ok, skipped: true, reason, credential: this.#about })
  }
}

function invalid(message: string, hint?: string): never {
  throw new Refusal('credential_invalid', message, { hint })
}
