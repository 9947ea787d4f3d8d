import { LRUCache } from 'lru-cache'
import { formatSize } from '../../config/units.ts'
import {
  type Credential,
  checkValidity,
  isPresentation,
  nameOf,
  readCredential,
  type StatusEntry,
  verifyCredentialSignature,
} from '../../did/credential/index.ts'
import type { DidDocument } from '../../did/document.ts'
import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { within } from '../core/world.ts'
import type { Trust } from './trust.ts'

const MAX_CACHED_BYTES = 8 * 2 ** 20
const GLANCE_MS = 2000

export class Withdrawn extends Refusal {
  readonly state: 'revoked' | 'suspended'

  constructor(credential: Credential, state: Withdrawn['state']) {
    super('credential_revoked', `${nameOf(credential)} has been ${state} by ${credential.issuer}`)
    this.state = state
  }
}

/** The checks of one credential. Its reading and signature are remembered; its dates and status never are. */
export class Verifier {
  readonly #trust: Trust
  readonly #read = new LRUCache<string, Credential>({
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: (_credential, text) => text.length + 1,
  })
  /** The digest of the issuer's document under which each was last verified. */
  readonly #verified = new WeakMap<Credential, string>()
  readonly #verifying = new WeakMap<Credential, Promise<void>>()

  constructor(trust: Trust) {
    this.#trust = trust
  }

  read(json: Json): Credential {
    // The space keeps a string that spells an object apart from that object.
    const text = typeof json === 'string' ? json : ` ${JSON.stringify(json)}`
    let credential = typeof json === 'string' && json.startsWith(' ') ? undefined : this.#read.get(text)
    if (credential !== undefined) return credential
    const limit = this.#trust.core.settings.limits.credential
    if (Buffer.byteLength(text) > limit) {
      throw new Refusal(
        'credential_invalid',
        `the credential is larger than ${formatSize(limit)} (limits.credential)`,
      )
    }
    if (isPresentation(json)) {
      throw new Refusal('credential_invalid', 'it is a presentation, where a credential itself is needed', {
        hint: '"anp-node credential verify" checks a presentation.',
      })
    }
    credential = readCredential(json)
    this.#read.set(text, credential)
    return credential
  }

  /** Every check, cheapest first. */
  async check(credential: Credential, holder: string): Promise<void> {
    this.checkHolder(credential, holder)
    this.checkValidity(credential)
    await this.checkSignature(credential)
    await this.checkStatus(credential)
  }

  checkHolder(credential: Credential, holder: string): void {
    const { subject } = credential
    if (subject !== undefined && this.#trust.core.lineage.same(subject, holder)) return
    const about =
      subject === undefined ? 'names no subject' : `is about ${JSON.stringify(subject.slice(0, 600))}`
    throw new Refusal('credential_invalid', `${nameOf(credential)} ${about}, so it is not that of ${holder}`)
  }

  checkValidity(credential: Credential): void {
    const { clock, settings } = this.#trust.core
    checkValidity(credential, clock.now(), settings.limits.clockAhead)
  }

  checkSignature(credential: Credential): Promise<void> | undefined {
    const { self, documents } = this.#trust.core
    const document = credential.issuer === self.did ? self.document : documents.peek(credential.issuer)
    if (document !== undefined && this.#verified.get(credential) === document.digest) return undefined
    let verifying = this.#verifying.get(credential)
    if (verifying === undefined) {
      verifying = this.signedBy(credential.issuer, nameOf(credential), async (issuer) => {
        await verifyCredentialSignature(credential, issuer)
        this.#verified.set(credential, issuer.digest)
      }).finally(() => this.#verifying.delete(credential))
      this.#verifying.set(credential, verifying)
    }
    return verifying
  }

  /** Runs a check against a DID's present keys, and gives its failure one of the credential codes. */
  async signedBy(did: string, name: string, verify: (document: DidDocument) => Promise<void>): Promise<void> {
    const { self, documents } = this.#trust.core
    try {
      await (did === self.did && !self.isDeactivated
        ? verify(self.document)
        : documents.check(did, verify, { isRecent: false }))
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      const { code, message, hint, cause } = error
      // Asking again cannot help with a did:key, which never changes, or a DID method that is not read here.
      const isPassing =
        error.retryable &&
        !did.startsWith('did:key:') &&
        code !== 'did_superseded' &&
        (cause as Refusal | undefined)?.code !== 'invalid_input'
      if (isPassing)
        throw new Refusal('status_unknown', `${name} cannot be checked just now: ${message}`, { hint })
      throw new Refusal(
        'credential_invalid',
        code === 'bad_signature' ? message : `${name} is not valid: ${message}`,
      )
    }
  }

  /** Why a credential of this node's is certain to be refused, if that can be learnt within a moment. */
  faultOf(credential: Credential): Promise<Refusal | undefined> {
    const { clock, self } = this.#trust.core
    const fault = this.check(credential, self.did).then(
      () => undefined,
      (error: unknown) => {
        if (!(error instanceof Refusal)) throw error
        return error.retryable ? undefined : error
      },
    )
    return within(clock, GLANCE_MS, fault)
  }

  /** A set bit outweighs a list that cannot be had, and a revocation a suspension. */
  async checkStatus(credential: Credential): Promise<void> {
    const outcomes = await Promise.all(credential.status.map((entry) => this.#outcomeOf(credential, entry)))
    if (outcomes.includes('revocation')) throw new Withdrawn(credential, 'revoked')
    if (outcomes.includes('suspension')) throw new Withdrawn(credential, 'suspended')
    const failures = outcomes.filter((outcome) => outcome instanceof Refusal)
    const failure = failures.find(({ retryable }) => !retryable) ?? failures[0]
    if (failure === undefined) return
    const { code, message, hint } = failure
    const lead = failure.retryable
      ? `the status of ${nameOf(credential)} is not known`
      : `${nameOf(credential)} is not valid`
    throw new Refusal(code, `${lead}: ${message}`, { hint })
  }

  async #outcomeOf(
    { issuer }: Credential,
    entry: StatusEntry,
  ): Promise<StatusEntry['purpose'] | Refusal | undefined> {
    const { core, lists, statuses } = this.#trust
    try {
      const isSet = await (issuer === core.self.did ? lists.isSet(entry) : statuses.isSet(issuer, entry))
      return isSet ? entry.purpose : undefined
    } catch (error) {
      if (error instanceof Refusal) return error
      throw error
    }
  }
}
