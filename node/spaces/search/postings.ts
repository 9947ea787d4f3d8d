const MAX_SHORT_LENGTH = 32

/** Most terms have one posting, and most postings belong to a few terms. A long list has its length in front. */
type List = number | number[] | Uint32Array

/** Lists of 32-bit numbers by term. Long ones lie off the heap, where the collector leaves no room around them. */
export class Postings {
  readonly #lists = new Map<string, List>()

  terms(): Iterable<string> {
    return this.#lists.keys()
  }

  get(term: string): number[] | Uint32Array {
    const list = this.#lists.get(term) ?? []
    if (typeof list === 'number') return [list]
    return Array.isArray(list) ? list : list.subarray(1, (list[0] as number) + 1)
  }

  set(term: string, postings: number[] | Uint32Array): void {
    const { length } = postings
    if (length === 0) this.#lists.delete(term)
    else if (length === 1) this.#lists.set(term, postings[0] as number)
    else if (length <= MAX_SHORT_LENGTH)
      this.#lists.set(term, Array.isArray(postings) ? postings : [...postings])
    else {
      const list = new Uint32Array(Math.ceil(length * 1.5))
      list[0] = length
      list.set(postings, 1)
      this.#lists.set(term, list)
    }
  }

  /** Adds to a term's list, if it has one. */
  append(term: string, posting: number): boolean {
    const list = this.#lists.get(term)
    if (list === undefined) return false
    if (!(list instanceof Uint32Array)) {
      this.set(term, ([] as number[]).concat(list, posting))
      return true
    }
    const length = (list[0] as number) + 1
    if (length === list.length) {
      this.set(term, list.subarray(1))
      return this.append(term, posting)
    }
    list[0] = length
    list[length] = posting
    return true
  }
}
