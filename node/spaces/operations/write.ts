import { z } from 'zod'
import { AnyJson } from '../../../protocol/shape.ts'
import { type Content, Kind } from '../../../protocol/spaces/record.ts'
import { defineOperation } from '../../core/api/operation.ts'
import { type Author, authorIn } from '../draft.ts'
import { Outcome, requireCommit } from '../outcome.ts'
import { type Head, type Reading, readCurrent } from '../records.ts'
import { findTwin, merge, newKey } from '../remember.ts'
import { REVIEW_PREFIX, type Review, readCandidate } from '../reviews.ts'
import { authorize, InSpace } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere } from '../standing.ts'
import type { Turn } from '../turn.ts'
import { RecordView, viewOf } from '../view.ts'
import { contentOf, existing, explainAbsence, Key, ProposalId, Said } from './inputs.ts'

const Remembered = RecordView.extend({
  disposition: z.enum(['commit', 'quarantine']),
  merged: z
    .boolean()
    .optional()
    .describe('The space said this already, and that record has gained what was new'),
  review: z.string().optional(),
  message: z.string().optional().describe('Why it waits for review. Its revision is then 0'),
  receipt: Outcome.shape.receipt.optional(),
})

async function recordMade({ from, space }: Turn, outcome: Outcome): Promise<RecordView> {
  const key = requireCommit(outcome).records[0]?.key as string
  const record = await readCurrent(from, space, key)
  if (record === undefined) throw await explainAbsence(from, space, key)
  return viewOf(space, record)
}

/** The record that a quarantined outcome would make. A retry may come after the review, and then sees what it `sent`. */
async function recordHeld(
  { from, space, work }: Turn,
  outcome: Outcome,
  sent: { content: Content; author: Author },
): Promise<RecordView> {
  const key = outcome.held?.[0] as string
  const review = await work.get<Review>(REVIEW_PREFIX + outcome.review)
  const content = (review && (await readCandidate(from, review, key))) ?? sent.content
  const head: Head = {
    key,
    revision: 0,
    state: 'live',
    seq: outcome.seq,
    at: work.now,
    createdAt: review?.at ?? work.now,
    isWithheld: content.consent === 'withdrawn' || undefined,
  }
  return viewOf(space, {
    ...head,
    ...(review?.changes[0]?.author ?? sent.author),
    content,
    head,
    successors: [],
  })
}

export const writeOperations = {
  'memory.add': defineOperation({
    route: 'POST /v1/memory',
    summary: 'Remember something under a new key, or add to the record that says it already',
    scope: 'agent',
    input: z.strictObject({
      space: InSpace,
      id: ProposalId,
      kind: Kind.default('memory'),
      body: AnyJson.refine((body) => typeof body !== 'string' || body.trim() !== '', 'must not be empty'),
      ...Said,
    }),
    output: Remembered,
    async handle(request, { principal }, spaces: Spaces) {
      const { queue, proposer } = spaces
      const { space: name, id, kind, ...said } = request
      const space = authorize(principal, name)
      const { content, author } = contentOf(spaces, principal, said)
      const sent = { content, author: author ?? proposer.authorOf(principal) }
      const asking = { principal, id, request }
      const { record, outcome, merged } = await queue.run(space, async (turn) => {
        const isForKernel =
          !isWrittenHere(spaces.core, turn.state) || (await proposer.hasDecided(turn, asking))
        const twin = isForKernel ? undefined : await findTwin(turn, kind, content)
        const merging = twin && merge(twin, content, sent.author)
        // An id needs an outcome even so, or a retry could write again what has been forgotten meanwhile.
        if (merging?.isNew === false && id === undefined)
          return { record: viewOf(space, twin as Reading), merged: true }
        const step = merging?.put ?? { op: 'put' as const, key: newKey(spaces, turn, kind), content, author }
        const outcome = await proposer.propose(turn, asking, { steps: [step] })
        // Thrown once the turn is over, since a refusal has a receipt to store too.
        const record =
          outcome.review === undefined
            ? await recordMade(turn, outcome).catch((error: unknown) => error as Error)
            : await recordHeld(turn, outcome, sent)
        return { record, outcome, merged: twin && true }
      })
      if (record instanceof Error) throw record
      const { review, message, receipt } = outcome ?? {}
      return {
        ...record,
        disposition: review === undefined ? 'commit' : 'quarantine',
        merged,
        review,
        message,
        receipt,
      } as const
    },
  }),

  'memory.consent': defineOperation({
    route: 'POST /v1/memory/consent',
    summary: "Withdraw or give consent to a record's leaving this node",
    scope: 'admin',
    input: z.strictObject({ space: InSpace, key: Key, consent: z.enum(['granted', 'withdrawn']) }),
    output: RecordView,
    handle({ space: name, key, consent }, { principal }, spaces: Spaces) {
      const space = existing(spaces, principal, name)
      return spaces.queue.runAlone(space, async (turn) => {
        const record = await readCurrent(turn.from, space, key)
        if (record === undefined) throw await explainAbsence(turn.from, space, key)
        if (viewOf(space, record).consent === consent) return viewOf(space, record)
        const content = { ...record.content, consent }
        const step = {
          op: 'put',
          key,
          content,
          ifRevision: record.revision,
          author: authorIn(record),
          isReviewed: true,
          setsConsent: true,
        } as const
        const outcome = await spaces.proposer.propose(turn, { principal }, { steps: [step] })
        return recordMade(turn, outcome)
      })
    },
  }),
}
