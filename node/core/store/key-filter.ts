const FIRST_BITS = 2 ** 20
// With 16 bits a key and four probes, about one absent key in 400 is taken for present.
const BITS_PER_KEY = 16
const PROBES = 4

/** A Bloom filter that grows: it may claim a key that it was never given, but never denies one that it was. */
export class KeyFilter {
  /** How many keys have been added. */
  size = 0
  readonly #layers = [new Uint8Array(FIRST_BITS / 8)]
  #room = FIRST_BITS / BITS_PER_KEY

  add(key: string): void {
    let layer = this.#layers.at(-1) as Uint8Array
    if (this.size++ === this.#room) {
      this.#layers.push((layer = new Uint8Array(layer.length * 4)))
      this.#room += (layer.length * 8) / BITS_PER_KEY
    }
    const hash = hashOf(key)
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = bitOf(hash, probe, layer)
      layer[bit >>> 3] = (layer[bit >>> 3] as number) | (1 << (bit & 7))
    }
  }

  mayHave(key: string): boolean {
    const hash = hashOf(key)
    return this.#layers.some((layer) => {
      for (let probe = 0; probe < PROBES; probe++) {
        const bit = bitOf(hash, probe, layer)
        if (((layer[bit >>> 3] as number) & (1 << (bit & 7))) === 0) return false
      }
      return true
    })
  }
}

// FNV-1a. It need not resist anyone: a collision only costs the read that it would have saved.
function hashOf(key: string): number {
  let hash = 0x811c9dc5 | 0
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193)
  return hash
}

function bitOf(hash: number, probe: number, layer: Uint8Array): number {
  const mixed = Math.imul(hash ^ (hash >>> 15) ^ Math.imul(probe, 0x9e3779b1), 0x85ebca6b)
  return ((mixed ^ (mixed >>> 13)) >>> 0) % (layer.length * 8)
}
