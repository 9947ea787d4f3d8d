/**
 * A part of a pattern in RE2's syntax, with a bound on the work of matching it. RE2 visits each instruction
 * at most once for each position in the text. Size times length is therefore a bound, but it would refuse a
 * few thousand UUIDs or dates, where most instructions can only be reached at one position.
 */
export interface Fragment {
  text: string
  /** The number of instructions. */
  size: number
  /** How many of them can be reached at more than one distance from the fragment's start. */
  loose: number
  /** The fewest and the most characters that it matches. */
  min: number
  max: number
  /** Whether it can only match at the start of the text. */
  anchored: boolean
}

export const EMPTY: Fragment = { text: '', size: 0, loose: 0, min: 0, max: 0, anchored: false }

export const ANY_TEXT: Fragment = { ...repeat(character('(?s:.)'), 0, Infinity), text: '(?s:.*?)' }

export function character(text: string): Fragment {
  return { text, size: 1, loose: 0, min: 1, max: 1, anchored: false }
}

export function assertion(text: string): Fragment {
  return { text, size: 1, loose: 0, min: 0, max: 0, anchored: text === '^' }
}

export function group(inner: Fragment): Fragment {
  return { ...inner, text: `(?:${inner.text})`, size: Math.max(inner.size, 1) }
}

export function sequence(first: Fragment, second: Fragment): Fragment {
  return {
    text: first.text + second.text,
    size: first.size + second.size,
    loose: first.loose + (first.min === first.max ? second.loose : second.size),
    min: first.min + second.min,
    max: first.max + second.max,
    anchored: first.anchored || (first.max === 0 && second.anchored),
  }
}

export function either(first: Fragment, second: Fragment): Fragment {
  return {
    text: `${first.text}|${second.text}`,
    size: first.size + second.size + 1,
    loose: first.loose + second.loose,
    min: Math.min(first.min, second.min),
    max: Math.max(first.max, second.max),
    anchored: first.anchored && second.anchored,
  }
}

/** RE2 writes out a copy for each count, with a branch before each optional one; the last may be a loop. */
export function repeat(inner: Fragment, min: number, max: number): Fragment {
  const endless = max === Infinity
  const copies = Math.max(endless ? min : max, 1)
  const size = copies * inner.size + (endless ? 2 : max - min)
  const inStep = inner.min === inner.max || max <= 1
  return {
    text: `${inner.text}{${min},${endless ? '' : max}}`,
    size,
    loose: inStep ? copies * inner.loose + (endless ? inner.size + 2 : 0) : size,
    min: inner.min * min,
    max: inner.max === 0 || max === 0 ? 0 : inner.max * max,
    anchored: inner.anchored && min > 0,
  }
}
