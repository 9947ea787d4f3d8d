// The loss manifest: what became of each part of an import or an export.
export const STATUSES = ['mapped', 'degraded', 'opaque', 'refused', 'secret_omitted'] as const
export type Status = (typeof STATUSES)[number]

export interface LossItem {
  /** `[*]` stands for any index, and `*` for more places than can be listed. */
  path: string
  status: Status
  reason: string
  action: string
  count: number
}

const ACTIONS: Record<Status, string> = {
  mapped: 'Nothing.',
  degraded: 'Keep the original if you need this.',
  opaque: 'Nothing. It goes out again in a pack or in its own format, and in no other.',
  refused: 'Keep the original.',
  secret_omitted: 'Set it where the agent runs. If a shared file held its value, replace it.',
}
const MAX_PATHS_EACH = 1000

export class Loss {
  /** What the source held, in its format's own words. */
  readonly counts: Record<string, number> = {}
  readonly #byReason = new Map<string, Map<string, LossItem>>()

  add(status: Status, place: string, reason: string, action = ACTIONS[status]): void {
    // What the operator must act on is named exactly.
    const isExact = status === 'refused' || status === 'secret_omitted'
    const items = this.#byReason.get(status + reason) ?? new Map<string, LossItem>()
    this.#byReason.set(status + reason, items)
    const own = (isExact ? place : place.replace(/\[\d+\]/g, '[*]')) || '(document)'
    const path = items.has(own) || items.size < MAX_PATHS_EACH ? own : '*'
    const item = items.get(path) ?? { path, status, reason, action, count: 0 }
    items.set(path, item)
    item.count++
  }

  count(what: string, more = 1): void {
    this.counts[what] = (this.counts[what] ?? 0) + more
  }

  /** The gravest first. */
  items(): LossItem[] {
    const order: Status[] = ['refused', 'secret_omitted', 'degraded', 'opaque', 'mapped']
    const all = [...this.#byReason.values()].flatMap((items) => [...items.values()])
    return all.sort((a, b) => order.indexOf(a.status) - order.indexOf(b.status))
  }
}

export function under(path: string, step: string | number): string {
  if (typeof step === 'number') return `${path}[${step}]`
  return path === '' || path.endsWith('#') ? path + step : `${path}.${step}`
}
