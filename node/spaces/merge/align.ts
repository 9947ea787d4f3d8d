import { diffArrays } from 'diff'
import { canonicalize, isObject, type Json, type JsonObject } from '../../../did/json.ts'

/** The search takes time by the square of this. Lists that differ by more keep only their common ends. */
const MAX_DIFFERENCES = 1000

export type Step =
  { op: 'keep' | 'remove' } | { op: 'insert'; value: Json } | { op: 'update'; value: JsonObject }

/** The steps that turn one list into another, from its first item on. */
export function* align(before: Json[], after: Json[]): Generator<Step> {
  let from = 0
  let to = 0
  let removed: Json[] = []
  let added: Json[] = []
  for (const run of runsOf(before.map(textOf), after.map(textOf))) {
    if (run.removed) removed = removed.concat(before.slice(from, from + run.count))
    else if (run.added) added = added.concat(after.slice(to, to + run.count))
    else {
      yield* replace(removed.splice(0), added.splice(0))
      for (let left = run.count; left > 0; left--) yield { op: 'keep' }
    }
    if (!run.added) from += run.count
    if (!run.removed) to += run.count
  }
  yield* replace(removed, added)
}

const textOf = (item: Json | undefined): string => canonicalize(item)

function runsOf(before: string[], after: string[]): { count: number; added?: boolean; removed?: boolean }[] {
  const runs = diffArrays(before, after, { maxEditLength: MAX_DIFFERENCES })
  if (runs !== undefined) return runs
  const shorter = Math.min(before.length, after.length)
  let head = 0
  let tail = 0
  while (head < shorter && before[head] === after[head]) head++
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++
  return [
    { count: head },
    { count: before.length - head - tail, removed: true },
    { count: after.length - head - tail, added: true },
    { count: tail },
  ]
}

function* replace(removed: Json[], added: Json[]): Generator<Step> {
  for (let at = 0; at < Math.max(removed.length, added.length); at++) {
    const [old, value] = [removed[at], added[at]]
    if (isObject(old) && isObject(value) && isSameItem(old, value)) yield { op: 'update', value }
    else {
      if (old !== undefined) yield { op: 'remove' }
      if (value !== undefined) yield { op: 'insert', value }
    }
  }
}

/** JSON does not say whether an item was edited or replaced. One that keeps half its members counts as edited. */
function isSameItem(old: JsonObject, value: JsonObject): boolean {
  const names = Object.keys(old)
  const kept = names.filter((name) => Object.hasOwn(value, name) && textOf(old[name]) === textOf(value[name]))
  return kept.length > 0 && kept.length * 2 >= names.length
}
