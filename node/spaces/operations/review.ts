import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { Content, Trust } from '../../../protocol/spaces/record.ts'
import { defineOperation, listOf, Paging } from '../../core/api/operation.ts'
import { findContradictions } from '../contradictions.ts'
import { diffOf } from '../diff.ts'
import type { Put } from '../draft.ts'
import { finishErasing } from '../forget.ts'
import { Outcome } from '../outcome.ts'
import { readCurrent, readHead } from '../records.ts'
import { stepsOf } from '../review-steps.ts'
import { contradicting, Reason, type Review } from '../reviews.ts'
import { SpaceName, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'

const Id = z.string().min(1).max(200)

const Summary = z.object({
  id: z.string(),
  space: z.string(),
  proposal: z.string(),
  createdAt: z.string(),
  writer: z.string(),
  trust: Trust,
  keys: z.array(z.string()),
  reasons: z.array(Reason),
})

const ChangeView = z.object({
  op: z.enum(['put', 'remove']),
  key: z.string(),
  isStale: z.boolean().describe('The record has changed since, so the proposal can only be rejected'),
  against: z
    .string()
    .optional()
    .describe('What the diff starts from: the record itself, or one that it contradicts'),
  before: Content.optional(),
  after: Content.optional(),
  diff: z.string(),
})

function summaryOf({ id, space, proposal, at, reasons, changes }: Review): z.output<typeof Summary> {
  const { author, addedBy = author } = changes[0] as Review['changes'][number]
  return {
    id,
    space,
    proposal,
    createdAt: timestamp(at),
    ...addedBy,
    keys: changes.map(({ key }) => key),
    reasons,
  }
}

export const reviewOperations = {
  'reviews.list': defineOperation({
    route: 'GET /v1/reviews',
    summary: 'List the quarantined proposals, oldest first',
    scope: 'admin',
    input: z.strictObject({ space: SpaceName.optional().describe('Without it, every space'), ...Paging }),
    output: listOf(Summary),
    async handle({ space, limit, cursor }, _asker, { reviews }: Spaces) {
      const items: z.output<typeof Summary>[] = []
      for await (const review of reviews.all(space === undefined ? undefined : spaceNamed(space), cursor)) {
        if (items.length >= limit) return { items, next: items.at(-1)?.id }
        items.push(summaryOf(review))
      }
      return { items }
    },
  }),

  'reviews.show': defineOperation({
    route: 'GET /v1/reviews/{id}',
    summary: 'One quarantined proposal, with its reasons and diffs',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Summary.extend({ changes: z.array(ChangeView) }),
    async handle({ id }, _asker, spaces: Spaces) {
      const { store } = spaces.core
      const { reviews } = spaces
      const review = await reviews.require(store, id)
      const space = spaceNamed(review.space)
      const changes: z.output<typeof ChangeView>[] = []
      for (const step of await stepsOf(spaces, store, review)) {
        const { op, key, ifRevision: onRevision } = step
        const other = review.reasons.find((reason) => reason.key === key && reason.other !== undefined)?.other
        const current =
          (await readCurrent(store, space, key)) ??
          (other === undefined ? undefined : await readCurrent(store, space, other))
        const after = step.op === 'put' ? step.content : undefined
        const { revision = 0, state } = (await readHead(store, space, key)) ?? {}
        const isStale = onRevision === 0 ? state === 'live' : revision !== onRevision
        changes.push({
          op,
          key,
          isStale,
          against: current?.key,
          before: current?.content,
          after,
          diff: await diffOf(current?.content, after),
        })
      }
      return { ...summaryOf(review), changes }
    },
  }),

  'reviews.approve': defineOperation({
    route: 'POST /v1/reviews/{id}/approve',
    summary:
      'Propose a quarantined change again as the owner. It keeps its writer and trust, and supersedes what it contradicts',
    scope: 'admin',
    input: z.strictObject({
      id: Id,
      keepBoth: z.boolean().default(false).describe('Leave what it contradicts in force too'),
      override: z
        .string()
        .trim()
        .min(1, 'must give a reason')
        .max(500)
        .optional()
        .describe('Why a role or skill is approved although a gate has not passed. It is audited'),
    }),
    output: Outcome,
    async handle({ id, keepBoth, override }, { principal }, spaces: Spaces) {
      const { core, queue, proposer, reviews } = spaces
      const space = spaceNamed((await reviews.require(core.store, id)).space)
      const answer = await queue.runAlone(space, async (turn) => {
        const review = await reviews.require(turn.from, id)
        const steps = await stepsOf(spaces, turn.from, review)
        const contradictions: Reason[] = []
        // As they stand now, since another answer to the question may have been written meanwhile.
        for (const put of steps.filter(
          (step): step is Put => step.op === 'put' && step.addedBy === undefined,
        )) {
          const others = await findContradictions(turn, put, steps)
          contradictions.push(...others.map((other) => contradicting(put.key, other)))
          if (keepBoth || others.length === 0) continue
          const links = others.map((target) => ({ rel: 'supersedes', target }))
          put.content = { ...put.content, links: [...(put.content.links ?? []), ...links] }
        }
        // Thrown once the turn is over, since the review must keep its new reasons.
        const unseen = reviews.updateContradictions(turn, review, contradictions)
        if (unseen !== undefined) {
          return new Refusal(
            'stale',
            `${unseen.key} now contradicts ${unseen.other}, which its review did not show`,
            {
              hint: `Look again with "anp-node review show ${id}", then approve or reject it.`,
            },
          )
        }
        const noteGates = await spaces.checkGates(turn, review, principal, override)
        const outcome = await proposer.propose(
          turn,
          { principal },
          { steps, follows: review.proposal, schema: review.schema },
        )
        if (outcome.disposition === 'commit') {
          noteGates()
          await reviews.close(turn, review, 'approved', principal.name)
        } else
          outcome.hint = `It still waits. Drop it with "anp-node review reject ${id}", and have it proposed anew.`
        return outcome
      })
      if (answer instanceof Refusal) throw answer
      return answer
    },
  }),

  'reviews.reject': defineOperation({
    route: 'POST /v1/reviews/{id}/reject',
    summary: 'Drop a quarantined proposal, and erase its contents',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Summary,
    async handle({ id }, { principal }, spaces: Spaces) {
      const { core, queue, reviews } = spaces
      const space = spaceNamed((await reviews.require(core.store, id)).space)
      const review = await queue.runAlone(space, async (turn) => {
        const waiting = await reviews.require(turn.from, id)
        await reviews.close(turn, waiting, 'rejected', principal.name)
        return waiting
      })
      await finishErasing(spaces, space)
      return summaryOf(review)
    },
  }),
}
