import { pace } from '../../core/pace.ts'
import type { Catalogue, Entry } from './catalogue.ts'

const CHUNK_SLOTS = 256

/** One byte a dimension. Only the direction is kept, which is all that a cosine needs. */
export function quantize(vector: Float32Array): Int8Array {
  const largest = vector.reduce((most, value) => Math.max(most, Math.abs(value)), 0)
  return new Int8Array(vector.map((value) => Math.round((value / largest) * 127)))
}

/** The vectors of a catalogue's slots, all of one length. */
export class Vectors {
  readonly dimensions: number
  readonly #chunks: Int8Array[] = []
  readonly #lengths: number[] = []
  /** A slot that is used again must not inherit a vector. */
  readonly #owners: (Entry | undefined)[] = []

  constructor(dimensions: number) {
    this.dimensions = dimensions
  }

  has(entry: Entry): boolean {
    return this.#owners[entry.slot] === entry
  }

  set(entry: Entry, vector: Int8Array): void {
    const { slot } = entry
    // Writing far past its end would turn an array into a dictionary.
    while (this.#owners.length <= slot) this.#lengths[this.#owners.push(undefined) - 1] = 0
    const chunk = (this.#chunks[Math.floor(slot / CHUNK_SLOTS)] ??= new Int8Array(
      CHUNK_SLOTS * this.dimensions,
    ))
    chunk.set(vector, (slot % CHUNK_SLOTS) * this.dimensions)
    this.#lengths[slot] = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0))
    this.#owners[slot] = entry
  }

  /** The cosine of a unit vector to each entry in play, and zero for the others. */
  async compare(query: Float32Array, catalogue: Catalogue, inPlay: Uint8Array): Promise<Float32Array> {
    const cosines = new Float32Array(inPlay.length)
    for (let slot = 0; slot < inPlay.length; slot++) {
      if (slot % CHUNK_SLOTS === 0) await pace()
      if (inPlay[slot] && this.has(catalogue.entryAt(slot))) cosines[slot] = this.#cosine(query, slot)
    }
    return cosines
  }

  #cosine(query: Float32Array, slot: number): number {
    const chunk = this.#chunks[Math.floor(slot / CHUNK_SLOTS)] as Int8Array
    const start = (slot % CHUNK_SLOTS) * query.length
    let sum = 0
    for (let at = 0; at < query.length; at++) sum += (query[at] as number) * (chunk[start + at] as number)
    return sum / (this.#lengths[slot] as number)
  }
}
