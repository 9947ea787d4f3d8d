export const PERIODS = ['day', 'week', 'month'] as const
export type Period = (typeof PERIODS)[number]

/** When the calendar period that holds a moment ends, in UTC. A week ends as Monday begins. */
export function endOf(period: Period, atMs: number): number {
  const at = new Date(atMs)
  const [year, month, day] = [at.getUTCFullYear(), at.getUTCMonth(), at.getUTCDate()]
  if (period === 'month') return Date.UTC(year, month + 1)
  return Date.UTC(year, month, day + (period === 'day' ? 1 : 7 - ((at.getUTCDay() + 6) % 7)))
}
