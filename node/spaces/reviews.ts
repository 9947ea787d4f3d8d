import { z } from 'zod'
import { quote, Refusal } from '../../did/refusal.ts'
import { authorOf, type Proposal } from '../../protocol/spaces/proposal.ts'
import type { Content } from '../../protocol/spaces/record.ts'
import { pages, readJson } from '../core/store/store.ts'
import { timeOrderedId } from '../core/world.ts'
import type { Author, Step } from './draft.ts'
import { forgottenKey } from './indexes.ts'
import { artifactIn } from './install.ts'
import { type Getter, readHead } from './records.ts'
import { candidateKey, contentPrefix, findingsKey, type Space, spaceNamed } from './space.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

/** It names records, and never quotes them. */
export const Reason = z.object({
  key: z.string(),
  code: z.enum(['governed', 'contradiction', 'displacement', 'signal']),
  message: z.string(),
  other: z.string().optional().describe('The record that it contradicts or displaces'),
  signal: z.string().optional(),
})
export type Reason = z.output<typeof Reason>

export const contradicting = (key: string, other: string): Reason => ({
  key,
  code: 'contradiction',
  other,
  message: `it contradicts ${other}, which it does not supersede`,
})

export interface Change {
  op: 'put' | 'remove'
  key: string
  /** The revision that the key had when this was proposed, on which alone it can be approved. */
  onRevision: number
  effect?: string | undefined
  author: Author
  /** For a merge, who asked for it. `author` is then the record's. */
  addedBy?: Author | undefined
}

/** A quarantined proposal. Its contents lie in their records' ranges, where nothing but a review reads them. */
export interface Review {
  id: string
  space: string
  proposal: string
  schema?: number | undefined
  at: number
  reasons: Reason[]
  changes: Change[]
}

export const REVIEW_PREFIX = 'review/'
const MAX_REASONS = 100

export const countKey = ({ sid }: Space): string => `review-count/${sid}`

export function readCandidate(from: Getter, review: Review, key: string): Promise<Content | undefined> {
  return readJson<Content>(from, candidateKey(spaceNamed(review.space), key, review.id))
}

export class Reviews {
  readonly #spaces: Spaces

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  async count({ work, space }: Turn): Promise<number> {
    return (await work.get<number>(countKey(space))) ?? 0
  }

  async open(turn: Turn, proposal: Proposal, steps: Step[], reasons: Reason[]): Promise<string> {
    const { core, artifacts } = this.#spaces
    const { work, space, from, state } = turn
    const id = timeOrderedId(core.random, work.now)
    const changes: Change[] = []
    for (const step of steps) {
      if (step.op !== 'put' && step.op !== 'remove') continue
      const { op, key, effect } = step
      const onRevision = (await readHead(from, space, key))?.revision ?? 0
      const put = step.op === 'put' ? step : undefined
      changes.push({
        op,
        key,
        onRevision,
        effect,
        author: authorOf(proposal, put ?? {}),
        addedBy: put?.addedBy,
      })
      if (step.op !== 'put') continue
      work.put(candidateKey(space, key, id), step.content)
      const artifact = artifactIn(key, step.content)
      if (artifact !== undefined) await artifacts.hold(work, space, artifact.digest)
    }
    const review: Review = {
      id,
      space: space.name,
      proposal: proposal.id,
      schema: state?.schema,
      at: work.now,
      reasons: reasons.slice(0, MAX_REASONS),
      changes,
    }
    work.put(REVIEW_PREFIX + id, review)
    work.put(countKey(space), (await this.count(turn)) + 1)
    work.event('review.opened', { space: space.name, review: id })
    return id
  }

  /** If one of these is news to the review, they take the place of those it had, and that one is returned. */
  updateContradictions({ work }: Turn, review: Review, present: Reason[]): Reason | undefined {
    const unseen = present.find(
      ({ key, other }) => !review.reasons.some((shown) => shown.key === key && shown.other === other),
    )
    if (unseen === undefined) return undefined
    const reasons = [...present, ...review.reasons.filter(({ code }) => code !== 'contradiction')]
    work.put(REVIEW_PREFIX + review.id, { ...review, reasons })
    return unseen
  }

  async require(from: Getter, id: string): Promise<Review> {
    const review = /^[0-9a-f-]{36}$/.test(id) ? await readJson<Review>(from, REVIEW_PREFIX + id) : undefined
    if (review !== undefined) return review
    throw new Refusal('not_found', `nothing waits for review as ${quote(id)}`, {
      hint: 'It may have been decided already. See "anp-node review list".',
    })
  }

  /** Oldest first. */
  async *all(space?: Space, after?: string): AsyncGenerator<Review> {
    for await (const page of pages(this.#spaces.core.store, {
      prefix: REVIEW_PREFIX,
      after: after && REVIEW_PREFIX + after,
    })) {
      for (const [, text] of page) {
        const review = JSON.parse(text) as Review
        if (space === undefined || review.space === space.name) yield review
      }
    }
  }

  async close(
    turn: Turn,
    review: Review,
    state: 'approved' | 'rejected' | 'replaced' | 'forgotten',
    by?: string,
  ): Promise<void> {
    const { work, space, from } = turn
    for (const { key } of review.changes) {
      const artifact = artifactIn(key, await readCandidate(from, review, key))
      if (artifact !== undefined) await this.#spaces.artifacts.release(work, space, artifact.digest)
      work.delete(candidateKey(space, key, review.id))
      work.delete(findingsKey(space, key, review.id))
      if (state !== 'approved') turn.purges.add(contentPrefix(space, key))
    }
    work.delete(REVIEW_PREFIX + review.id)
    work.put(countKey(space), (await this.count(turn)) - 1)
    work.audit(`review.${state}`, { space: space.name, review: review.id, proposal: review.proposal, by })
    work.event('review.closed', { space: space.name, review: review.id, state })
  }

  /** Drops a review, and bars what it says under these keys from coming back. */
  async forget(turn: Turn, review: Review, keys: string[], by?: string): Promise<void> {
    for (const key of keys) {
      const content = await readCandidate(turn.from, review, key)
      if (content !== undefined) turn.work.put(forgottenKey(turn, content), turn.state?.seq)
    }
    await this.close(turn, review, 'forgotten', by)
  }

  /** A proposal is all or nothing, so one that names a forgotten key can never commit. The turn must be alone. */
  async dropNaming(turn: Turn, keys: string[]): Promise<void> {
    const forgotten = new Set(keys)
    if ((await this.count(turn)) === 0) return
    for await (const review of this.all(turn.space)) {
      const named = review.changes.map(({ key }) => key).filter((key) => forgotten.has(key))
      if (named.length > 0) await this.forget(turn, review, named)
    }
  }
}
