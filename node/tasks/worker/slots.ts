import type { Offer } from '../offers.ts'

function setOf(sets: Map<string, Set<string>>, name: string): Set<string> {
  let set = sets.get(name)
  if (set === undefined) sets.set(name, (set = new Set()))
  return set
}

/** For each offer, the tasks that wait in order and the leases that fill its places. */
export class Slots {
  readonly #waiting = new Map<string, Set<string>>()
  readonly #taken = new Map<string, Set<string>>()

  waiting(capability: string): Set<string> {
    return setOf(this.#waiting, capability)
  }

  taken(capability: string): Set<string> {
    return setOf(this.#taken, capability)
  }

  hasRoom({ name, concurrency }: Offer): boolean {
    return this.taken(name).size < concurrency
  }

  /** Takes the task that has waited longest off the queue, if there is a place for it. */
  next(offer: Offer): string | undefined {
    if (!this.hasRoom(offer)) return undefined
    const waiting = this.waiting(offer.name)
    const [id] = waiting
    if (id !== undefined) waiting.delete(id)
    return id
  }
}
