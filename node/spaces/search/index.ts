import type { Shared } from '../../core/store/store.ts'
import { within } from '../../core/world.ts'
import type { Finding } from '../../identity/index.ts'
import { HEAD_PREFIX, type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Catalogue } from './catalogue.ts'
import { Embedder } from './embedder.ts'
import { Endpoint, PATIENCE_MS } from './endpoint.ts'
import { Indexer } from './indexer.ts'
import { type Hit, type Query, Ranking, type Similarities } from './rank.ts'
import { findShortlisted } from './shortlist.ts'
import { eraseVector, MAX_TEXT_LENGTH } from './vector-cache.ts'

export { Explanation, explanationText } from './explain.ts'
export type { Hit, Query }

export interface Found {
  hits: Hit[]
  ranking: 'text' | 'hybrid'
  /** Why an endpoint that is configured was not used, or not fully. */
  degraded?: string
}

interface Parts {
  indexer: Indexer
  embedder: Embedder | undefined
}

// A longer backlog would not clear in time, and every search would wait for it in vain.
const MAX_AWAITED_VECTORS = 128

function shortfall(pending: number, refused: number): string | undefined {
  const records = (count: number): string => (count === 1 ? '1 record' : `${count} records`)
  const reasons = [
    pending > 0 && `has yet to embed ${records(pending)}`,
    refused > 0 && `refused ${records(refused)}`,
  ].filter(Boolean)
  if (reasons.length === 0) return undefined
  return `the embeddings endpoint ${reasons.join(' and ')}, which only words can find`
}

/** Search over every space. All that it holds in memory is derived from the store. */
export class Search {
  readonly #spaces: Spaces
  readonly #endpoint: Endpoint | undefined
  /** Given where the store does the searching. */
  readonly #shared: Shared | undefined
  /** By sid. */
  readonly #parts = new Map<string, Parts>()

  constructor(spaces: Spaces) {
    const { core } = spaces
    const { url } = core.settings.embeddings
    this.#spaces = spaces
    this.#endpoint = url === undefined ? undefined : new Endpoint(core, url)
    spaces.erasers.push((work, space, revision) => eraseVector(spaces, work, space, revision))
    // Vectors are compared in memory, and only the index there says which belong to what.
    this.#shared = url === undefined ? core.store.shared : undefined
    if (this.#shared !== undefined) return
    core.store.watch(HEAD_PREFIX, (key) => {
      const sid = key.slice(HEAD_PREFIX.length, key.indexOf('/', HEAD_PREFIX.length))
      this.#parts.get(sid)?.indexer.noteChange(key)
    })
  }

  /** Indexes the spaces in the background, one after another. A search does not wait for its space's turn. */
  start(): void {
    if (this.#shared !== undefined) return
    const { core, table, copies } = this.#spaces
    // A copy that is still coming would only be slowed, and is indexed if somebody searches it.
    const index = async (name: string): Promise<unknown> =>
      table.get(name) &&
      copies.get(name)?.isWhole !== false &&
      this.#partsOf(spaceNamed(name)).indexer.catchUp()
    // Another replica erases a copy, and only its row tells this one.
    table.onChange((row) => {
      for (const { indexer } of row === undefined ? this.#parts.values() : [])
        if (table.get(indexer.space.name) === undefined) this.drop(indexer.space)
    })
    for (const rows of [table, copies.table])
      rows.onChange((row) => row && core.jobs.run('search.index', () => index(row.name)))
    core.jobs.run('search.index', async () => {
      for (const { name } of table.all()) await index(name)
    })
  }

  /** For a space that has been erased. */
  drop({ sid }: Space): void {
    this.#parts.delete(sid)
  }

  async find(space: Space, query: Query): Promise<Found> {
    const { core, table } = this.#spaces
    if (table.get(space.name) === undefined) return { hits: [], ranking: 'text' }
    if (this.#shared !== undefined)
      return { hits: await findShortlisted(core, this.#shared, space, query), ranking: 'text' }
    const { indexer, embedder } = this.#partsOf(space)
    if (query.asOfMs !== undefined) indexer.includeHistory()
    const catalogue = await indexer.catchUp()
    const { similarities, degraded } = embedder ? await this.#consult(embedder, catalogue, query.text) : {}
    const hits = await new Ranking(core.store, space, catalogue, query, core.clock.now()).hits(similarities)
    return { hits, ranking: similarities ? 'hybrid' : 'text', ...(degraded && { degraded }) }
  }

  async examine(): Promise<Finding[]> {
    if (this.#endpoint === undefined) return []
    const name = 'embeddings'
    const answer = await this.#endpoint.probe()
    if (answer instanceof Error) {
      const message = `the embeddings endpoint ${answer.message}, so search goes by words alone`
      return [{ name, status: 'warn', message, hint: 'Start it, or correct or unset embeddings.url.' }]
    }
    const total = (count: 'pending' | 'refused'): number =>
      [...this.#parts.values()].reduce((sum, { embedder }) => sum + (embedder?.[count] ?? 0), 0)
    const message =
      shortfall(total('pending'), total('refused')) ??
      `${this.#endpoint.model} answers with vectors of ${answer.length} dimensions`
    if (total('refused') === 0) return [{ name, status: 'ok', message }]
    return [
      {
        name,
        status: 'warn',
        message,
        hint: "Its own log says why. The node's next start tries them again.",
      },
    ]
  }

  async #consult(
    embedder: Embedder,
    catalogue: Catalogue,
    text: string,
  ): Promise<{ similarities?: Similarities; degraded?: string }> {
    const { clock } = this.#spaces.core
    const endpoint = this.#endpoint as Endpoint
    if (text.trim() === '') return {}
    const deadlineMs = clock.monotonic() + PATIENCE_MS
    const vector = await endpoint.embedQuery(text.trim().slice(0, MAX_TEXT_LENGTH))
    if (typeof vector === 'string') return { degraded: `the embeddings endpoint ${vector}` }
    const vectors = embedder.vectorsLike(vector)
    if (embedder.pending <= MAX_AWAITED_VECTORS && endpoint.fault === undefined)
      await within(clock, deadlineMs - clock.monotonic(), embedder.atRest())
    return {
      similarities: (inPlay) => vectors.compare(vector, catalogue, inPlay),
      degraded: shortfall(embedder.pending, embedder.refused),
    }
  }

  #partsOf(space: Space): Parts {
    let parts = this.#parts.get(space.sid)
    if (parts === undefined) {
      const indexer = new Indexer(this.#spaces.core, space)
      parts = { indexer, embedder: this.#endpoint && new Embedder(this.#spaces, indexer, this.#endpoint) }
      this.#parts.set(space.sid, parts)
    }
    return parts
  }
}
