import type { Core } from '../core/core.ts'
import { Serial } from '../core/serial.ts'
import { pages } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { randomHex } from '../core/world.ts'

const PREFIX = 'purge/'

/** Clears deleted content out of the store's files. What is due is stored with the deletion, so a crash only delays it. */
export class Purger {
  readonly #core: Core
  readonly #runs = new Serial()

  constructor(core: Core) {
    this.#core = core
  }

  note(work: Work, prefixes: Set<string>): void {
    if (prefixes.size > 0) work.put(PREFIX + randomHex(this.#core.random, 8), [...prefixes])
  }

  /** Resolves once all that was noted before the call is gone. */
  run(): Promise<void> {
    return this.#runs.run(() => this.#purge())
  }

  async #purge(): Promise<void> {
    const { store } = this.#core
    for await (const page of pages(store, { prefix: PREFIX })) {
      await store.purge([...new Set(page.flatMap(([, text]) => JSON.parse(text) as string[]))])
      await store.commit({ delete: page.map(([key]) => key) })
    }
  }
}
