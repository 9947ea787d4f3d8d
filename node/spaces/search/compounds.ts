/** The start of a word in camelCase. The last capital of URLs starts none. */
const HUMP = /(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u
// A run with more is a random token sooner than a name.
const MAX_HUMPS = 8
const MIN_PHONE_DIGITS = 7

/** The words of a name in camelCase, or none if it is not one. */
export function humpsOf(run: string): string[] {
  if (!/.\p{Lu}/u.test(run)) return []
  const humps = run.split(HUMP)
  return humps.length > 1 && humps.length <= MAX_HUMPS ? humps : []
}

/** Whether two words might as well be written as one. Numbers seldom might: 1.5 and 1-5 are not 15. */
export function joins(left: string, gap: string, right: string): boolean {
  const isLink = gap.length === 1 && '-‐._'.includes(gap)
  if (!(isLink || gap === ',' || gap === ' ' || gap === ') ')) return false
  if (!/\d$/.test(left) || !/^\d/.test(right)) return isLink
  if (gap === ',') return /^\d{1,3}$/.test(left) && /^\d{3}$/.test(right)
  return (gap === '-' ? /^\d{3,}$/ : /^\d{3}$/).test(left) && /^\d{3,}$/.test(right)
}

/** Digits are one number if they are grouped in thousands or enough for a phone number. 100-200 is neither. */
export const isWhole = (joined: string, lastGap: string): boolean =>
  lastGap === ',' || joined.length >= MIN_PHONE_DIGITS || /\D/.test(joined)
