import type { Match } from './gather.ts'

// An agent's further offers wait until every other agent has had its turn.
const OFFERS_AT_FIRST = 3

/**
 * The first `count` of matches that are in order, as the directories would choose them by turns. Anyone can sign a
 * thousand listings that match well, and a directory that gives those must not crowd out what the others gave.
 */
export function byTurns<One extends Match>(matches: One[], count: number): One[] {
  const seen = new Map<Match['lead'], number>()
  const isFurther = ({ lead }: Match): boolean =>
    (seen.set(lead, (seen.get(lead) ?? 0) + 1).get(lead) as number) > OFFERS_AT_FIRST
  const further = new Set(matches.filter(isFurther))
  const queues = new Map<string, One[]>()
  for (const match of [...matches.filter((one) => !further.has(one)), ...further]) {
    for (const directory of match.directories) {
      if (!queues.has(directory)) queues.set(directory, [])
      queues.get(directory)?.push(match)
    }
  }
  const chosen = new Set<One>()
  for (let turn = 0; turn < matches.length && chosen.size < count; turn++) {
    for (const { [turn]: match } of queues.values()) if (match && chosen.size < count) chosen.add(match)
  }
  return matches.filter((match) => chosen.has(match))
}
