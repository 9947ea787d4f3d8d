import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { pace } from '../../core/pace.ts'
import { Serial } from '../../core/serial.ts'
import { pages } from '../../core/store/store.ts'
import { backoffMs, sleep } from '../../core/world.ts'
import { Catalogue } from './catalogue.ts'
import type { Source } from './sources.ts'
import { subjectOf } from './subject.ts'

/** Keeps a catalogue in step with one range of the store. */
export class Indexer {
  readonly catalogue = new Catalogue()
  readonly source: Source
  /** Until then, an answer would leave agents out. */
  isBuilt = false
  readonly #core: Core
  readonly #updates = new Serial()
  #changed = new Map<string, string | undefined>()
  #next: Promise<void> | undefined
  #last: Promise<void> | undefined

  constructor(core: Core, source: Source) {
    this.#core = core
    this.source = source
  }

  start(): void {
    const { store } = this.#core
    store.watch(this.source.prefix, (key, value) => {
      this.#changed.set(key, value)
      if (this.#next === undefined) this.#schedule()
    })
    this.#schedule()
  }

  /** Resolves when the catalogue holds all that was written before. Later writes cannot hold it up. */
  get pending(): Promise<void> | undefined {
    return this.#last
  }

  #schedule(): void {
    const update = this.#updates.run(async () => {
      if (!this.isBuilt) await this.#build()
      this.#next = undefined
      await this.#takeChanges()
      if (this.#last === update) this.#last = undefined
    })
    this.#next = this.#last = update
    // Once the node is stopping, no job is left to hear of the failure.
    update.catch(() => {})
    this.#core.jobs.run('directory index', () => update)
  }

  async #build(): Promise<void> {
    const { store, clock, random, jobs, log } = this.#core
    for (let tries = 1; !this.isBuilt; tries++) {
      try {
        for await (const page of pages(store, { prefix: this.source.prefix })) {
          await this.#take(page)
          // Only now, since the page may be older than a change that came while it was read.
          await this.#takeChanges()
        }
        this.isBuilt = true
      } catch (error) {
        if (jobs.signal.aborted) throw error
        log.warn('directory.index_delayed', { reason: messageOf(error) })
        await sleep(clock, backoffMs(random, tries, 500, 30_000), jobs.signal)
      }
    }
  }

  #takeChanges(): Promise<void> {
    const changed = this.#changed
    this.#changed = new Map()
    return this.#take(changed)
  }

  async #take(rows: Iterable<[string, string | undefined]>): Promise<void> {
    for (const [key, text] of rows) {
      await pace()
      if (this.#core.jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping')
      // One that has expired is indexed too, since the clock may be wrong just now.
      const found = text === undefined ? undefined : this.source.read(text)
      if (found === undefined) this.catalogue.delete(key)
      else this.catalogue.put({ key, digest: found.digest, untilMs: found.untilMs }, subjectOf(found.agent))
    }
  }
}
