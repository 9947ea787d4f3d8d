import { isObject, type Json } from '../../did/json.ts'

const WORDS = [
  '',
  ' ',
  '\0',
  '\n',
  '\r\n',
  '\ufeff',
  '\u202e',
  '\ud800',
  '\u{1f600}',
  '%',
  '%zz',
  '../',
  '/',
  '\\',
  '"',
  '#',
  ':',
  '.',
  '*',
  '(',
  '[',
  '{',
  '---\n',
  '&a ',
  '*a',
  '!!binary ',
  '<<: ',
  '__proto__',
  'constructor',
  'toString',
  '$ref',
  '#/',
  'did:key:z',
  'did:web:',
  'https://',
  '9999-99-99T99:99:99Z',
  '+275760-09-13T00:00:00Z',
  '0000-01-01T00:00:00Z',
  '1e999',
  '-0',
  '9007199254740993',
  '\\ud800',
]
const VALUES: Json[] = [
  null,
  true,
  false,
  0,
  -1,
  0.5,
  2 ** 31,
  2 ** 53 - 1,
  1e308,
  -1e308,
  [],
  {},
  [null],
  [[]],
  [{}],
  { toString: null },
  { length: 1e9 },
  ...WORDS,
]

/** Damages sound inputs, the same way for the same seed. */
export class Mutator {
  #state: number

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1) || 1
  }

  below(bound: number): number {
    this.#state ^= this.#state << 13
    this.#state ^= this.#state >>> 17
    this.#state ^= this.#state << 5
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * bound)
  }

  pick = <T>(all: readonly T[]): T => all[this.below(all.length)] as T

  text(given: string): string {
    let text = given
    for (let edits = 1 + this.below(3); edits > 0; edits--) {
      const at = this.below(text.length + 1)
      const [before, part, after] = [
        text.slice(0, at),
        text.slice(at, at + 1 + this.below(8)),
        text.slice(at),
      ]
      // A long run is what makes a pattern backtrack, or a parser recurse.
      const run = () =>
        this.pick([part, this.pick(WORDS)]).repeat(this.below(40) === 0 ? 30_000 : 1 + this.below(300))
      text = this.pick([
        () => before,
        () => before + after.slice(part.length),
        () => before + this.pick(WORDS) + after,
        () => before + String.fromCharCode(this.below(256)) + after.slice(1),
        () => before + text.slice(this.below(text.length)).slice(0, 200) + after,
        () => before + run() + after,
      ])()
    }
    return text
  }

  json(given: Json): Json {
    const root = [structuredClone(given)]
    for (let edits = 1 + this.below(3); edits > 0; edits--) {
      const places = placesIn(root)
      const [holder, name] = this.pick(places)
      const [otherHolder, otherName] = this.pick(places)
      const [old, other] = [holder[name] as Json, structuredClone(otherHolder[otherName]) as Json]
      const put = (value: Json, key = name) =>
        Object.defineProperty(holder, key, { value, enumerable: true, writable: true, configurable: true })
      this.pick<() => unknown>([
        () => put(structuredClone(this.pick(VALUES))),
        () => put(structuredClone(this.pick(VALUES))),
        () => put(typeof old === 'string' ? this.text(old) : [old]),
        () => put(other),
        () =>
          put(
            JSON.stringify(old).length < 500
              ? Array.from({ length: this.pick([2, 2, 300]) }, () => structuredClone(old))
              : [],
          ),
        () => Array.isArray(holder) || put(other, this.pick([otherName, ...WORDS])),
        () =>
          holder === (root as unknown) ||
          (Array.isArray(holder) ? holder.splice(Number(name), 1) : delete holder[name]),
      ])()
    }
    return root[0] as Json
  }

  /** A JSON text, damaged in its structure more often than in its syntax. */
  document(text: string): string {
    try {
      return this.below(5) === 0 ? this.text(text) : JSON.stringify(this.json(JSON.parse(text)))
    } catch {
      return this.text(text)
    }
  }
}

function placesIn(holder: any, places: [Record<string, Json>, string][] = []) {
  for (const [name, value] of Object.entries(holder)) {
    places.push([holder, name])
    if (isObject(value) || Array.isArray(value)) placesIn(value, places)
  }
  return places
}
