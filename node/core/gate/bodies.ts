import type { HttpBindings } from '@hono/node-server'
import type { Limits } from '../../../config/settings.ts'
import { formatSize } from '../../../config/units.ts'
import { Refusal } from '../../../did/refusal.ts'
import { readBody } from '../http.ts'

// Most envelopes are smaller, so a few senders of large, slow bodies keep nobody out. limits.connections bounds these.
const FREE_BYTES = 16 * 1024

/** Bounds the memory of all public requests together, from their first byte until they are answered. */
export class Bodies {
  readonly #limits: Limits
  #heldBytes = 0

  constructor(limits: Limits) {
    this.#limits = limits
  }

  /** The body, or `undefined` for one over `limits.envelope`. */
  read(
    request: Request,
    { incoming, outgoing }: Partial<HttpBindings> = {},
  ): Promise<Uint8Array | undefined> {
    const { envelope, openBytes } = this.#limits
    let held = 0
    const hold = (size: number): void => {
      if (size <= FREE_BYTES || outgoing === undefined) return
      if (held === 0) outgoing.once('close', () => (this.#heldBytes -= held))
      this.#heldBytes += size - held
      held = size
      if (this.#heldBytes <= Math.max(openBytes, envelope)) return
      this.#heldBytes -= held
      held = 0
      const message = `more than ${formatSize(openBytes)} of requests are open at once (limits.openBytes); slow down`
      throw new Refusal('rate_limited', message, { retryAfterMs: 1000 })
    }
    return readBody(request, incoming, envelope, hold)
  }
}
