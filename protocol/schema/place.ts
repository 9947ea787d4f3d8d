import { isObject, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { type Budget, hashable } from './budget.ts'
import { pointerOf } from './failure.ts'

// Only a base for relative identifiers. Nothing is ever fetched.
const DEFAULT_URI = 'schema://local/'

// Far above the depth of any JSON that is let in; it bounds the walks up and down the schema.
const MAX_DEPTH = 256

/** A position in the schema document. There is one object for each, however it is reached. */
export class Place {
  readonly value: Json
  /** The nearest schema with an `$id`, or else the root: what `#` means here. */
  readonly resource: Place
  readonly uri: string
  readonly #budget: Budget
  readonly #parent: Place | undefined
  readonly #key: string
  readonly #depth: number
  #children: Map<string, Place> | undefined

  constructor(value: Json, budget: Budget, parent?: Place, key = '') {
    budget.spend(40)
    this.value = value
    this.#budget = budget
    this.#parent = parent
    this.#key = key
    this.#depth = parent ? parent.#depth + 1 : 0
    if (this.#depth > MAX_DEPTH) throw this.refusal('is nested too deep; move a part of it to $defs')
    this.resource = parent?.resource ?? this
    this.uri = parent?.uri ?? DEFAULT_URI
    const id = isObject(value) ? value.$id : undefined
    if (typeof id === 'string' && id !== '' && !id.startsWith('#')) {
      this.resource = this
      this.uri = this.absolute(id)
    }
  }

  child(key: string): Place | undefined {
    const { value } = this
    this.#budget.spend(10 + (key.length >> 2))
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return undefined
    const member = (value as Record<string, Json | undefined>)[key]
    if (member === undefined) return undefined
    this.#children ??= new Map()
    let child = this.#children.get(hashable(key))
    if (!child) {
      child = new Place(member, this.#budget, this, key)
      this.#children.set(hashable(key), child)
    }
    return child
  }

  /** The members of an object by name, or of an array by index. */
  members(): [string, Place][] {
    const { value } = this
    let keys: string[] = []
    if (isObject(value)) keys = this.#budget.sortedKeysOf(value)
    else if (Array.isArray(value)) {
      this.#budget.spend(value.length * 30)
      keys = value.map((_, index) => String(index))
    }
    const members: [string, Place][] = []
    for (const key of keys) {
      const child = this.child(key)
      if (child) members.push([key, child])
    }
    return members
  }

  /** Resolves a URI reference, and drops its fragment. */
  absolute(reference: string): string {
    // Encoding an international host name takes quadratic time.
    this.#budget.spend(300 + Math.ceil((reference.length + this.uri.length) ** 2 / 4))
    const uri = URL.canParse(reference, this.uri) ? new URL(reference, this.uri).href : reference
    return uri.split('#', 1)[0] as string
  }

  refusal(problem: string): Refusal {
    const path: string[] = []
    if (this.#parent) path.push(this.#key)
    for (let above = this.#parent; above && above.#parent; above = above.#parent) path.push(above.#key)
    const pointer = pointerOf(path.reverse())
    return new Refusal('invalid_schema', `${pointer ? `${pointer} in the schema` : 'the schema'} ${problem}`)
  }
}
