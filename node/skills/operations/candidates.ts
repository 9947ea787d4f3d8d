// What waits for an operator. Approving and rejecting are the review's own routes.
import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { Kind, readSkill, toFolder } from '../../../protocol/skill.ts'
import { SpaceName } from '../../../protocol/spaces/name.ts'
import { type Content, isGoverned, kindOf, Trust } from '../../../protocol/spaces/record.ts'
import { defineOperation, listOf, Paging } from '../../core/api/operation.ts'
import { diffOf, findingsKey, type Review, readCurrent, readHead, spaceNamed } from '../../spaces/index.ts'
import { blocks, digestOfPut, examine, Gate, governedIn, standingOf } from '../findings.ts'
import type { Skills } from '../skills.ts'

const Id = z.string().min(1).max(200)

const Change = z.object({
  op: z.enum(['put', 'remove']),
  key: z.string(),
  digest: z.string().optional(),
  isStale: z.boolean().describe('The record has changed since, so it can only be edited or rejected'),
  gates: z.array(Gate),
  diff: z
    .string()
    .optional()
    .describe('Of its files as they would be compiled, and of its metadata. A list leaves it out'),
})

const Candidate = z.object({
  id: z.string(),
  space: z.string(),
  createdAt: z.string(),
  writer: z.string(),
  trust: Trust,
  isReady: z.boolean().describe('Nothing blocks its approval'),
  changes: z.array(Change).describe('Of its roles and skills'),
  others: z.array(z.string()).describe('The keys of other records that its approval would change'),
})
type Candidate = z.output<typeof Candidate>

/** As an operator would read it: each file's own lines, and not JSON's escapes of them. */
function asFiles(key: string, content: Content | undefined): Content | undefined {
  if (content === undefined) return undefined
  const files = Object.entries(toFolder(readSkill(key, content)))
  // Indented, so that no file's text can pose as the start of another.
  return {
    ...content,
    body: files.map(([path, text]) => `${JSON.stringify(path)}\n${text.replace(/^/gm, '  ')}`).join('\n'),
  }
}

async function viewOf(skills: Skills, review: Review, withDiffs: boolean): Promise<Candidate> {
  const { store } = skills.core
  const space = spaceNamed(review.space)
  const puts = await governedIn(skills, store, review)
  const changes: Candidate['changes'] = []
  for (const { op, key, onRevision } of review.changes.filter((one) => isGoverned(one.key))) {
    const put = puts.find((one) => one.key === key)
    const gates = put === undefined ? [] : await standingOf(skills, store, review, put)
    const { revision = 0, state } = (await readHead(store, space, key)) ?? {}
    const before = withDiffs ? asFiles(key, (await readCurrent(store, space, key))?.content) : undefined
    changes.push({
      op,
      key,
      digest: put && digestOfPut(put),
      isStale: onRevision === 0 ? state === 'live' : revision !== onRevision,
      gates: withDiffs ? gates : gates.map(({ runs: _runs, ...gate }) => gate),
      diff: withDiffs ? await diffOf(before, asFiles(key, put?.content)) : undefined,
    })
  }
  const { author, addedBy = author } = review.changes[0] as Review['changes'][number]
  return {
    id: review.id,
    space: review.space,
    createdAt: timestamp(review.at),
    ...addedBy,
    isReady: changes.every(({ isStale, gates }) => !isStale && !gates.some(blocks)),
    changes,
    others: review.changes.map(({ key }) => key).filter((key) => !isGoverned(key)),
  }
}

async function requireCandidate({ core, spaces }: Skills, id: string): Promise<Review> {
  const review = await spaces.reviews.require(core.store, id)
  if (review.changes.some(({ key }) => isGoverned(key))) return review
  throw new Refusal('not_found', `${id} changes no role or skill`, {
    hint: `See "anp-node review show ${id}".`,
  })
}

export const candidateOperations = {
  'candidates.list': defineOperation({
    route: 'GET /v1/candidates',
    summary: 'The roles and skills that wait for approval, oldest first, with how their gates stand',
    scope: 'admin',
    input: z.strictObject({
      space: SpaceName.optional().describe('Without it, every space'),
      kind: Kind.optional(),
      ...Paging,
    }),
    output: listOf(Candidate),
    async handle({ space, kind, limit, cursor }, _asker, skills: Skills) {
      const items: Candidate[] = []
      for await (const review of skills.spaces.reviews.all(
        space === undefined ? undefined : spaceNamed(space),
        cursor,
      )) {
        if (!review.changes.some(({ key }) => isGoverned(key) && (kind ?? kindOf(key)) === kindOf(key)))
          continue
        if (items.length >= limit) return { items, next: items.at(-1)?.id }
        items.push(await viewOf(skills, review, false))
      }
      return { items }
    },
  }),

  'candidates.show': defineOperation({
    route: 'GET /v1/candidates/{id}',
    summary: 'One candidate, with its diff and the results of its gates',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Candidate,
    handle: async ({ id }, _asker, skills: Skills) =>
      viewOf(skills, await requireCandidate(skills, id), true),
  }),

  'candidates.check': defineOperation({
    route: 'POST /v1/candidates/{id}/check',
    summary: "Run a candidate's validation and its replay suite",
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Candidate,
    handle: ({ id }, { principal, signal }, skills: Skills) =>
      skills.runs.run(async () => {
        const { core, spaces } = skills
        const review = await requireCandidate(skills, id)
        for (const put of await governedIn(skills, core.store, review)) {
          const findings = await core.jobs.stoppable(signal, (stop) =>
            examine(skills, review, put, stop).catch((error: unknown) => {
              throw stop.aborted
                ? new Refusal('unavailable', 'the check was stopped, and counts for nothing')
                : error
            }),
          )
          await core.transact(async (work) => {
            // It may have been decided, or forgotten, while the commands ran.
            await spaces.reviews.require({ get: (key) => work.getText(key) }, id)
            work.put(findingsKey(spaceNamed(review.space), put.key, id), findings)
            const { validation, replay } = findings
            const facts = {
              space: review.space,
              review: id,
              key: put.key,
              validation: validation?.status,
              replay: replay?.status,
            }
            work.audit('gates.checked', { ...facts, by: principal.name })
          })
        }
        return viewOf(skills, review, true)
      }),
  }),
}
