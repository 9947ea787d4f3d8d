import { Bell } from '../../core/bell.ts'
import type { Core } from '../../core/core.ts'
import { Serial } from '../../core/serial.ts'
import { Table } from '../../core/store/table.ts'
import { sleep } from '../../core/world.ts'
import { record } from './record.ts'
import { SITE_PREFIX, type Site } from './rows.ts'
import { Walk } from './walk.ts'

const MAX_ROUTINE = 4
/** Slow sites must not hold up a crawl that the operator is waiting for. */
const MAX_WITH_ASKED = 16
const FIRST_RETRY_MS = 60_000
/** Timers do not follow the wall clock, which may jump. */
const LONGEST_NAP_MS = 3_600_000

/** Crawls each named site when it is due. */
export class Crawler {
  readonly sites = new Table<Site>(SITE_PREFIX)
  /** Sites are added one at a time, so that each is counted before the next asks for room. */
  readonly additions = new Serial()
  readonly #core: Core
  readonly #running = new Set<string>()
  readonly #bell: Bell
  #hasNews = false

  constructor(core: Core) {
    this.#core = core
    this.#bell = new Bell(core)
  }

  async load(): Promise<void> {
    this.sites.onChange((site) => {
      if (site !== undefined) this.#core.policy.trust(site.url)
      this.#wake()
    })
    await this.sites.load(this.#core.store)
  }

  start(): void {
    const { jobs } = this.#core
    jobs.run('crawler', async () => {
      while (!jobs.signal.aborted) {
        this.#hasNews = false
        await this.#bell.until(() => this.#hasNews, this.#launch())
      }
    })
  }

  dueAtMs({ triedAtMs, failures }: Site): number {
    const { clock, settings } = this.#core
    const { interval } = settings.crawl
    if (triedAtMs === undefined || triedAtMs > clock.now()) return 0
    return triedAtMs + (failures === 0 ? interval : Math.min(interval, FIRST_RETRY_MS * 2 ** (failures - 1)))
  }

  /** Waits for the crawl that the operator asked for. */
  async settle(url: string, withinMs: number, signal?: AbortSignal): Promise<void> {
    const isOver = (): boolean => this.sites.get(url)?.triedAtMs !== undefined || !this.sites.get(url)
    await this.#bell.until(isOver, withinMs, signal)
  }

  #wake(): void {
    this.#hasNews = true
    this.#bell.ring()
  }

  /** Starts the crawls that are due, longest due first, and gives the time until the next is. */
  #launch(): number {
    const { clock, jobs } = this.#core
    const idle = this.sites.all().filter(({ url }) => !this.#running.has(url))
    for (const site of idle.sort((a, b) => this.dueAtMs(a) - this.dueAtMs(b))) {
      const leftMs = this.dueAtMs(site) - clock.now()
      if (leftMs > 0) return Math.min(leftMs, LONGEST_NAP_MS)
      if (this.#running.size >= (site.triedAtMs === undefined ? MAX_WITH_ASKED : MAX_ROUTINE)) continue
      this.#running.add(site.url)
      jobs.run('crawl', () => this.#attempt(site))
    }
    return LONGEST_NAP_MS
  }

  async #attempt(site: Site): Promise<void> {
    const { clock, jobs } = this.#core
    try {
      await this.#crawl(site)
    } catch (error) {
      // Nothing was written, so it is still due.
      await sleep(clock, FIRST_RETRY_MS, jobs.signal)
      throw error
    } finally {
      this.#running.delete(site.url)
      this.#wake()
    }
  }

  async #crawl({ url }: Site): Promise<void> {
    const core = this.#core
    core.intake.check()
    const harvest = await new Walk(core, url).run()
    if (core.jobs.signal.aborted) return
    const after = await core.transact(async (work) => {
      const key = this.sites.keyOf(url)
      const site = await work.get<Site>(key)
      // The operator has stopped it meanwhile.
      if (site === undefined) return undefined
      const row = await record(core, work, site, harvest)
      work.put(key, row)
      return row
    })
    if (after?.failures === 1) core.log.warn('crawl.failed', { url, reason: after.trouble?.message })
  }
}
