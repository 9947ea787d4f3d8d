const MAX_REMEMBERED = 1000

/** Remembers what a pure function gave for the few texts, such as peers' addresses, that each task brings. */
export function memoize<Result extends NonNullable<unknown>>(
  compute: (text: string) => Result,
): (text: string) => Result {
  const known = new Map<string, Result>()
  return (text) => {
    let result = known.get(text)
    if (result === undefined) {
      result = compute(text)
      if (known.size >= MAX_REMEMBERED) known.clear()
      known.set(text, result)
    }
    return result
  }
}
