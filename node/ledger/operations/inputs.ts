import { z } from 'zod'
import { parseTime } from '../../../did/time.ts'
import { Note } from '../../../protocol/ledger.ts'

export const Id = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.:~-]{0,159}$/,
    'must be the id of a task, a statement or a payment, and not a peer; "ledger statement PEER" makes a statement',
  )

export const TypedNote = z.string().trim().pipe(Note)

const readMoment = (text: string): number | undefined =>
  parseTime(/^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text)

/** Comes out as milliseconds. A date is its first moment in UTC. */
export const Moment = z
  .string()
  .refine((text) => readMoment(text) !== undefined, 'must be a date such as 2030-01-31, or an RFC 3339 time')
  .transform((text) => readMoment(text) as number)
