import type { Refusal } from '../../did/refusal.ts'
import type { Budget } from './budget.ts'
import type { Place } from './place.ts'

export const ANY_BUT_LINE_BREAK = '[^\\n\\r\\x{2028}\\x{2029}]'
const EVERYTHING = '\\x{0}-\\x{10ffff}'

// RE2's own \s is ASCII only, and lacks the vertical tab.
const SPACE = String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
const NOT_SPACE =
  String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
  String.raw`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`

const CONTROLS: Record<string, number> = { 0: 0, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 }

// RE2 knows general categories only by their short names.
const PROPERTY_NAMES = new Map(
  Object.entries({
    ASCII: 'Ascii',
    Decimal_Number: 'Nd',
    digit: 'Nd',
    Letter: 'L',
    Lowercase_Letter: 'Ll',
    Mark: 'M',
    Number: 'N',
    Punctuation: 'P',
    Separator: 'Z',
    Symbol: 'S',
    Uppercase_Letter: 'Lu',
  }),
)

const PROPERTY = /([pP])\{(?:(?:General_Category|gc|Script|sc)=)?(\w+)\}/y
const SURROGATE_PAIR = /u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})/iy
const HEX = /x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]+)\}/y

/** Reads through a pattern, and turns whatever stands for one character into RE2's syntax. */
export class PatternReader {
  readonly #source: string
  readonly #place: Place
  readonly #budget: Budget
  #at = 0

  constructor(source: string, place: Place, budget: Budget) {
    this.#source = source
    this.#place = place
    this.#budget = budget
  }

  get done(): boolean {
    return this.#at >= this.#source.length
  }

  sees(text: string): boolean {
    return this.#source.startsWith(text, this.#at)
  }

  skip(text: string): boolean {
    const seen = this.sees(text)
    if (seen) this.#at += text.length
    return seen
  }

  match(sticky: RegExp): RegExpExecArray | null {
    sticky.lastIndex = this.#at
    const found = sticky.exec(this.#source)
    if (found) this.#at = sticky.lastIndex
    return found
  }

  refusal(problem: string): Refusal {
    return this.#place.refusal(problem)
  }

  malformed(reason: string): Refusal {
    return this.refusal(`is not a regular expression: ${reason}; correct it near character ${this.#at}`)
  }

  character(): string {
    const member = this.#member()
    return typeof member === 'number' ? literal(member) : `[${member}]`
  }

  /** Reads on from just after the `[`. */
  characterClass(): string {
    const negated = this.skip('^')
    let members = ''
    while (!this.skip(']')) {
      const low = this.#member()
      members += literal(low)
      if (this.sees('-]') || !this.skip('-')) continue
      const high = this.#member()
      // Beside a class such as \w, a hyphen stands for itself (ECMA-262, B.1.2).
      if (typeof low === 'string' || typeof high === 'string') members += `\\-${literal(high)}`
      else if (low <= high) members += `-${literal(high)}`
      else throw this.malformed('a range is out of order')
    }
    if (members === '') return negated ? `[${EVERYTHING}]` : `[^${EVERYTHING}]`
    return `[${negated ? '^' : ''}${members}]`
  }

  /** A code point, or the inside of a class. */
  #member(): number | string {
    return this.skip('\\') ? this.#escape() : this.#codePoint()
  }

  #codePoint(): number {
    const codePoint = this.#source.codePointAt(this.#at)
    if (codePoint === undefined) throw this.malformed('it ends inside a class or an escape')
    this.#at += codePoint > 0xffff ? 2 : 1
    return codePoint
  }

  #escape(): number | string {
    const shorthand = this.match(/[dDwWsS]/y)?.[0]
    if (shorthand === 's' || shorthand === 'S') {
      this.#budget.spend(2000)
      return shorthand === 's' ? SPACE : NOT_SPACE
    }
    if (shorthand) return `\\${shorthand}`
    const [, sign, name] = this.match(PROPERTY) ?? []
    if (name) {
      // One property can stand for 700 ranges, which RE2 copies and sorts.
      this.#budget.spend(50_000)
      return `\\${sign}{${PROPERTY_NAMES.get(name) ?? name}}`
    }
    const [, lead, trail] = (this.sees('u') && this.match(SURROGATE_PAIR)) || []
    if (lead && trail) return 0x10000 + ((parseInt(lead, 16) & 0x3ff) << 10) + (parseInt(trail, 16) & 0x3ff)
    const hex = this.match(HEX)
    if (hex) {
      const codePoint = parseInt(hex.slice(1).join(''), 16)
      if (codePoint > 0x10ffff) throw this.malformed('an escape is beyond Unicode')
      return codePoint
    }
    const control = this.match(/[btnvfr]|0(?!\d)|c[A-Za-z]/y)?.[0]
    if (control) return CONTROLS[control] ?? control.charCodeAt(1) % 32
    if (this.match(/[1-9]|k</y)) {
      throw this.refusal('uses a backreference, which cannot be matched in linear time; write the cases out')
    }
    // Other dialects give \A, \Z or \h a meaning, so reading one as a plain letter would hide a mistake.
    const unknown = this.match(/[\dA-Za-z]/y)?.[0]
    if (unknown) throw this.malformed(`\\${unknown} is not an ECMA-262 escape as written`)
    return this.#codePoint()
  }
}

function literal(member: number | string): string {
  return typeof member === 'number' ? `\\x{${member.toString(16)}}` : member
}
