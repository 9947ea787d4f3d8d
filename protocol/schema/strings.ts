import type { Budget } from './budget.ts'
import { counted, type Failure, printable } from './failure.ts'
import type { Keywords } from './keywords.ts'

export function addStringChecks(keywords: Keywords): void {
  const min = keywords.count('minLength')
  if (min !== undefined) {
    const failure: Failure = { must: `have at least ${counted(min, 'character')}` }
    keywords.add((value, budget) =>
      typeof value !== 'string' || reaches(value, min, budget) ? undefined : failure,
    )
  }

  const max = keywords.count('maxLength')
  if (max !== undefined) {
    const failure: Failure = { must: `have at most ${counted(max, 'character')}` }
    keywords.add((value, budget) =>
      typeof value === 'string' && reaches(value, max + 1, budget) ? failure : undefined,
    )
  }

  const place = keywords.at('pattern')
  if (!place) return
  if (typeof place.value !== 'string') throw place.refusal('must be a string that holds a regular expression')
  const matches = keywords.compiler.pattern(place.value, place)
  const failure: Failure = { must: `match the pattern ${printable(place.value, 80)}` }
  keywords.compiler.budget.spend(failure.must.length * 3)
  keywords.add((value, budget) => (typeof value !== 'string' || matches(value, budget) ? undefined : failure))
}

/** Whether the text has at least so many code points. Each takes one or two units, which mostly settles it. */
function reaches(text: string, codePoints: number, budget: Budget): boolean {
  if (text.length < codePoints) return false
  if (text.length >= 2 * codePoints) return true
  budget.spend(text.length)
  let count = 0
  for (let at = 0; at < text.length; at += (text.codePointAt(at) as number) > 0xffff ? 2 : 1) count++
  return count >= codePoints
}
