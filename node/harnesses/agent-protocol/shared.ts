import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import type { ForeignRequest } from '../../core/api/foreign.ts'
import type { Core } from '../../core/core.ts'
import {
  authorize,
  listRecords,
  type Outcome,
  type Reading,
  refusalOf,
  type Space,
  type Spaces,
  type Step,
  type Turn,
} from '../../spaces/index.ts'
import { spaceOf } from '../space.ts'

const PAGE = 200

/** Python's clients send `null` for what was not given. */
export const maybe = <Schema extends z.ZodType>(
  schema: Schema,
): z.ZodOptional<z.ZodType<z.output<Schema> | undefined>> =>
  z.preprocess((value) => value ?? undefined, schema.optional()).optional()

export const Window = { limit: maybe(z.int().min(1).max(1000)), offset: maybe(z.int().min(0).max(1_000_000)) }

/** LangGraph's clients send their key so, and expect the answers of its server where those differ from the protocol's. */
export const isLangGraph = ({ headers }: ForeignRequest): boolean => headers.has('x-api-key')

export const noContent = (): Response => new Response(null, { status: 204 })

/** The records in force under a prefix of their keys, the latest changed first. */
export async function* recordsUnder(core: Core, space: Space, prefix: string): AsyncGenerator<Reading> {
  let cursor: string | undefined
  do {
    const { found, next } = await listRecords(core, space, {
      filter: {},
      prefix,
      all: false,
      limit: PAGE,
      cursor,
      maxBytes: 2 ** 24,
    })
    for (const { record } of found) yield record
    cursor = next
  } while (cursor !== undefined)
}

/** Proposes each step that `plan` gives as a commit of its own, on the space as it then is. Anything but a commit is refused. */
export async function change(
  spaces: Spaces,
  request: ForeignRequest,
  plan: (turn: Turn) => Promise<Step[]>,
): Promise<Space> {
  const { principal } = request
  const space = authorize(principal, spaceOf(request))
  const last = await spaces.queue.run(space, async (turn) => {
    let outcome: Outcome | undefined
    for (const step of await plan(turn)) {
      outcome = await spaces.proposer.propose(turn, { principal }, { steps: [step] })
      if (outcome.disposition !== 'commit') break
    }
    return outcome
  })
  if (last !== undefined && last.disposition !== 'commit') throw refusalOf(last)
  return space
}

function compare(found: Json | undefined, wanted: Json): number {
  if (typeof found === 'string' && typeof wanted === 'string')
    return found < wanted ? -1 : Number(found > wanted)
  return typeof found === 'number' ? found - Number(wanted) : Number.NaN
}

const isAmong = (found: Json | undefined, wanted: Json): boolean =>
  [wanted].flat().some((one) => isDeepStrictEqual(found, one))

const OPERATORS = new Map<string, (found: Json | undefined, wanted: Json) => boolean>([
  ['$eq', (found, wanted) => isDeepStrictEqual(found ?? null, wanted)],
  ['$ne', (found, wanted) => !isDeepStrictEqual(found ?? null, wanted)],
  ['$gt', (found, wanted) => compare(found, wanted) > 0],
  ['$gte', (found, wanted) => compare(found, wanted) >= 0],
  ['$lt', (found, wanted) => compare(found, wanted) < 0],
  ['$lte', (found, wanted) => compare(found, wanted) <= 0],
  ['$in', isAmong],
  ['$nin', (found, wanted) => !isAmong(found, wanted)],
])

/** LangGraph's filter: each member must be equal, or meet its operators, or as an object, match in the same way. */
export function meets(value: Json | undefined, filter: JsonObject = {}): boolean {
  return Object.entries(filter).every(([name, wanted]) => {
    if (name.startsWith('$')) {
      const operator = OPERATORS.get(name)
      if (operator !== undefined) return operator(value, wanted)
      throw new Refusal(
        'invalid_input',
        `a filter has no operator ${quote(name)}; there are ${[...OPERATORS.keys()].join(', ')}`,
      )
    }
    const found = isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined
    return isObject(wanted) ? meets(found, wanted) : isDeepStrictEqual(found ?? null, wanted)
  })
}
