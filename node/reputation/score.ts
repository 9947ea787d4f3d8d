import { z } from 'zod'
import { MAX_PER_RATER } from '../../protocol/rating.ts'
import type { Counts } from './dealings.ts'
import { scoresGiven } from './given.ts'
import { type Counted, type Heard, Inquiry } from './inquiry.ts'
import type { Parts } from './parts.ts'

const Voice = z.object({
  did: z.string(),
  name: z.string().optional(),
  why: z.enum(['saved', 'rule', 'member']),
  rule: z.string().optional(),
  scores: z.array(z.number()).describe('Its latest, whose mean is its one voice'),
  unanchored: z
    .boolean()
    .optional()
    .describe(
      "The worker's domain does not show a receipt's key, so only this rater vouches for that receipt",
    ),
})
type Voice = z.output<typeof Voice>

const Part = z.object({
  of: z.enum(['prior', 'tasks', 'scores', 'raters']),
  worth: z.number().describe('From 0 to 1'),
  weight: z.number(),
})
type Part = z.output<typeof Part>

export const Score = z.object({
  value: z.number().describe('From 0 to 1. One of whom nothing trusted is known has 0.5'),
  reasons: z.array(z.string()).describe('Why, a sentence each. They name nobody'),
  parts: z.array(Part).describe('The value is their weighted mean'),
  own: z.object({
    completed: z.number(),
    late: z.number(),
    failed: z.number(),
    invalid: z.number(),
    scores: z.array(z.number()).describe("This node's latest ratings"),
  }),
  raters: z.array(Voice).describe('Who counted, and why. It is empty for an agent token'),
  ignored: z.object({
    untrusted: z.number().describe("Mostly on the directories' word"),
    invalid: z.number(),
    unchecked: z.number().describe('There was no room or time for them, or a host did not answer'),
  }),
})
export type Score = z.output<typeof Score>

// Weights, in raters. The prior keeps one rating from being perfection, and hearsay never outweighs experience.
const PRIOR: Part = { of: 'prior', worth: 0.5, weight: 2 }
const OWN_TASK = { each: 1, most: 5 }
const OWN_RATING = { each: 3, most: 9 }
const RATER = { each: 1, most: 8 }
const LATE_WORTH = 0.25

const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0)
const mean = (numbers: number[]): number => sum(numbers) / numbers.length
const worthOf = (scores: number[]): number => (mean(scores) - 1) / 4
const tasksIn = ({ completed, late, failed, invalid }: Counts): number => completed + late + failed + invalid
const some = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`

type Facts = Pick<Score, 'own' | 'raters' | 'ignored'>

function partsOf({ own, raters }: Facts): Part[] {
  const part = (of: Part['of'], count: number, { each, most }: typeof RATER, worth: number): Part[] =>
    count === 0 ? [] : [{ of, worth, weight: Math.min(count * each, most) }]
  return [
    PRIOR,
    ...part('tasks', tasksIn(own), OWN_TASK, (own.completed + own.late * LATE_WORTH) / tasksIn(own)),
    ...part('scores', own.scores.length, OWN_RATING, worthOf(own.scores)),
    ...part('raters', raters.length, RATER, mean(raters.map(({ scores }) => worthOf(scores)))),
  ]
}

function weigh(parts: Part[]): number {
  const value = sum(parts.map(({ worth, weight }) => worth * weight)) / sum(parts.map(({ weight }) => weight))
  return Math.round(value * 1000) / 1000
}

const GROUNDS: Record<Voice['why'], (count: number) => string> = {
  saved: (count) => some(count, 'saved peer'),
  rule: (count) => `${count} by a rule`,
  member: (count) => some(count, 'fellow member'),
}

function explain({ own, raters, ignored }: Facts, unanswered: number): string[] {
  const outOfFive = (score: number): string => `${Number(score.toFixed(1))} out of 5`
  const grounds = Object.entries(GROUNDS).flatMap(([why, say]) => {
    const count = raters.filter((one) => one.why === why).length
    return count === 0 ? [] : [say(count)]
  })
  const counted = [
    tasksIn(own) > 0 &&
      `Of this node's ${some(tasksIn(own), 'task')} there, ${own.completed} completed in time, ${own.late} ran late, ${own.failed} failed and ${own.invalid} had an invalid output.`,
    own.scores.length > 0 &&
      `This node gave it ${outOfFive(mean(own.scores))}, in ${some(own.scores.length, 'rating')}.`,
    raters.length > 0 &&
      `${some(raters.length, 'trusted rater')} gave it ${outOfFive(mean(raters.map(({ scores }) => mean(scores))))}: ${grounds.join(', ')}.`,
  ].filter((reason) => reason !== false)
  const unanchored = raters.filter((one) => one.unanchored).length
  return [
    ...(counted.length > 0
      ? counted
      : ['This node has no record of it, and no rating by anyone whom it trusts.']),
    unanchored > 0 &&
      `The receipts of ${some(unanchored, 'rater')} are under keys that the worker's domain does not show, so they rest on the rater's word.`,
    ignored.untrusted > 0 &&
      `Ignored: ${some(ignored.untrusted, 'rating')} by raters whom this node has no reason to trust.`,
    ignored.invalid > 0 &&
      `Ignored: ${some(ignored.invalid, 'rating')} whose signature, receipt or credential does not hold.`,
    ignored.unchecked > 0 &&
      `Not counted: ${some(ignored.unchecked, 'rating')} that could not be checked now.`,
    unanswered > 0 && `${unanswered} ${unanswered === 1 ? 'directory' : 'directories'} gave no answer.`,
  ].filter((reason) => reason !== false)
}

/** One for each party, whatever DIDs it has had, with one rating for each of its latest tasks. */
function voicesOf({ core, directory }: Parts, counted: Counted[]): Voice[] {
  const byRater = new Map<string, Map<string, Counted>>()
  for (const one of counted.toSorted((a, b) => b.seq - a.seq || a.score - b.score)) {
    const did = core.lineage.latest(one.rater)
    const byTask = byRater.get(did) ?? new Map<string, Counted>()
    if (!byTask.has(one.task) && byTask.size < MAX_PER_RATER) byRater.set(did, byTask.set(one.task, one))
  }
  return [...byRater].map(([did, byTask]) => {
    const all = [...byTask.values()]
    const { why, rule } = all[0] as Counted
    const unanchored = all.some(({ isAnchored }) => !isAnchored) || undefined
    const name = directory.identity.peers.nameOf(did)
    return { did, name, why, rule, scores: all.map(({ score }) => score), unanchored }
  })
}

async function scoreOf(parts: Parts, worker: string, inquiry: Inquiry): Promise<Score> {
  const { core, dealings } = parts
  const heard = core.lineage.namesOf(worker).flatMap((name) => inquiry.heard.get(name) ?? [])
  const verdicts = heard.flatMap((one) => [...one.verdicts.values()])
  const countOf = (verdict: string): number => verdicts.filter((one) => one === verdict).length
  // Federated directories hold the same ratings, so their counts are not added up.
  const most = (pick: (one: Heard) => Map<string, number>): number =>
    sum(heard.map((one) => Math.max(0, ...pick(one).values())))
  const counted = verdicts.filter((one) => typeof one === 'object')
  const raters = voicesOf(parts, counted)
  const ignored = {
    untrusted: most(({ untrusted }) => untrusted),
    invalid: countOf('invalid'),
    unchecked: countOf('unchecked') + most(({ leftOut }) => leftOut),
  }
  const own = { ...(await dealings.of(worker)), scores: await scoresGiven(core, worker) }
  const facts = { own, raters, ignored }
  const weighed = partsOf(facts)
  return { value: weigh(weighed), reasons: explain(facts, inquiry.unanswered.size), parts: weighed, ...facts }
}

export async function scoresOf(
  parts: Parts,
  workers: string[],
  directories: string[],
  withinMs: number,
): Promise<Score[]> {
  if (workers.length === 0) return []
  const inquiry = new Inquiry(parts)
  await inquiry.run(workers, directories, withinMs)
  return Promise.all(workers.map((worker) => scoreOf(parts, worker, inquiry)))
}
