import { kindOf } from '../../../protocol/spaces/record.ts'
import type { Choices } from '../../core/store/store.ts'
import type { Filter } from '../filter.ts'
import type { Revision } from '../records.ts'

const BYTES = 64
const HASHED_LENGTH = 128
// A signature with this many values would let almost anything through, so the rest are not looked at.
const MAX_VALUES = 500

/** The three bits that stand for one value at one path. */
function bitsOf(path: string, value: string): number[] {
  const text = `${path}=${value.length}:${value.slice(0, HASHED_LENGTH)}`
  let hash = 0x811c9dc5
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193)
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b)
  hash ^= hash >>> 13
  return [hash & 511, (hash >>> 9) & 511, (hash >>> 18) & 511]
}

/** An array's members lie at the array's own path, and numbers are their text, as `matchesFilter` has it. */
function collect(value: unknown, path: string, found: number[][]): number[][] {
  if (value === undefined || found.length >= MAX_VALUES) return found
  if (Array.isArray(value)) for (const member of value) collect(member, path, found)
  else if (typeof value === 'object' && value !== null)
    for (const [name, member] of Object.entries(value)) collect(member, `${path}.${name}`, found)
  else found.push(bitsOf(path, typeof value === 'string' ? value : JSON.stringify(value)))
  return found
}

const valuesOf = ({ key, trust, writer, content }: Revision): number[][] =>
  collect({ kind: kindOf(key), trust, writer, content }, '', [])

/** The values that a match must all have, and the lists of which it must have one each. */
function demandsOf({ kinds, trusts, writer, tags, scope, where }: Filter): {
  all: number[][]
  choices: number[][][]
} {
  const all = collect(where, '.content', collect({ writer, content: { tags, scope } }, '', []))
  return {
    all,
    choices: [collect(kinds, '.kind', []), collect(trusts, '.trust', [])].filter((any) => any.length > 0),
  }
}

const ANY_MARK = '~'
const markOf = (bits: number[]): string => ANY_MARK + bits.reduce((sum, bit) => sum * 512 + bit).toString(36)

/** The same values as words, for a store that does the sifting itself. */
export function marksOf(revision: Revision): string[] {
  const values = valuesOf(revision)
  return values.length >= MAX_VALUES ? [ANY_MARK] : values.map(markOf)
}

export function marksWanted(filter: Filter): Choices[] {
  const { all, choices } = demandsOf(filter)
  const lists = choices.map((any) => any.map((bits) => [markOf(bits)]))
  return [...(all.length === 0 ? [] : [[all.map(markOf)]]), ...lists].map((any) => [...any, [ANY_MARK]])
}

/**
 * A Bloom filter of each slot's values. It tells which slots cannot match a filter, so that a search reads few
 * records in vain and no metadata need be kept in memory.
 */
export class Sieve {
  #bytes = new Uint8Array(0)

  set(slot: number, revision: Revision): void {
    const start = slot * BYTES
    if (start >= this.#bytes.length) {
      const grown = new Uint8Array(2 * (start + BYTES))
      grown.set(this.#bytes)
      this.#bytes = grown
    }
    const bytes = this.#bytes
    const values = valuesOf(revision)
    bytes.fill(values.length >= MAX_VALUES ? 0xff : 0, start, start + BYTES)
    for (const bits of values)
      for (const bit of bits)
        bytes[start + (bit >> 3)] = (bytes[start + (bit >> 3)] as number) | (1 << (bit & 7))
  }

  /** A test that every slot which matches the filter passes, and few others do. */
  testFor(filter: Filter): (slot: number) => boolean {
    const { all, choices } = demandsOf(filter)
    const needed = [...new Set(all.flat())]
    if (needed.length + choices.length === 0) return () => true
    const has = (slot: number, bits: number[]): boolean =>
      bits.every((bit) => (this.#bytes[slot * BYTES + (bit >> 3)] as number) & (1 << (bit & 7)))
    return (slot) => has(slot, needed) && choices.every((any) => any.some((bits) => has(slot, bits)))
  }
}
