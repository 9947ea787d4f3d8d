import type { Finding } from '../../identity/index.ts'
import { HEAD_PREFIX, type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { Indexer } from './indexer.ts'
import { type Hit, type Query, Ranking } from './rank.ts'

export { Explanation, explanationText } from './explain.ts'
export type { Hit, Query }

export interface Found {
  hits: Hit[]
  ranking: 'text' | 'hybrid'
  /** Why an endpoint that is configured was not used, or not fully. */
  degraded?: string
}

/** Search over every space. All that it holds in memory is derived from the store. */
export class Search {
  readonly #spaces: Spaces
  /** By sid. */
  readonly #indexers = new Map<string, Indexer>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
    spaces.core.store.watch(HEAD_PREFIX, (key) => {
      this.#indexers.get(key.slice(HEAD_PREFIX.length, key.indexOf('/', HEAD_PREFIX.length)))?.noteChange(key)
    })
  }

  /** Indexes the spaces in the background, one after another. A search does not wait for its space's turn. */
  start(): void {
    const { core, table } = this.#spaces
    const index = (name: string): Promise<unknown> => this.#indexerOf(spaceNamed(name)).catchUp()
    table.onChange((row) => row && core.jobs.run('search.index', () => index(row.name)))
    core.jobs.run('search.index', async () => {
      for (const { name } of table.all()) await index(name)
    })
  }

  async find(space: Space, query: Query): Promise<Found> {
    const { core, table } = this.#spaces
    if (table.get(space.name) === undefined) return { hits: [], ranking: 'text' }
    const indexer = this.#indexerOf(space)
    if (query.asOfMs !== undefined) indexer.includeHistory()
    const catalogue = await indexer.catchUp()
    return {
      hits: await new Ranking(core.store, space, catalogue, query, core.clock.now()).hits(),
      ranking: 'text',
    }
  }

  async examine(): Promise<Finding[]> {
    return []
  }

  #indexerOf(space: Space): Indexer {
    let indexer = this.#indexers.get(space.sid)
    if (indexer === undefined)
      this.#indexers.set(space.sid, (indexer = new Indexer(this.#spaces.core, space)))
    return indexer
  }
}
