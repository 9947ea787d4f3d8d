// The rule by which a worker is picked, which docs/guides/hiring.md#hiring gives in words.
import { formatDuration } from '../../config/units.ts'
import { quote } from '../../did/refusal.ts'
import { FREE, readPrice } from '../../protocol/price.ts'

/** An offer as it was listed, or as its terms give it. */
export interface Bid {
  relevance: number
  /** The words of the query that it lacks. */
  missing: string[]
  price: string
  deadlineMs: number
  reputation: number
}

type Test = [name: string, lowestFirst: (a: Bid, b: Bid) => number]

const POOR_REPUTATION = 0.3
const CLOSE_RELEVANCE = 0.8

/** Whether an offer has enough of the query's words to be trusted with the task. `fewest` is what the best lacks. */
export function isRelevant({ missing }: Pick<Bid, 'missing'>, words: number, fewest: number): boolean {
  const has = words - missing.length
  return missing.length === fewest ? has * 3 >= words : has * 2 > words
}

const percent = ({ reputation }: Bid): number => Math.max(1, Math.round(reputation * 100))

function testsFor(bids: Bid[], wantedMs: number): Test[] {
  const by =
    (value: (bid: Bid) => number | boolean): Test[1] =>
    (a, b) =>
      Number(value(a)) - Number(value(b))
  const best = Math.max(...bids.map(({ relevance }) => relevance))
  // Currencies are never converted, so each is ranked by itself, in the order in which they come.
  const currencies = [FREE, ...bids.map(({ price }) => price)].map((price) => readPrice(price).currency)
  const cost = (bid: Bid, other: Bid): bigint => readPrice(bid.price).units * BigInt(percent(other))
  return [
    ['reputation', by(({ reputation }) => reputation < POOR_REPUTATION)],
    ['relevance', by(({ missing }) => missing.length)],
    ['relevance', by(({ relevance }) => relevance < best * CLOSE_RELEVANCE)],
    ['deadline', by(({ deadlineMs }) => deadlineMs > wantedMs)],
    ['price', by(({ price }) => price !== FREE)],
    ['currency', by(({ price }) => currencies.indexOf(readPrice(price).currency))],
    ['price for its reputation', (a, b) => Number(cost(a, b) - cost(b, a))],
    ['reputation', by((bid) => -percent(bid))],
    ['deadline', by(({ deadlineMs }) => deadlineMs)],
  ]
}

/** Best first, each with the reason for its place. `wantedMs` is the task's own deadline. */
export function rank<One extends Bid>(
  bids: One[],
  wantedMs: number = Number.POSITIVE_INFINITY,
): (One & { why: string })[] {
  const tests = testsFor(bids, wantedMs)
  const decider = (a: Bid, b: Bid): Test | undefined => tests.find(([, compare]) => compare(a, b) !== 0)
  const ranked = bids.toSorted((a, b) => decider(a, b)?.[1](a, b) ?? 0)
  return ranked.map((bid, at) => {
    const rival = ranked[at === 0 ? 1 : at - 1]
    const [name] = (rival && decider(bid, rival)) ?? []
    const how = name === undefined ? 'in a tie' : `${at === 0 ? 'ahead' : 'behind'} on ${name}`
    const place = rival ? `${at + 1} of ${ranked.length} that fit, ${how}` : 'the only one that fit'
    return { ...bid, why: `${place}: ${factsOf(bid)}` }
  })
}

export const lacks = ({ missing }: Pick<Bid, 'missing'>): string =>
  `its offer does not mention ${missing.map((word) => quote(word, 40)).join(', ')}`

function factsOf(bid: Bid): string {
  const { price, deadlineMs, reputation, missing } = bid
  const facts = `${price === FREE ? 'free' : price}, within ${formatDuration(deadlineMs)}, reputation ${reputation.toFixed(2)}`
  return missing.length === 0 ? facts : `${facts}; ${lacks(bid)}`
}
