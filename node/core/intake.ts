import { statfs } from 'node:fs/promises'
import { formatSize } from '../../config/units.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Base } from './core.ts'

const CHECK_PAUSE_MS = 1000
// No disk fills faster than this from one check to the next, so one with much room is asked less often.
const BYTES_PER_CHECK = 2 ** 30
const MAX_SKIPPED = 9

/** Whether the node takes new work. It stops early, so that there is room to finish what it has. */
export class Intake {
  draining = false
  freeBytes = Number.POSITIVE_INFINITY
  readonly #base: Base

  constructor(base: Base) {
    this.#base = base
  }

  async start(): Promise<void> {
    await this.#measure()
    let skipped = 0
    this.#base.jobs.every('free space', CHECK_PAUSE_MS, async () => {
      const room = this.freeBytes - this.#base.settings.limits.freeSpace
      if (++skipped <= Math.min(MAX_SKIPPED, room / BYTES_PER_CHECK)) return
      skipped = 0
      await this.#measure()
    })
  }

  /** Why new work would be refused just now, if it would. */
  obstacle(): Refusal | undefined {
    const { store, settings, home, self } = this.#base
    if (self.isDeactivated) {
      return new Refusal('gone', `${self.did} has been deactivated`, {
        hint: 'Make a new node with another --home.',
      })
    }
    const floor = settings.limits.freeSpace
    let reason: string
    if (this.draining) reason = 'it is stopping'
    else if (store.fault !== undefined && store.shared !== undefined) {
      const hint = `Check the server of store.url. The fault was: ${store.fault}`
      return new Refusal('unavailable', 'the node takes no new work just now: its store cannot be reached', {
        hint,
        retryAfterMs: 1000,
      })
    } else if (store.fault !== undefined) reason = 'its store cannot write'
    else if (this.freeBytes < floor)
      reason = `its disk has less than ${formatSize(floor)} free (limits.freeSpace)`
    else return undefined
    return new Refusal('unavailable', `the node takes no new work just now: ${reason}`, {
      hint: this.draining ? 'Try again once it has been started.' : `Free some space under ${home.path}.`,
      retryAfterMs: 1000,
    })
  }

  check(): void {
    const obstacle = this.obstacle()
    if (obstacle !== undefined) throw obstacle
  }

  async #measure(): Promise<void> {
    const { bavail, bsize } = await statfs(this.#base.home.path)
    this.freeBytes = bavail * bsize
  }
}
