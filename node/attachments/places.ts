import { Refusal } from '../../did/refusal.ts'
import type { Core } from '../core/core.ts'
import { STRANGERS } from './attachments.ts'

const ALL = 'all'

/** Bounds the transfers that peers have open. One peer may take a quarter of them, and all strangers a half. */
export class Places {
  readonly #core: Core
  readonly #open = new Map<string, number>()

  constructor(core: Core) {
    this.#core = core
  }

  /** The place is free again once the signal aborts. */
  take(peer: string, until: AbortSignal): void {
    until.throwIfAborted()
    const { transfers } = this.#core.settings.attachments
    const shares = new Map([
      [ALL, 1],
      [peer, 1 / 4],
    ])
    if (this.#core.standing(peer) === undefined) shares.set(STRANGERS, 1 / 2)
    for (const [name, share] of shares) {
      if ((this.#open.get(name) ?? 0) < transfers * share) continue
      const message = 'too many files are on their way at once (attachments.transfers); slow down'
      throw new Refusal('rate_limited', message, { retryAfterMs: 1000 })
    }
    const count = (change: number): void => {
      for (const name of shares.keys()) {
        const open = (this.#open.get(name) ?? 0) + change
        if (open === 0) this.#open.delete(name)
        else this.#open.set(name, open)
      }
    }
    count(1)
    until.addEventListener('abort', () => count(-1), { once: true })
  }
}
