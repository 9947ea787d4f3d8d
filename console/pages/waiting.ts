// All that waits on a person.
import { api, everyPage, type OutputOf } from '../api.ts'
import type { Freshness } from '../live.ts'

export type Review = OutputOf<'reviews.list'>['items'][number]

export interface Waiting {
  kind: 'request' | 'review' | 'question' | 'payment'
  id: string
  label: string
  title: string
  isRisky?: boolean
  from: string
  at: string
}

export const WAITING: Freshness = {
  on: /^(review|grant|ledger)\.|^task\.(input_required|working|canceled|failed|expired)/,
  everyMs: 15_000,
}

export function labelOf({ reasons, keys }: Review): string {
  const governed = reasons.find(({ code }) => code === 'governed')
  if (governed !== undefined)
    return (governed.key ?? keys[0]).startsWith('role/') ? 'Role candidate' : 'Skill candidate'
  return reasons.some(({ code }) => code === 'signal') ? 'Quarantined write' : 'Contradiction'
}

/** Oldest first. */
export async function loadWaiting(): Promise<Waiting[]> {
  const [requests, reviews, tasks, payments] = await Promise.all([
    everyPage((paging) => api.grants.list({ ...paging, state: 'requested' })),
    everyPage(api.reviews.list),
    everyPage((paging) =>
      api.tasks.list({ ...paging, role: 'requester', state: 'input_required', brief: true }),
    ),
    everyPage((paging) => api.ledger.papers({ ...paging, kind: 'payment', state: 'pending' })),
  ])
  return [
    ...requests
      .filter(({ role }) => role === 'given')
      .map(
        ({ id, space, audience, issuedAt }): Waiting => ({
          kind: 'request',
          id,
          label: 'Memory request',
          title: space,
          from: audience,
          at: issuedAt,
        }),
      ),
    ...reviews.map((review): Waiting => {
      const { id, space, keys, writer, createdAt, reasons } = review
      const title = keys.length > 1 ? `${keys[0]} and ${keys.length - 1} more` : (keys[0] ?? '')
      return {
        kind: 'review',
        id,
        label: labelOf(review),
        title: `${title} in ${space}`,
        isRisky: reasons.some(({ code }) => code === 'signal'),
        from: writer,
        at: createdAt,
      }
    }),
    ...tasks
      .filter(({ question }) => question !== undefined)
      .map(
        ({ id, capability, peer, timeline }): Waiting => ({
          kind: 'question',
          id,
          label: 'Question',
          title: capability,
          from: peer,
          at: timeline.at(-1)?.at ?? '',
        }),
      ),
    ...payments
      .filter(({ direction }) => direction === 'received')
      .map(({ id, totals, peer, at }): Waiting => {
        const title = totals.map(({ amount, currency }) => `${amount} ${currency}`).join(', ')
        return { kind: 'payment', id, label: 'Payment to confirm', title, from: peer, at }
      }),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at))
}
