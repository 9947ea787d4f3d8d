// The writes that put offers in force and withdraw them.
import type { z } from 'zod'
import type { Principal } from '../../core/api/operation.ts'
import type { Work } from '../../core/work.ts'
import { deriveOffer, type HandlerSpec, isWrapped, type Offer, type OfferRecord } from '../offers.ts'
import type { Tasks } from '../tasks.ts'
import { checkDescriptionFits, checkOfferSchema } from './checks.ts'
import { type OfferTerms, type OfferView, viewOffer } from './shapes.ts'

const DAY_MS = 86_400_000
const LONGEST_DEADLINE_MS = 3650 * DAY_MS
// A command is a process, so few run at once unless the operator says otherwise.
const DEFAULT_CONCURRENCY = { exec: 4, mcp: 4, webhook: 32, openapi: 32, a2a: 32, pull: 256, function: 256 }

export const inGroup = ({ offers }: Tasks, group: string | undefined): Offer[] =>
  offers.all().filter(({ handler }) => isWrapped(handler) && handler.group === group)

export function withdraw({ offers }: Tasks, work: Work, name: string, by: Principal): void {
  work.delete(offers.table.keyOf(name))
  work.audit('offer.removed', { name, by: by.name })
}

/** Stores offers that admit the same callers, in one write. They replace those of their names, and all of `group`. */
export async function putOffers(
  tasks: Tasks,
  wanted: (z.output<typeof OfferTerms> & { handler: HandlerSpec })[],
  by: Principal,
  group?: string,
): Promise<OfferView[]> {
  const { core, offers, peers } = tasks
  for (const { inputSchema, outputSchema } of wanted) {
    checkOfferSchema('input', inputSchema, core.settings.limits.depth)
    checkOfferSchema('output', outputSchema, core.settings.limits.depth)
  }
  const allow = [...new Set(await Promise.all(wanted[0]?.allow.map((who) => peers.readRule(who, by)) ?? []))]
  const records = wanted.map(
    ({ timeout, deadline, ...rest }): OfferRecord => ({
      ...rest,
      allow,
      timeoutMs: timeout,
      deadlineMs: deadline ?? Math.min(Math.max(DAY_MS, timeout * rest.attempts), LONGEST_DEADLINE_MS),
      concurrency: rest.concurrency ?? DEFAULT_CONCURRENCY[rest.handler.type],
    }),
  )
  const isReplaced = ({ name }: Offer): boolean => records.some((record) => record.name === name)
  const going = inGroup(tasks, group).filter((offer) => !isReplaced(offer))
  const staying = offers.all().filter((offer) => !isReplaced(offer) && !going.includes(offer))
  checkDescriptionFits([...staying, ...records.map(deriveOffer)], tasks)
  await core.transact((work) => {
    for (const { name } of going) withdraw(tasks, work, name, by)
    for (const record of records) {
      const { name, price, handler } = record
      work.put(offers.table.keyOf(name), record)
      work.audit('offer.added', { name, allow, price, handler: handler.type, by: by.name })
    }
  })
  return records.map((record) => viewOffer(record, true))
}
