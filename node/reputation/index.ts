import type { Directory } from '../directory/index.ts'
import { Circle } from './circle.ts'
import { Dealings } from './dealings.ts'
import { rate, ratingKind } from './host/intake.ts'
import { ratings } from './host/select.ts'
import { pruneRatings } from './host/shelf.ts'
import { scoreOperations } from './operations.ts'
import type { Parts } from './parts.ts'
import { addPublisher } from './publisher.ts'
import { rateOperations } from './rate.ts'
import { type Score, scoresOf } from './score.ts'

export { Score } from './score.ts'

export const reputationOperations = { ...rateOperations, ...scoreOperations }

export interface Reputation {
  /** In the order of `workers`. A directory that has not answered in time is left out. */
  scores(workers: string[], directories: string[], withinMs: number): Promise<Score[]>
}

export async function addReputation(directory: Directory): Promise<Reputation> {
  const { core, tasks } = directory
  const parts: Parts = { core, directory, circle: new Circle(directory), dealings: new Dealings(core) }
  await parts.circle.rules.load(core.store)
  await parts.dealings.load(tasks)
  core.api.add(reputationOperations, parts)
  addPublisher(parts)
  directory.addMethod(rate, parts)
  directory.addMethod(ratings, directory)
  directory.feed.add(ratingKind(parts))
  core.retention.add((_cutoffMs, nowMs) => pruneRatings(directory, nowMs))
  return { scores: (...given) => scoresOf(parts, ...given) }
}
