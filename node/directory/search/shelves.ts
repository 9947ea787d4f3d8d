import { SlotSet } from './slot-set.ts'

const MAX_SHORT_LENGTH = 16

/** Sets of slots by key. Most keys have one slot or a few, for which a typed array is too dear. */
export class Shelves {
  readonly #sets = new Map<string, number | number[] | SlotSet>()

  get(key: string): SlotSet | undefined {
    const held = this.#sets.get(key)
    return held === undefined || held instanceof SlotSet
      ? held
      : SlotSet.of(typeof held === 'number' ? [held] : held)
  }

  /** Whether the key is new. */
  add(key: string, slot: number): boolean {
    const held = this.#sets.get(key)
    if (held === undefined) this.#sets.set(key, slot)
    else if (held instanceof SlotSet) held.add(slot)
    else {
      // `concat` leaves no spare room, as `push` would.
      const slots = (typeof held === 'number' ? [held] : held).concat(slot)
      this.#sets.set(key, slots.length > MAX_SHORT_LENGTH ? SlotSet.of(slots) : slots)
    }
    return held === undefined
  }

  /** Whether the key is gone with it. */
  delete(key: string, slot: number): boolean {
    const held = this.#sets.get(key)
    if (held instanceof SlotSet) {
      held.delete(slot)
      if (held.size > 0) return false
    } else if (Array.isArray(held) && held.length > 1) {
      held.splice(held.indexOf(slot), 1)
      return false
    }
    return this.#sets.delete(key)
  }
}
