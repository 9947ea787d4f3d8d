import { z } from 'zod'
import { canonicalize, isObject, type Json, type JsonObject, valueAt } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { AnyJson } from '../shape.ts'

const Path = z
  .string()
  .max(500)
  .regex(/^[^.]+(\.[^.]+)*$/, 'must be a dotted path such as address.city')

const Rule = z.union(
  [
    z.strictObject({ rename: Path, to: Path }),
    z.strictObject({ default: Path, value: AnyJson }),
    z.strictObject({ map: Path, values: z.array(z.tuple([AnyJson, AnyJson])).max(1000) }),
    z.strictObject({ drop: Path }),
  ],
  { error: 'must be {rename, to}, {default, value}, {map, values} or {drop}' },
)

/** Rules, not code, so that a migration is the same wherever it is run and its digest says what it did. */
export const Migrator = z.strictObject({
  prefix: z.string().min(1).max(300).describe('The keys that it applies to, such as profile/'),
  rules: z.array(Rule).min(1).max(100),
})
export type Migrator = z.output<typeof Migrator>

/** A copy with the value set, or without it if that is `undefined`. */
function withValue(
  holder: Json | undefined,
  [name = '', ...rest]: string[],
  value: Json | undefined,
): JsonObject {
  if (holder !== undefined && !isObject(holder))
    throw new Refusal('invalid_input', `a rule leads into ${name}, whose holder is not an object`)
  const members = new Map(Object.entries(holder ?? {}))
  const inner = rest.length === 0 ? value : withValue(members.get(name), rest, value)
  if (inner === undefined) members.delete(name)
  else members.set(name, inner)
  return Object.fromEntries(members)
}

/** The migrated body, and the paths at which a value was dropped or overwritten. */
export function migrate(given: JsonObject, { rules }: Migrator): { body: JsonObject; lost: string[] } {
  let body = given
  const lost: string[] = []
  const set = (path: string, value: Json | undefined): void => {
    body = withValue(body, path.split('.'), value)
  }
  for (const rule of rules) {
    if ('default' in rule) {
      if (valueAt(body, rule.default) === undefined) set(rule.default, rule.value)
      continue
    }
    const path = 'rename' in rule ? rule.rename : 'map' in rule ? rule.map : rule.drop
    const value = valueAt(body, path)
    if (value === undefined) continue
    if ('map' in rule) {
      const pair = rule.values.find(([before]) => canonicalize(before) === canonicalize(value))
      if (pair !== undefined) set(path, pair[1])
      continue
    }
    set(path, undefined)
    if ('drop' in rule) lost.push(path)
    else {
      if (valueAt(body, rule.to) !== undefined) lost.push(rule.to)
      set(rule.to, value)
    }
  }
  return { body, lost }
}
