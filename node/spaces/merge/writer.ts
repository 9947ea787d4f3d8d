// Writes JSON into a document with as few operations as will do, since each may override someone else's.
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { align } from './align.ts'
import type { Backend, Container } from './backend.ts'
import { jsonOf } from './body.ts'
import type { Containers } from './containers.ts'

/** Each container that devices can share costs an actor for good, so one job's values get only so many. */
const MAX_SHARED = 64

type Nested = Json[] | JsonObject
type Scalar = Exclude<Json, Nested>

export class Writer {
  readonly #doc: Backend
  readonly #containers: Containers
  /** Filled level by level, so that the containers nearest the top are the shared ones. */
  readonly #todo: [id: string, value: Nested][] = []
  #shared = 0

  constructor(doc: Backend, containers: Containers) {
    this.#doc = doc
    this.#containers = containers
  }

  set(object: string, name: string, value: Json): void {
    this.#member(object, name, value)
    this.#drain()
  }

  update(id: string, value: Nested): void {
    this.#todo.push([id, value])
    this.#drain()
  }

  insert(list: string, index: number, value: Json): void {
    if (isNested(value)) this.#fill(this.#doc.insertObject(list, index, emptyLike(value)), value)
    else this.#doc.insert(list, index, value, datatypeOf(value))
  }

  #drain(): void {
    for (const [id, value] of this.#todo) {
      if (isObject(value)) this.#members(id, value)
      else this.#items(id, value)
    }
    this.#todo.length = 0
  }

  #members(object: string, value: JsonObject): void {
    for (const name of this.#doc.keys(object)) if (!Object.hasOwn(value, name)) this.#doc.delete(object, name)
    for (const [name, member] of Object.entries(value)) this.#member(object, name, member)
  }

  #member(object: string, name: string, value: Json): void {
    const held = this.#doc.getWithType(object, name)
    if (!isNested(value)) {
      // Compared as JSON, so that text, counters and dates stay what they are when a body is put back.
      if (!held || jsonOf(this.#doc, held) !== value) this.#doc.put(object, name, value, datatypeOf(value))
      return
    }
    const type: Container = isObject(value) ? 'map' : 'list'
    if (held?.[0] === type) this.#todo.push([held[1] as string, value])
    else if (this.#shared++ < MAX_SHARED) this.#todo.push([this.#containers.make(object, name, type), value])
    else this.#fill(this.#doc.putObject(object, name, emptyLike(value)), value)
  }

  #items(list: string, value: Json[]): void {
    let index = 0
    for (const step of align(jsonOf(this.#doc, ['list', list]) as Json[], value)) {
      if (step.op === 'remove') this.#doc.delete(list, index)
      else if (step.op === 'insert') this.insert(list, index, step.value)
      else if (step.op === 'update')
        this.#todo.push([this.#doc.getWithType(list, index)?.[1] as string, step.value])
      if (step.op !== 'remove') index++
    }
  }

  /** Fills a container that no other device can have made, so that nothing in it need be shared. */
  #fill(id: string, value: Nested): void {
    if (!isObject(value)) return value.forEach((item, index) => this.insert(id, index, item))
    for (const [name, member] of Object.entries(value)) {
      if (isNested(member)) this.#fill(this.#doc.putObject(id, name, emptyLike(member)), member)
      else this.#doc.put(id, name, member, datatypeOf(member))
    }
  }
}

const isNested = (value: Json): value is Nested => typeof value === 'object' && value !== null
const emptyLike = (value: Nested): [] | Record<string, never> => (isObject(value) ? {} : [])

/** `str` is what Automerge's programs see as an ImmutableString. */
function datatypeOf(value: Scalar): 'str' | 'int' | 'f64' | 'boolean' | 'null' {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? 'int' : 'f64'
  if (typeof value === 'string') return 'str'
  return value === null ? 'null' : 'boolean'
}
