import { isObject } from '../../did/json.ts'
import type { Budget } from './budget.ts'
import { quoted } from './failure.ts'
import type { Place } from './place.ts'

export const HOLD_SCHEMAS_BY_NAME = new Set([
  '$defs',
  'definitions',
  'dependencies',
  'dependentSchemas',
  'patternProperties',
  'properties',
])

export const HOLD_SCHEMAS = new Set([
  'additionalItems',
  'additionalProperties',
  'allOf',
  'anyOf',
  'contains',
  'else',
  'if',
  'items',
  'not',
  'oneOf',
  'prefixItems',
  'propertyNames',
  'then',
  'unevaluatedItems',
  'unevaluatedProperties',
])

/** Finds what a `$ref` names, within the one document. */
export class References {
  readonly #root: Place
  readonly #budget: Budget
  /** By `$id` and anchor; `null` where two schemas claim a name. Most documents never need it. */
  #named: Map<string, Place | null> | undefined

  constructor(root: Place, budget: Budget) {
    this.#root = root
    this.#budget = budget
  }

  resolve(ref: Place): Place {
    const text = ref.value
    if (typeof text !== 'string') throw ref.refusal('must be a string, such as "#/$defs/name"')
    this.#budget.spend(50 + text.length * 4)
    const hash = text.includes('#') ? text.indexOf('#') : text.length
    const resource = hash === 0 ? ref.resource : this.#find(ref.absolute(text), '', ref)
    if (!resource) {
      throw ref.refusal(
        `names another document, ${quoted(text, 80)}, and none is ever fetched; copy that schema into $defs`,
      )
    }
    const fragment = decode(text.slice(hash + 1), ref)
    const isPointer = fragment === '' || fragment.startsWith('/')
    const target = isPointer ? follow(resource, fragment) : this.#find(resource.uri, fragment, ref)
    if (target) return target
    throw ref.refusal(`names ${quoted(text, 80)}, which does not exist; define it, or correct the reference`)
  }

  #find(uri: string, anchor: string, ref: Place): Place | undefined {
    if (!this.#named) {
      this.#named = new Map()
      this.#index(this.#root)
    }
    const found = this.#named.get(this.#nameOf(uri, anchor))
    if (found === null) throw ref.refusal('could mean two schemas; give each its own $id or $anchor')
    return found
  }

  #index(place: Place): void {
    const schema = place.value
    if (!isObject(schema)) return
    // Draft-07 writes an anchor as the fragment of `$id`.
    const idAnchor = typeof schema.$id === 'string' ? schema.$id.split('#', 2)[1] : undefined
    for (const anchor of [schema.$anchor, schema.$dynamicAnchor, idAnchor]) {
      if (typeof anchor === 'string' && anchor !== '') this.#register(place, anchor)
    }
    if (place.resource === place) this.#register(place, '')
    for (const keyword of this.#budget.sortedKeysOf(schema)) {
      const byName = HOLD_SCHEMAS_BY_NAME.has(keyword)
      const child = byName || HOLD_SCHEMAS.has(keyword) ? place.child(keyword) : undefined
      if (!child) continue
      if (!byName && !Array.isArray(child.value)) this.#index(child)
      else for (const [, member] of child.members()) this.#index(member)
    }
  }

  #register(place: Place, anchor: string): void {
    const name = this.#nameOf(place.uri, anchor)
    const earlier = this.#named?.get(name)
    this.#named?.set(name, earlier === undefined || earlier === place ? place : null)
  }

  #nameOf(uri: string, anchor: string): string {
    this.#budget.spend(30 + uri.length + anchor.length)
    return `${uri}#${anchor}`
  }
}

function decode(fragment: string, ref: Place): string {
  try {
    return decodeURIComponent(fragment)
  } catch {
    throw ref.refusal('has a broken percent escape; write a percent sign as %25')
  }
}

function follow(from: Place, pointer: string): Place | undefined {
  let place: Place | undefined = from
  for (const token of pointer.split('/').slice(1)) {
    place = place.child(token.includes('~') ? token.replaceAll('~1', '/').replaceAll('~0', '~') : token)
    if (!place) return undefined
  }
  return place
}
