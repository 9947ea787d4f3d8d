import { digestOf } from '../../did/digest.ts'
import { messageOf, Refusal } from '../../did/refusal.ts'
import {
  type Checked,
  LONG_PREFIX,
  MAX_WORKERS,
  RATINGS,
  type RatingsPage,
  RatingsResult,
  readRating,
  SHORT_PREFIX,
  verifyRating,
} from '../../protocol/rating.ts'
import { readShape } from '../../protocol/shape.ts'
import { ENVELOPE_RESERVE_BYTES } from '../../protocol/task.ts'
import { sleep, within } from '../core/world.ts'
import { checkParties, checkRaterDocument, isAnchored } from './anchor.ts'
import type { Claim, Ground } from './circle.ts'
import type { Parts } from './parts.ts'

/** A rating that this node has verified, by a rater whom it trusts. */
export interface Counted extends Ground {
  rater: string
  task: string
  seq: number
  score: number
  /** False where the worker's domain does not show the receipt's key, so that only the rater vouches for it. */
  isAnchored: boolean
}

type Verdict = Counted | 'invalid' | 'unchecked'

/** What the directories have of one DID. */
export interface Heard {
  /** By the digest of each rating whose rater might be trusted. */
  verdicts: Map<string, Verdict>
  /** By directory, and mostly on its word. */
  untrusted: Map<string, number>
  leftOut: Map<string, number>
}

/** One directory's part in an inquiry. It has its own bounds, so that it cannot spend another's. */
interface Witness {
  did: string
  invalid: number
  raters: Set<string>
  checks: Promise<void>[]
}

const MAX_INVALID = 64
const MAX_RATERS_CHECKED = 512
const RATINGS_PER_TURN = 16
const SHARE_FOR_WORKERS = 1 / 3

/** Asks directories for the ratings of some workers, and verifies them. What is not done in time is left out. */
export class Inquiry {
  /** By each DID that the workers have had. */
  readonly heard = new Map<string, Heard>()
  readonly unanswered = new Set<string>()
  readonly #parts: Parts
  #isOver = false
  #taken = 0

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async run(workers: string[], directories: string[], withinMs: number): Promise<void> {
    const { clock } = this.#parts.core
    for (const did of directories) this.unanswered.add(did)
    if (directories.length > 0) this.#parts.circle.keepUp()
    await within(clock, withinMs, this.#inquire(workers, withinMs * SHARE_FOR_WORKERS))
    this.#isOver = true
  }

  async #inquire(workers: string[], lookUpMs: number): Promise<void> {
    const { clock, documents, lineage, self } = this.#parts.core
    // A worker's document leads to its earlier DIDs, whose ratings are still its own.
    const lookUps = workers.map(
      async (did) => did === self.did || documents.follow(did).catch(this.#passOver),
    )
    await within(clock, lookUpMs, Promise.all(lookUps))
    for (const name of workers.flatMap((did) => lineage.namesOf(did)))
      this.heard.set(name, { verdicts: new Map(), untrusted: new Map(), leftOut: new Map() })
    await Promise.all([...this.unanswered].map((did) => this.#hear(did)))
  }

  async #hear(did: string): Promise<void> {
    const witness: Witness = { did, invalid: 0, raters: new Set(), checks: [] }
    try {
      // Short prefixes do not name this node's peers. Long ones cannot be matched by DIDs made for the purpose.
      const crowded = await this.#ask(witness, [...this.heard.keys()], SHORT_PREFIX)
      await this.#ask(witness, crowded, LONG_PREFIX)
      if (!this.#isOver) this.unanswered.delete(did)
    } catch (error) {
      this.#passOver(error)
    }
    await Promise.all(witness.checks)
  }

  /** Returns the workers that need longer prefixes. */
  async #ask(witness: Witness, names: string[], prefixLength: number): Promise<string[]> {
    const { core, directory, circle } = this.#parts
    const max_bytes = String(Math.max(0, core.settings.limits.envelope - ENVELOPE_RESERVE_BYTES))
    const crowded: string[] = []
    for (let at = 0; at < names.length && !this.#isOver; ) {
      const workers = names.slice(at, at + MAX_WORKERS)
      const body = { workers, ...circle.selectors(prefixLength), max_bytes }
      const answer = await directory.ask(witness.did, RATINGS, body)
      const pages = readShape(RatingsResult, answer, 'the answer').items.slice(0, workers.length)
      for (const page of pages) {
        const worker = names[at++] as string
        if (page.crowded && prefixLength === SHORT_PREFIX) crowded.push(worker)
        else await this.#take(witness, worker, page)
      }
    }
    return crowded
  }

  async #take(witness: Witness, worker: string, page: RatingsPage): Promise<void> {
    const { core, circle } = this.#parts
    const { verdicts, untrusted, leftOut } = this.heard.get(worker) as Heard
    const add = (counts: Map<string, number>, more: number): void =>
      void counts.set(witness.did, (counts.get(witness.did) ?? 0) + more)
    add(untrusted, Number(page.others))
    add(leftOut, Number(page.left_out))
    for (const signed of page.ratings) {
      if (this.#isOver) return
      const digest = digestOf(signed)
      if (verdicts.has(digest)) continue
      try {
        const rating = readRating(signed)
        if (rating.worker !== worker) throw new Refusal('invalid_input', 'it is of another worker')
        // What this node thinks, it knows already.
        if (core.lineage.same(rating.issuer, core.self.did)) continue
        const claims = circle.claimsOf(rating)
        if (claims.length === 0) add(untrusted, 1)
        // It gets no verdict, so that another directory's copy of it is still checked.
        else if (isSpent(witness, rating.issuer)) add(leftOut, 1)
        else {
          const checked = verifyRating(signed, core.clock.now(), core.settings.limits.clockAhead)
          verdicts.set(digest, 'unchecked')
          // Side by side, so that one rater's or issuer's dead host holds up nobody else's.
          witness.checks.push(this.#judge(checked, claims, (verdict) => verdicts.set(digest, verdict)))
        }
      } catch (error) {
        this.#passOver(error)
        verdicts.set(digest, 'invalid')
        witness.invalid++
      }
      if (++this.#taken % RATINGS_PER_TURN === 0) await sleep(core.clock, 0)
    }
  }

  async #judge(checked: Checked, claims: Claim[], give: (verdict: Verdict) => void): Promise<void> {
    const { core, circle } = this.#parts
    const { rating, stub, worker } = checked
    let counted: Counted
    try {
      const ground = await circle.prove(rating.issuer, claims)
      await checkRaterDocument(core, checked)
      await checkParties(core, checked)
      const { issuer: rater, seq, score } = rating
      counted = {
        ...ground,
        rater,
        task: stub.task,
        seq: Number(seq),
        score: Number(score),
        isAnchored: false,
      }
    } catch (error) {
      this.#passOver(error)
      return give(error instanceof Refusal && !error.retryable ? 'invalid' : 'unchecked')
    }
    // It counts whatever the worker's domain says, or a did:web could shed its ratings by serving new keys.
    give(counted)
    counted.isAnchored = await isAnchored(core, worker).catch(() => false)
  }

  /** A peer's fault is expected here. One of this node's own must not go unseen, nor spoil the other ratings. */
  readonly #passOver = (error: unknown): void => {
    if (error instanceof Refusal || this.#parts.core.jobs.signal.aborted) return
    this.#parts.core.log.error('reputation.failed', { reason: (error as Error).stack ?? messageOf(error) })
  }
}

function isSpent({ invalid, raters }: Witness, rater: string): boolean {
  if (raters.size < MAX_RATERS_CHECKED) raters.add(rater)
  return invalid >= MAX_INVALID || !raters.has(rater)
}
