import type { JsonObject } from '../../did/json.ts'
import type { Refusal } from '../../did/refusal.ts'

/**
 * Work is counted in steps, never in time, so two nodes agree on what is too large. Each charge is sized so
 * that a step takes about 10 ns. No charge may depend on the order of an object's keys, on object
 * identity or on an earlier call: those differ between the sender of a value and its receiver.
 */
const MAX_STEPS = 10_000_000

// Ten subschemas for each level of the deepest value, and far less than the stack holds.
const MAX_NESTING = 640

// From about this size V8 keeps an object as a hash table, and has to sort it to list its keys.
const MANY_KEYS = 100

/** What one compilation or one validation may still spend. */
export class Budget {
  #steps = MAX_STEPS
  #nesting = 0
  readonly #refusal: () => Refusal

  constructor(refusal: () => Refusal) {
    this.#refusal = refusal
  }

  spend(steps: number): void {
    this.#steps -= steps
    if (this.#steps < 0) throw this.#refusal()
  }

  enter(steps: number): void {
    this.spend(steps)
    if (++this.#nesting > MAX_NESTING) throw this.#refusal()
  }

  leave(): void {
    this.#nesting--
  }

  /** Lists an object's keys, and pays for looking each of them up once. */
  keysOf(object: JsonObject): string[] {
    const keys = Object.keys(object)
    let steps = 3 + keys.length * (keys.length < MANY_KEYS ? 3 : 35)
    for (const key of keys) steps += surchargeFor(key)
    this.spend(steps)
    return keys
  }

  has(object: JsonObject, name: string): boolean {
    this.spend(4 + surchargeFor(name))
    return Object.hasOwn(object, name)
  }

  sortedKeysOf(object: JsonObject): string[] {
    const keys = this.keysOf(object)
    if (keys.length < 2) return keys
    this.spend(keys.length * 4 * (32 - Math.clz32(keys.length)))
    return keys.sort()
  }
}

/**
 * A name as the key of a `Map` or `Set`. V8 hashes a string of digits without its secret seed, so a stranger
 * could choose thousands that collide.
 */
export function hashable(name: string): string {
  return startsLikeNumber(name) ? `:${name}` : name
}

// V8 stores a key such as "17" as a number, and converts it at each use.
function surchargeFor(key: string): number {
  return (key.length >> 3) + (startsLikeNumber(key) ? 15 : 0)
}

// The colon follows the digits in ASCII, and is included so that `hashable` keeps "1" apart from ":1".
function startsLikeNumber(name: string): boolean {
  const first = name.charCodeAt(0)
  return first >= 0x30 && first <= 0x3a
}
