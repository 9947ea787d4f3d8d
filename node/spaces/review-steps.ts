import type { Content } from '../../protocol/spaces/record.ts'
import type { Put, Remove } from './draft.ts'
import { onLatest } from './mergeable.ts'
import type { Getter } from './records.ts'
import { type Review, readCandidate } from './reviews.ts'
import { spaceNamed } from './space.ts'
import type { Spaces } from './spaces.ts'

/** What a review's approval would propose. */
export async function stepsOf(spaces: Spaces, from: Getter, review: Review): Promise<(Put | Remove)[]> {
  const steps: (Put | Remove)[] = []
  for (const { op, key, onRevision: ifRevision, effect, author, addedBy } of review.changes) {
    const common = { key, ifRevision, effect, isReviewed: true }
    if (op === 'remove') steps.push({ op, ...common })
    else {
      const content = (await readCandidate(from, review, key)) as Content
      const put: Put = { op, ...common, author, addedBy, content }
      steps.push(await onLatest(spaces, { from, space: spaceNamed(review.space) }, put))
    }
  }
  return steps
}
