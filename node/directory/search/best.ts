import { Cursor, END, type SlotSet } from './slot-set.ts'

/** The slots that have one word, by what it adds to their score, highest first. No slot is in two of them. */
export type Word = { set: SlotSet; worth: number }[]

export interface Quest<Agent> {
  /** A slot needs at least one. */
  words: Word[]
  /** A slot must be in one set of each. */
  filters: SlotSet[][]
  /** Whose offer a slot is, if it passes what the sets cannot say. */
  admit: (slot: number) => Agent | undefined
  count: number
}

export interface Scored<Agent> {
  agent: Agent
  score: number
}

interface Lane {
  cursor: Cursor
  worth: number
  word: number
}

/**
 * The lanes of which a slot must be in one to score above `bar`: all the others together cannot lift it there.
 * The longest are left out first. This is Turtle and Flood's MaxScore, with a list for each strength of a word.
 */
function leadersOf(longestFirst: Lane[], ceilings: number[], bar: number): Cursor[] {
  const ceiling = ceilings.reduce((sum, one) => sum + one, 0)
  const spared = ceilings.map(() => 0)
  let sparedSum = 0
  const leaders: Cursor[] = []
  for (const { cursor, worth, word } of longestFirst) {
    if (ceiling - (ceilings[word] as number) + worth <= bar) continue
    const rise = Math.max(0, worth - (spared[word] as number))
    if (sparedSum + rise > bar) leaders.push(cursor)
    else {
      sparedSum += rise
      ;(spared[word] as number) += rise
    }
  }
  return leaders
}

/** The first block from `from` in which every group has a member. */
function meet(groups: Cursor[][], from: number): number {
  let block = from
  for (let at = 0; at < groups.length && block !== END; ) {
    let next = END
    for (const cursor of groups[at] as Cursor[]) next = Math.min(next, cursor.reach(block))
    at = next === block || at === 0 ? at + 1 : 0
    block = next
  }
  return block
}

/** An agent stands once, by its best offer. Of equal scores, the one that came first stays ahead. */
function place<Agent>(best: Scored<Agent>[], agent: Agent, score: number, count: number): void {
  const before = best.findIndex((one) => one.agent === agent)
  if (before >= 0) {
    if ((best[before] as Scored<Agent>).score >= score) return
    best.splice(before, 1)
  }
  best.splice(best.findLastIndex((one) => one.score >= score) + 1, 0, { agent, score })
  if (best.length > count) best.pop()
}

const sizeOf = (sets: SlotSet[]): number => sets.reduce((sum, { size }) => sum + size, 0)

/**
 * The agents with the highest scores, exactly. It takes 32 slots at a step, visits only blocks that could beat the
 * last of those it has, and stops when none can. So its time does not follow the number of matches.
 */
export function bestOf<Agent>({ words, filters, admit, count }: Quest<Agent>): Scored<Agent>[] {
  const lanes = words.map((sets, word) =>
    sets.map(({ set, worth }) => ({ cursor: new Cursor(set), worth, word })),
  )
  const longestFirst = lanes.flat().sort((a, b) => b.cursor.set.size - a.cursor.set.size)
  const ceilings = words.map((sets) => sets[0]?.worth ?? 0)
  const ahead = ceilings.map((_, word) => ceilings.slice(word).reduce((sum, one) => sum + one, 0))
  const sieves = filters
    .toSorted((a, b) => sizeOf(a) - sizeOf(b))
    .map((sets) => sets.map((set) => new Cursor(set)))
  const best: Scored<Agent>[] = []
  const scores = new Int32Array(32)
  let bar = 0
  let block = 0

  /** Splits some slots of the block by each word in turn, and gives those that end above the bar. */
  const weigh = (slots: number, word: number, score: number): number => {
    if (score + (ahead[word] ?? 0) <= bar) return 0
    if (word === lanes.length) {
      for (let left = slots; left !== 0; left &= left - 1) scores[31 - Math.clz32(left & -left)] = score
      return slots
    }
    const most = score + (ahead[word + 1] ?? 0)
    let rest = slots
    let above = 0
    for (const { cursor, worth } of lanes[word] as Lane[]) {
      if (rest === 0 || most + worth <= bar) return above
      const having = rest & cursor.bitsAt(block)
      if (having !== 0) above |= weigh(having, word + 1, score + worth)
      rest &= ~having
    }
    return rest === 0 ? above : above | weigh(rest, word + 1, score)
  }

  let groups = [leadersOf(longestFirst, ceilings, bar), ...sieves]
  for (; (block = meet(groups, block)) !== END; block++) {
    let slots = -1
    for (let at = 0; at < groups.length && slots !== 0; at++) {
      let any = 0
      for (const cursor of groups[at] as Cursor[]) any |= cursor.bitsAt(block)
      slots &= any
    }
    const barBefore = bar
    for (let left = slots && weigh(slots, 0, 0); left !== 0; left &= left - 1) {
      const bit = 31 - Math.clz32(left & -left)
      const score = scores[bit] as number
      const agent = score > bar ? admit(block * 32 + bit) : undefined
      if (agent === undefined) continue
      place(best, agent, score, count)
      bar = best[count - 1]?.score ?? 0
    }
    if (bar > barBefore) groups = [leadersOf(longestFirst, ceilings, bar), ...sieves]
  }
  return best
}
