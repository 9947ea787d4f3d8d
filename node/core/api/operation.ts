import { z } from 'zod'
import { parseDuration } from '../../../config/units.ts'

/** Who is calling the local API. */
export type Principal =
  | { scope: 'admin'; name: string }
  /** `peers` are rules. Without any, the agent reaches the saved peers, and without `spaces` the default one. */
  | {
      scope: 'agent'
      name: string
      peers: string[]
      spaces?: string[] | undefined
      mayShare?: true | undefined
      readOnly?: true | undefined
    }
  /** A handler. It has a task only while its lease lasts. */
  | { scope: 'attempt'; name: string; taskId: string | undefined; lease: string }

export interface Asker {
  principal: Principal
  /** Aborts when nobody is waiting for the answer any more. */
  signal?: AbortSignal | undefined
}

export type Route = `${'GET' | 'POST' | 'PUT' | 'DELETE'} /v1/${string}`

/** One thing that the local API does. Its route, OpenAPI entry and client types all come from this. */
export interface Operation<
  Path extends Route = Route,
  Input extends z.ZodObject = z.ZodObject,
  Output extends z.ZodType = z.ZodType,
  Service = never,
> {
  route: Path
  summary: string
  /** The least scope that may call it: an agent may do what an attempt may, and an admin everything. */
  scope: Principal['scope']
  /** Members named in the route come from the path, `wait` from the query, and a new task's or message's `key` from its header. */
  input: Input
  output: Output
  /** A token that only reads may call it, as it may any GET. */
  isRead?: boolean
  /** Its body may hold a task's input or output, up to limits.value. */
  carriesValue?: boolean
  handle(input: z.output<Input>, asker: Asker, service: Service): Promise<z.output<Output>> | z.output<Output>
}

export function defineOperation<
  const Path extends Route,
  Input extends z.ZodObject,
  Output extends z.ZodType,
  Service,
>(operation: Operation<Path, Input, Output, Service>): Operation<Path, Input, Output, Service> {
  return operation
}

/** Comes out as milliseconds. */
export const Duration = z
  .string({ error: 'must be a duration such as "30s", "10m" or "7d"' })
  .refine((text) => parseDuration(text) !== undefined, 'must be a duration such as 30s, 10m or 7d')
  .transform((text) => parseDuration(text) as number)

export const PositiveDuration = Duration.refine((ms) => ms > 0, 'must be longer than 0s')

const MAX_WAIT_MS = 3_600_000

export const Wait = Duration.refine((ms) => ms <= MAX_WAIT_MS, 'must be at most 1h')
  .optional()
  .describe('How long to wait, such as 30s')

/** A whole number, which a query or a flag gives as text. */
export function count(max: number): z.ZodType<number, number | string> {
  const error = `must be a whole number from 1 to ${max}`
  return z
    .union([z.number(), z.string()], { error })
    .transform(Number)
    .refine((value) => Number.isInteger(value) && value >= 1 && value <= max, error)
}

/** A boolean, which a query gives as text. */
export const Flag = z
  .union([z.boolean(), z.enum(['true', 'false'])])
  .transform((given) => given === true || given === 'true')
  .prefault(false)

export const Paging = {
  limit: count(1000).prefault(100),
  cursor: z.string().max(300).optional().describe('The `next` of the page before'),
}

/** For a list of numbered items, whose cursor is one of those numbers. */
export const PagingByNumber = {
  limit: Paging.limit,
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, 'must be the next of the page before')
    .optional(),
}

export function listOf<Item extends z.ZodType>(
  item: Item,
): z.ZodObject<{ items: z.ZodArray<Item>; next: z.ZodOptional<z.ZodString> }> {
  return z.object({ items: z.array(item), next: z.string().optional() })
}

/** One page of rows that are all in memory, in the order of their names. */
export function pageOf<Row>(
  rows: Row[],
  nameOf: (row: Row) => string,
  { limit, cursor = '' }: { limit: number; cursor?: string | undefined },
): { items: Row[]; next?: string } {
  const rest = rows.filter((row) => nameOf(row) > cursor).sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1))
  const items = rest.slice(0, limit)
  return rest.length > limit ? { items, next: nameOf(items.at(-1) as Row) } : { items }
}
