import { hash } from 'node:crypto'
import { z } from 'zod'
import { digestOf } from '../did/digest.ts'
import { canonicalize, type JsonObject } from '../did/json.ts'
import { Refusal } from '../did/refusal.ts'
import { FREE, formatUnits, Price, readPrice } from './price.ts'
import { AnyObject, Decimal, Did, Digest, readShape, Time } from './shape.ts'
import { TaskId } from './task.ts'

export const LEDGER_PROFILE = 'anpnode.ledger.v1'
export const PAGE_LINES = 500
export const MAX_PAGES = 4000
export const MAX_RUNNING = 200
const MAX_NOTE_LENGTH = 200
const MAX_TOTALS = 1000
const MAX_PROOF_LENGTH = 2048

export const EntryState = z.enum(['owed', 'claimed', 'disputed', 'unknown', 'settled', 'waived', 'void'])
export type EntryState = z.output<typeof EntryState>
export const OpenState = EntryState.extract(['owed', 'claimed', 'disputed', 'unknown'])
export const isOpen = (state: EntryState): state is z.output<typeof OpenState> =>
  (OpenState.options as string[]).includes(state)

const PaperId = z.string().regex(/^[0-9a-f]{40}$/, 'must be 40 hex digits')
/** A payment's reference, or a reason. */
export const Note = z
  .string()
  .min(1, 'must not be empty')
  .max(MAX_NOTE_LENGTH, `must be at most ${MAX_NOTE_LENGTH} characters`)
const Payer = z.enum(['issuer', 'audience'])
const Cost = Price.refine((price) => price !== FREE, 'must not be free')

/** An entry is named by its request's digest, which through the terms binds both parties and the price. */
export const Line = z.strictObject({
  entry: Digest,
  task: TaskId,
  payer: Payer,
  price: Cost,
  state: OpenState,
})
export type Line = z.output<typeof Line>

const Stance = z.strictObject({ price: Cost, state: EntryState })
export type Stance = z.output<typeof Stance>

/** A line of a verdict. Its `payer` is named as in the statement. */
export const Difference = z.strictObject({
  entry: Digest,
  task: TaskId,
  payer: Payer,
  reason: z.enum(['missing', 'unlisted', 'price', 'disputed', 'unknown', 'settled', 'waived']),
  stated: Stance.optional(),
  held: Stance.optional(),
})
export type Difference = z.output<typeof Difference>

const Total = z.strictObject({
  payer: Payer,
  currency: z.string().max(12),
  state: OpenState,
  amount: z.string().max(64),
  count: Decimal,
})
export type Total = z.output<typeof Total>

const Common = {
  version: z.literal('1'),
  issuer: Did,
  audience: Did,
  issuedAt: Time,
  nonce: z.string().regex(/^[0-9a-f]{32}$/, 'must be 32 hex digits'),
  proof: AnyObject.refine((proof) => JSON.stringify(proof).length <= MAX_PROOF_LENGTH, 'is too long'),
}
const Paged = { count: Decimal, pages: z.array(Digest).max(MAX_PAGES) }
const Summed = { ...Paged, totals: z.array(Total).max(MAX_TOTALS) }

/** The signed part of a paper. Its lines travel beside it in pages, which it names by digest. */
export const Head = z.discriminatedUnion('type', [
  z.strictObject({
    type: z.literal('LedgerStatement'),
    ...Common,
    asOf: Time,
    running: z.array(TaskId).max(MAX_RUNNING),
    ...Summed,
  }),
  z.strictObject({ type: z.literal('LedgerVerdict'), ...Common, about: PaperId, ...Paged }),
  z.strictObject({
    type: z.literal('LedgerPayment'),
    ...Common,
    reference: Note,
    statement: PaperId.optional(),
    ...Summed,
  }),
  z.strictObject({
    type: z.literal('LedgerConfirmation'),
    ...Common,
    about: PaperId,
    outcome: z.enum(['confirmed', 'rejected']),
    reason: Note.optional(),
  }),
  z.strictObject({ type: z.literal('LedgerWaiver'), ...Common, entry: Digest, reason: Note.optional() }),
])
export type Head = z.output<typeof Head>
export type HeadOf<Type extends Head['type']> = Extract<Head, { type: Type }>

/** What each kind of answer is about. */
export const SUBJECTS = { LedgerVerdict: 'LedgerStatement', LedgerConfirmation: 'LedgerPayment' } as const

export const Part = z.object({ head: AnyObject, page: Decimal, lines: z.array(AnyObject).max(PAGE_LINES) })
export type Part = z.output<typeof Part>

export const Ack = z.object({ id: PaperId, next: Decimal })
export type Ack = z.output<typeof Ack>

export const CollectBody = z.object({
  ack: Ack.optional(),
  refusal: z
    .object({ id: PaperId, code: z.string().regex(/^[a-z_]{1,40}$/), message: z.string().max(1000) })
    .optional(),
})
export type CollectBody = z.output<typeof CollectBody>

/** It leaves out who signed, so that a paper signed again under a new key or DID is the same paper. */
export function idOf(head: object): string {
  const { issuer: _issuer, proof: _proof, ...content } = head as JsonObject
  return hash('sha256', canonicalize(content)).slice(0, 40)
}

export const countOf = (head: Head): number => ('count' in head ? Number(head.count) : 0)

/** A paper with no lines travels as one empty page. */
export const pageCountOf = (head: Head): number => Math.max(1, Math.ceil(countOf(head) / PAGE_LINES))

export function readHead(signed: JsonObject): Head {
  const head = readShape(Head, signed, 'the paper')
  if ('pages' in head && head.pages.length !== Math.ceil(countOf(head) / PAGE_LINES))
    throw new Refusal('invalid_input', "the paper's count does not fit its pages")
  if (head.type === 'LedgerPayment' && head.count === '0')
    throw new Refusal('invalid_input', 'the payment names no task')
  return head
}

/** Running totals, in a form that can be stored between pages. */
export type Sums = Record<string, [units: string, count: number]>

export function addLine(sums: Sums, { payer, price, state }: Pick<Line, 'payer' | 'price' | 'state'>): void {
  const { units, currency } = readPrice(price)
  const key = `${payer} ${currency} ${state}`
  const [before = '0', count = 0] = sums[key] ?? []
  sums[key] = [String(BigInt(before) + units), count + 1]
}

export function totalsOf(sums: Sums): Total[] {
  return Object.entries(sums)
    .sort(([one], [other]) => (one < other ? -1 : 1))
    .map(([key, [units, count]]) => {
      const [payer, currency, state] = key.split(' ')
      return { payer, currency, state, amount: formatUnits(BigInt(units)), count: String(count) } as Total
    })
}

/** How far a paper's pages have been checked. */
export interface Reading {
  next: number
  last: string
  sums: Sums
}

export const beginReading = (): Reading => ({ next: 0, last: '', sums: {} })

/** Checks the next page against the head, and with the last one, the totals. */
export function readPage(head: Head, reading: Reading, lines: JsonObject[]): void {
  const page = reading.next++
  const expected = Math.min(PAGE_LINES, countOf(head) - page * PAGE_LINES)
  if (lines.length !== expected || (expected > 0 && 'pages' in head && digestOf(lines) !== head.pages[page]))
    throw new Refusal('bad_signature', `page ${page} is not the one that the paper names`)
  if (!('totals' in head)) {
    for (const line of lines) readShape(Difference, line, 'a line')
    return
  }
  for (const given of lines) {
    const line = readShape(Line, given, 'a line')
    if (line.entry <= reading.last)
      throw new Refusal('invalid_input', `the line of task ${line.task} is repeated, or out of order`)
    if (head.type === 'LedgerPayment' && (line.payer !== 'issuer' || line.state !== 'owed'))
      throw new Refusal('invalid_input', 'a payment lists only what its issuer owed')
    reading.last = line.entry
    addLine(reading.sums, line)
  }
  if (
    reading.next === pageCountOf(head) &&
    canonicalize(totalsOf(reading.sums)) !== canonicalize(head.totals)
  )
    throw new Refusal('invalid_input', "the paper's totals are not the sums of its lines")
}

export function isSamePrice(one: string, other: string): boolean {
  const [first, second] = [readPrice(one), readPrice(other)]
  return first.units === second.units && first.currency === second.currency
}

/** How a statement's line differs from its audience's entry. A paper that is still on its way makes no difference. */
export function compare(
  { payer, price, state }: Line,
  held: Stance | undefined,
): Difference['reason'] | undefined {
  const isPayee = payer === 'issuer'
  if (held === undefined || held.state === 'void') return state === 'unknown' ? 'unknown' : 'missing'
  if (held.state === 'waived') return isPayee ? undefined : 'waived'
  if (!isSamePrice(price, held.price)) return 'price'
  if (held.state === 'settled') return isPayee && state === 'claimed' ? undefined : 'settled'
  return (['disputed', 'unknown'] as const).find((doubt) => state === doubt || held.state === doubt)
}
