import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { SkillBody } from '../../protocol/skill.ts'
import { type Content, isOthers, TRUSTS } from '../../protocol/spaces/record.ts'
import type { Principal } from '../core/api/operation.ts'
import {
  type Author,
  findingsKey,
  finishErasing,
  type Outcome,
  type Put,
  type Review,
  readCurrent,
  readHead,
  refusalOf,
  type Space,
  type Turn,
} from '../spaces/index.ts'
import { digestOfPut, type Findings, governedIn } from './findings.ts'
import type { Skills } from './skills.ts'

export const Proposed = z.object({
  id: z.string().describe("The candidate's, which is that of its review"),
  space: z.string(),
  key: z.string(),
  digest: z.string().describe('Of its content, to which the results of its gates are bound'),
})
type Proposed = z.output<typeof Proposed>

interface Proposal {
  key: string
  content: Content
  /** Whose words they are, if not simply the proposer's. */
  author?: Author | undefined
  /** The candidate that this is an edit of. */
  replaces?: string | undefined
}

export const leastOf = (authors: Author[]): Author | undefined =>
  authors.toSorted((a, b) => TRUSTS.indexOf(b.trust) - TRUSTS.indexOf(a.trust))[0]

const proposerOf = ({ changes: [first] }: Review): string | undefined =>
  (first?.addedBy ?? first?.author)?.writer

async function requireEditable(
  skills: Skills,
  { from, space }: Turn,
  by: Principal,
  { key, replaces = '' }: Proposal,
): Promise<Review> {
  const { reviews, proposer } = skills.spaces
  const review = await reviews.require(from, replaces)
  const isOwn = by.scope === 'admin' || proposerOf(review) === proposer.authorOf(by).writer
  if (isOwn && review.space === space.name && review.changes.map((one) => one.key).join() === key)
    return review
  throw new Refusal('forbidden', `${replaces} is not a candidate of yours for ${key} alone`, {
    hint: 'Propose a new one.',
  })
}

type Body = z.output<typeof SkillBody>

/**
 * A body with what it leaves out taken from the candidate that it edits, or else from the record, so that new wording
 * does not drop a skill's files. `author` is whose words those are, if another party's.
 */
export async function completed(
  skills: Skills,
  space: Space,
  { key, replaces }: Pick<Proposal, 'key' | 'replaces'>,
  given: Body,
): Promise<{ body: Body; author?: Author | undefined }> {
  const { store } = skills.core
  const review = replaces === undefined ? undefined : await skills.spaces.reviews.require(store, replaces)
  const edited = review?.space === space.name ? (await governedIn(skills, store, review))[0] : undefined
  const base = edited === undefined ? await readCurrent(store, space, key) : { ...edited, ...edited.author }
  const { files = {}, ...body } = { ...SkillBody.safeParse(base?.content.body).data, ...given }
  const hasFiles = Object.keys(files).length > 0
  const { writer = '', trust = 'owner' } = base ?? {}
  const keepsOthers = hasFiles && given.files === undefined && isOthers(trust)
  return { body: hasFiles ? { ...body, files } : body, author: keepsOthers ? { writer, trust } : undefined }
}

/** One that waits already with this very content, so that a repeated request adds nothing. */
async function findSame(
  skills: Skills,
  { from, space }: Turn,
  put: Put,
  { writer, trust }: Author,
): Promise<string | undefined> {
  for await (const review of skills.spaces.reviews.all(space)) {
    const [only, second] = review.changes
    if (
      second !== undefined ||
      only?.key !== put.key ||
      only.onRevision !== put.ifRevision ||
      proposerOf(review) !== writer ||
      TRUSTS.indexOf(only.author.trust) < TRUSTS.indexOf(trust)
    )
      continue
    const [waiting] = await governedIn(skills, from, review)
    if (waiting !== undefined && digestOfPut(waiting) === digestOfPut(put)) return review.id
  }
  return undefined
}

/**
 * Makes a candidate, through the kernel's quarantine. An edit is a new candidate in place of the old one, so whoever
 * approves an id approves exactly what they were shown under it.
 */
export async function propose(
  skills: Skills,
  space: Space,
  principal: Principal,
  proposal: Proposal,
): Promise<Proposed> {
  const { queue, proposer, reviews } = skills.spaces
  const { key, content, replaces } = proposal
  const answer = await queue.runAlone(space, async (turn) => {
    const { work, from } = turn
    const old = replaces === undefined ? undefined : await requireEditable(skills, turn, principal, proposal)
    // An edit does not make another's words the editor's.
    const authors = [
      proposer.authorOf(principal),
      proposal.author,
      principal.scope === 'admin' ? old?.changes[0]?.author : undefined,
    ]
    const author = leastOf(authors.filter((one) => one !== undefined)) as Author
    const ifRevision = (await readHead(from, space, key))?.revision ?? 0
    const put: Put = {
      op: 'put',
      key,
      content,
      ifRevision,
      author: author === authors[0] ? undefined : author,
    }
    const same = await findSame(skills, turn, put, author)
    const outcome =
      same === undefined ? await proposer.propose(turn, { principal }, { steps: [put] }) : undefined
    const id = same ?? outcome?.review
    if (id === undefined) return refusalOf(outcome as Outcome)
    if (old !== undefined && old.id !== id) {
      const found = await work.get<Findings>(findingsKey(space, key, old.id))
      if (found !== undefined && same === undefined)
        work.put(findingsKey(space, key, id), { digest: found.digest, gates: found.gates, at: found.at })
      await reviews.close(turn, old, 'replaced', principal.name)
    }
    const [waiting = put] = await governedIn(skills, from, await reviews.require(from, id))
    return { id, space: space.name, key, digest: digestOfPut(waiting) }
  })
  if (replaces !== undefined) await finishErasing(skills.spaces, space)
  // Thrown once the turn is over, since a rejection has a receipt to store too.
  if (answer instanceof Refusal) throw answer
  return answer
}
