import type { DidDocument } from '../../../did/document.ts'
import type { SignatureCheck } from '../../../did/public-key.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { Core } from '../core.ts'
import { Turnstile } from '../turnstile.ts'
import type { Work } from '../work.ts'
import { Bodies } from './bodies.ts'
import { Prover } from './prover.ts'
import { Rates } from './rates.ts'

// Refusals of strangers are audited, but only so many: anyone can make them, and the log is for ever.
const STRANGER_AUDIT_COST = 10
// Half of the time for which a node waits for an answer.
const LONGEST_STALL_MS = 5000

/** The places, rates and record of refusals that every request from outside shares, whatever protocol it speaks. */
export class Lobby {
  readonly bodies: Bodies
  readonly #core: Core
  readonly #rates: Rates
  readonly #prover: Prover
  readonly #turnstile = new Turnstile()
  #open = 0
  #stalled = 0

  constructor(core: Core) {
    this.#core = core
    this.bodies = new Bodies(core.settings.limits)
    this.#rates = new Rates(core.settings.limits, core.clock)
    this.#prover = new Prover(core.clock)
  }

  async enter(): Promise<void> {
    await this.#turnstile.enter()
    this.#open++
  }

  /** How many requests are inside. */
  get size(): number {
    return this.#open
  }

  leave(): void {
    this.#open--
  }

  /**
   * Holds back the answer to one who was refused for its rate. Whoever floods asks again as soon as it is answered, and each
   * refusal costs time that known peers should have, so they leave about as fast as strangers are served.
   */
  stall(answer: () => void): void {
    const { clock, settings } = this.#core
    clock.after(Math.min(LONGEST_STALL_MS, (1000 * this.#stalled++) / settings.limits.strangerRate), () => {
      this.#stalled--
      answer()
    })
  }

  /** Refuses an address that has sent too much which it could not prove. */
  checkSource(source: string | undefined): void {
    if (source !== undefined) this.#rates.take('strangerRate', source, 0)
  }

  /** An address pays only for what it could not prove, so a peer's honest traffic never counts here. */
  chargeSource(source: string | undefined): void {
    if (source !== undefined) this.#rates.allows('strangerRate', source)
  }

  /** Takes one look-up of a DID that a stranger chose from the strangers' budget. */
  chargeLookup(): void {
    this.#rates.take('lookupRate')
  }

  // Strangers may fill only half of the places, so that they cannot keep a known peer out.
  admitLoad(known: boolean): void {
    const { openRequests } = this.#core.settings.limits
    if (this.#open > (known ? openRequests : Math.ceil(openRequests / 2))) {
      const message = 'too many requests are open at once (limits.openRequests); slow down'
      throw new Refusal('rate_limited', message, { retryAfterMs: 1000 })
    }
    if (!known) this.#rates.take('strangerRate')
  }

  /** Only once the caller is proven, so that a forged name cannot spend a peer's share. */
  chargePeer(name: string): void {
    this.#rates.take('peerRate', name)
    this.#rates.take('rate')
  }

  /** Has `verify` check a request against its sender's document, within that sender's rates. */
  async prove(
    sender: string,
    verify: (document: DidDocument, check: SignatureCheck) => void,
  ): Promise<{ caller: DidDocument; known: boolean }> {
    const { documents, lineage, outbox } = this.#core
    // Anyone can invent DIDs under a domain, so a domain rule counts only once the document is at hand.
    const standing = this.#core.standing(sender)
    const isAtHand = (): boolean => sender.startsWith('did:key:') || documents.peek(sender) !== undefined
    const trusted = standing === 'named' || (standing === 'grouped' && isAtHand())
    this.admitLoad(trusted)
    if (!trusted && !isAtHand()) this.chargeLookup()
    const caller = await documents.check(sender, (document) => {
      const proving = this.#prover.prove((check) => verify(document, check), this.#turnstile.isFull)
      return proving?.then(() => document) ?? document
    })
    if (trusted) this.chargePeer(sender)
    for (const name of lineage.namesOf(sender)) outbox.wake(name)
    // Its document may just have shown it to be the successor of a known peer.
    return { caller, known: (standing ?? this.#core.standing(sender)) !== undefined }
  }

  /** Audits the refusal of a caller who has been proven. */
  record(work: Work, request: { peer: string; method: string }, known: boolean, refusal: Refusal): void {
    const { code } = refusal
    const { credential, issuer } = ((refusal instanceof WireRefusal && refusal.details) || {}) as Record<
      string,
      string
    >
    const facts = { ...request, code, credential, issuer }
    // A status that cannot be had passes, but it is a decision on trust all the same.
    if (
      (refusal.retryable && code !== 'status_unknown') ||
      !(known || this.#rates.allows('lookupRate', 'audit', STRANGER_AUDIT_COST))
    )
      return
    work.audit('request.refused', facts)
    work.onEnd((committed) => committed && this.#core.log.info('request.refused', facts))
  }

  /** What a caller is told of an error. A fault of this node's own is only logged. */
  explain(error: unknown): Refusal {
    const { log, meters } = this.#core
    meters.refusals.inc({ listener: 'public', code: error instanceof Refusal ? error.code : 'internal' })
    if (error instanceof Refusal) {
      log.debug('request.refused', { code: error.code })
      return error
    }
    log.error('request.failed', { reason: (error as Error).stack ?? messageOf(error) })
    return new Refusal('internal', 'the node failed; its log says why')
  }
}
