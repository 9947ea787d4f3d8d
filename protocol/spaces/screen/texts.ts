import { isObject, type Json } from '../../../did/json.ts'

/** A value, and the way to it. */
export interface Place {
  value: Json
  /** Its name or index in its parent. */
  step?: string | number
  parent?: Place
}

/** Every value within one, parents first. It keeps its own stack, so no depth is too much for it. */
export function* placesIn(value: Json): Generator<Place> {
  const stack: Place[] = [{ value }]
  for (let parent = stack.pop(); parent !== undefined; parent = stack.pop()) {
    yield parent
    const held = parent.value
    const members = Array.isArray(held) ? [...held.entries()] : isObject(held) ? Object.entries(held) : []
    for (const [step, member] of members.reverse()) stack.push({ value: member, step, parent })
  }
}

const ESCAPE = /\\+(?:u([\da-fA-F]{4})|([nrt])|(?=["/])|())/g
const MAX_ROUNDS = 4

/**
 * Undoes JSON's escapes, however often the text was encoded. Unlike parsing, this also reads JSON that is cut short
 * or set in prose.
 */
export function unescaped(text: string): string {
  let plain = text
  for (let round = 0; round < MAX_ROUNDS && plain.includes('\\'); round++) {
    const next = plain.replace(ESCAPE, (_match, code?: string, space?: string, other?: string) => {
      if (code !== undefined) return String.fromCharCode(Number.parseInt(code, 16))
      if (space !== undefined) return space === 't' ? '\t' : '\n'
      return other === undefined ? '' : '\\'
    })
    if (next === plain) break
    plain = next
  }
  return plain
}
