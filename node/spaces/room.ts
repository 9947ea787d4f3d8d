import { formatSize } from '../../config/units.ts'
import { Refusal } from '../../did/refusal.ts'
import { SPACE_RESERVE_BYTES } from '../../protocol/spaces/wire.ts'
import type { Core } from '../core/core.ts'

/** How many bytes of contents an answer may have, by the limits of both nodes. */
export function roomFor({ settings: { limits } }: Core, maxBytes: number = limits.envelope): number {
  return Math.min(maxBytes, limits.envelope) - SPACE_RESERVE_BYTES
}

export function noRoom(what: string, room: number): Refusal {
  const limit = formatSize(room + SPACE_RESERVE_BYTES)
  return new Refusal(
    'too_large',
    `${what} does not fit in an envelope of ${limit} (limits.envelope, on both nodes)`,
  )
}

/** As many of the first items as fit. */
export function fitting<Item>(core: Core, maxBytes: number | undefined, items: Item[]): Item[] {
  const room = roomFor(core, maxBytes)
  let bytes = 0
  const count = items.findIndex((item) => (bytes += Buffer.byteLength(JSON.stringify(item)) + 1) > room)
  if (count === 0) throw noRoom('a record', room)
  return count < 0 ? items : items.slice(0, count)
}
