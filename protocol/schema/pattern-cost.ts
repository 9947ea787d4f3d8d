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
  /** The fewest characters that come before one of the loose instructions. */
  lead: number
  /** The fewest and the most characters that it matches. */
  min: number
  max: number
  /** Whether it can only match at the start of the text. */
  anchored: boolean
}

const MAX_FACTORED = 64

export const EMPTY: Fragment = {
  text: '',
  size: 0,
  loose: 0,
  lead: Infinity,
  min: 0,
  max: 0,
  anchored: false,
}

export const ANY_TEXT: Fragment = { ...repeat(character('(?s:.)'), 0, Infinity), text: '(?s:.*?)' }

export function character(text: string): Fragment {
  return { text, size: 1, loose: 0, lead: Infinity, min: 1, max: 1, anchored: false }
}

export function assertion(text: string): Fragment {
  return { text, size: 1, loose: 0, lead: Infinity, min: 0, max: 0, anchored: text === '^' }
}

export function group(inner: Fragment): Fragment {
  return { ...inner, text: `(?:${inner.text})`, size: Math.max(inner.size, 1) }
}

export function sequence(first: Fragment, second: Fragment): Fragment {
  const inStep = first.min === first.max
  return {
    text: first.text + second.text,
    size: first.size + second.size,
    loose: first.loose + (inStep ? second.loose : second.size),
    lead: Math.min(first.lead, first.min + (inStep ? second.lead : 0)),
    min: first.min + second.min,
    max: first.max + second.max,
    anchored: first.anchored || (first.max === 0 && second.anchored),
  }
}

/** RE2 factors out what alternatives start with, recursing for each piece. An empty group stops it. */
export function alternative(branch: Fragment): Fragment {
  return branch.size > MAX_FACTORED ? sequence({ ...EMPTY, text: '()', size: 3 }, branch) : branch
}

export function either(first: Fragment, second: Fragment): Fragment {
  return {
    text: `${first.text}|${second.text}`,
    size: first.size + second.size + 1,
    loose: first.loose + second.loose,
    lead: Math.min(first.lead, second.lead),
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
    lead: inStep && !endless ? inner.lead : 0,
    min: inner.min * min,
    max: inner.max === 0 || max === 0 ? 0 : inner.max * max,
    anchored: inner.anchored && min > 0,
  }
}

/** The most instructions that matching a text of this length can visit. */
export function visits({ size, loose, lead, max }: Fragment, length: number): number {
  return size + loose * Math.max(Math.min(length, max) - lead, 0)
}
