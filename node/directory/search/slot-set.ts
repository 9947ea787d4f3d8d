/** After the last block. */
export const END = 0x7fffffff

/** A set of small numbers, in blocks of 32. Only blocks with a member take room, so it suits rare and common words. */
export class SlotSet {
  /** By rising block: its number, then a bit for each member. */
  pairs = new Int32Array(8)
  /** How much of `pairs` is in use. */
  length = 0
  size = 0

  static of(slots: Iterable<number>): SlotSet {
    const set = new SlotSet()
    for (const slot of slots) set.add(slot)
    return set
  }

  /** The slot must not be in it. */
  add(slot: number): void {
    const block = slot >> 5
    const at = this.#place(block)
    if (at === this.length || this.pairs[at] !== block) {
      if (this.length === this.pairs.length) this.#resize()
      if (at < this.length) this.pairs.copyWithin(at + 2, at, this.length)
      this.pairs[at] = block
      this.pairs[at + 1] = 0
      this.length += 2
    }
    ;(this.pairs[at + 1] as number) |= 1 << slot
    this.size++
  }

  /** The slot must be in it. */
  delete(slot: number): void {
    const at = this.#place(slot >> 5)
    this.size--
    if (((this.pairs[at + 1] as number) &= ~(1 << slot)) !== 0) return
    this.pairs.copyWithin(at, at + 2, this.length)
    this.length -= 2
    if (this.length * 4 < this.pairs.length) this.#resize()
  }

  #place(block: number): number {
    // Most are added at the end.
    const last = this.length - 2
    if (last < 0 || (this.pairs[last] as number) < block) return this.length
    return this.pairs[last] === block ? last : seek(this, 0, block)
  }

  #resize(): void {
    const pairs = new Int32Array(2 * Math.ceil(this.length * 0.75) + 2)
    pairs.set(this.pairs.subarray(0, this.length))
    this.pairs = pairs
  }
}

/** Where the first block that is not below `block` lies, at or after `from`. It gallops, so near is cheap. */
function seek({ pairs, length }: SlotSet, from: number, block: number): number {
  let low = from
  let high = from
  for (let step = 2; high < length && (pairs[high] as number) < block; step *= 2) {
    low = high + 2
    high += step
  }
  if (high > length) high = length
  while (low < high) {
    const middle = ((low + high) >> 2) << 1
    if ((pairs[middle] as number) < block) low = middle + 2
    else high = middle
  }
  return low
}

/** Walks a set from its first block to its last. The set must not change meanwhile. */
export class Cursor {
  readonly set: SlotSet
  #at = 0
  #block = -1

  constructor(set: SlotSet) {
    this.set = set
  }

  /** Moves to the first block with a member that is not before `block`, and gives its number. */
  reach(block: number): number {
    if (this.#block >= block) return this.#block
    this.#at = seek(this.set, this.#at, block)
    return (this.#block = this.#at < this.set.length ? (this.set.pairs[this.#at] as number) : END)
  }

  bitsAt(block: number): number {
    return this.reach(block) === block ? (this.set.pairs[this.#at + 1] as number) : 0
  }
}
