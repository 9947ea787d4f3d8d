import pg from 'pg'
import { ConfigError } from '../../../../config/error.ts'
import { withoutPassword } from '../../../../config/sections/store.ts'
import { codeOf, messageOf, Refusal } from '../../../../did/refusal.ts'
import { cureFor } from './cures.ts'
import { SESSION, TABLES } from './schema.ts'
import { TLS_PARAMETERS, tlsFor } from './tls.ts'

export interface Queries {
  /** A statement with a name is planned once for each connection. */
  query<Row extends unknown[]>(text: string, values?: unknown[], name?: string): Promise<Row[]>
}

export interface Session extends Queries {
  end(): Promise<void>
}

const DEFAULT_SCHEMA = 'anp_node'
const POOL_SIZE = 4
const CONNECT_TIMEOUT_MS = 10_000
const KEEP_ALIVE_MS = 5000
// Long enough for the largest import. It ends a wait on a server that is reachable and says nothing.
const QUERY_TIMEOUT_MS = 300_000
const CLOSE_GRACE_MS = 1000
const OLDEST_VERSION = 13

/** The connections to one schema. Each failure of a statement comes out as `unavailable`. */
export class Database implements Queries {
  /** The URL, fit to be shown. */
  readonly name: string
  readonly schema: string
  readonly #Client: new () => pg.Client
  readonly #pool: pg.Pool
  readonly #prepared = new WeakSet<pg.ClientBase>()
  readonly #busy = new Set<pg.Client>()
  readonly #sessions = new Set<Session>()

  constructor(url: string) {
    const parsed = new URL(url)
    this.name = withoutPassword(url)
    this.schema = parsed.searchParams.get('schema') ?? DEFAULT_SCHEMA
    const given = Object.fromEntries(parsed.searchParams)
    const tls = tlsFor(given, process.env)
    for (const name of ['schema', ...TLS_PARAMETERS]) parsed.searchParams.delete(name)
    const config = {
      connectionString: parsed.href,
      sslnegotiation: given.sslnegotiation as pg.ClientConfig['sslnegotiation'],
      fallback_application_name: 'anp-node',
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      query_timeout: QUERY_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    }
    // The pool would give every client the options that it began with.
    this.#Client = class extends pg.Client {
      constructor() {
        super({ ...config, ssl: tls() })
      }
    }
    this.#pool = new pg.Pool({
      Client: this.#Client,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      max: POOL_SIZE,
    })
    // A connection that breaks says so to its next statement too.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}))
    this.#pool.on('acquire', (client) => this.#busy.add(client as unknown as pg.Client))
    this.#pool.on('release', (_error, client) => this.#busy.delete(client as unknown as pg.Client))
  }

  /** Makes the tables, unless they are there. */
  async prepare(): Promise<void> {
    let session: Session | undefined
    try {
      session = await this.connect()
      const [[version, encoding] = []] = await session.query<[number, string]>(
        "select current_setting('server_version_num')::int / 10000, current_setting('server_encoding')",
      )
      if ((version ?? 0) < OLDEST_VERSION) throw new Error(`it needs PostgreSQL ${OLDEST_VERSION} or later`)
      if (encoding !== 'UTF8') throw new Error(`its encoding is ${encoding}, and must be UTF8`)
      await session.query('select pg_advisory_lock(hashtext($1))', [`anp-node ${this.schema}`])
      const [[hasSchema, hasTables] = []] = await session.query<[boolean, boolean]>(
        "select current_schema() is not null, to_regclass('head') is not null",
      )
      if (!hasSchema) await session.query(`create schema "${this.schema}"`)
      if (!hasTables) await session.query(TABLES)
    } catch (error) {
      const cause = (error as Error).cause ?? error
      throw new ConfigError(
        'unavailable',
        `the store at ${this.name} cannot be opened: ${reasonOf(cause)}`,
        cureFor(cause),
      )
    } finally {
      await session?.end()
    }
  }

  async query<Row extends unknown[]>(text: string, values?: unknown[], name?: string): Promise<Row[]> {
    const client = await this.#pool.connect().catch((error: unknown) => this.#refuse(error))
    try {
      if (!this.#prepared.has(client)) await this.#setUp(client)
      const rows = await this.#run<Row>(client, text, values, name)
      client.release()
      return rows
    } catch (error) {
      client.release(true)
      throw error
    }
  }

  /** A connection of the caller's own. With `listener`, it hears of each commit, and of its own end. */
  async connect(listener?: {
    onCommit(version: number): void
    onBreak(error: unknown): void
  }): Promise<Session> {
    const client = new this.#Client()
    client.on('error', (error) => listener?.onBreak(error))
    client.on('notification', ({ payload }) => listener?.onCommit(Number(payload)))
    const session: Session = {
      query: (text, values, name) => this.#run(client, text, values, name),
      end: async () => {
        if (!this.#sessions.delete(session)) return
        // A polite end waits for a server that may be gone.
        void client.end().catch(() => {})
        client.connection.stream.destroy()
      },
    }
    this.#sessions.add(session)
    try {
      await client.connect().catch((error: unknown) => this.#refuse(error))
      await this.#setUp(client)
      if (listener !== undefined) await session.query(`listen "${this.schema}"`)
      return session
    } catch (error) {
      await session.end()
      throw error
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#sessions].map((session) => session.end()))
    // The pool waits for each statement, which a silent server would never answer.
    const cutOff = setTimeout(
      () => this.#busy.forEach((client) => client.connection.stream.destroy()),
      CLOSE_GRACE_MS,
    )
    await this.#pool.end().finally(() => clearTimeout(cutOff))
  }

  refusal(reason: string, cause?: unknown): Refusal {
    return new Refusal('unavailable', 'the store cannot be reached just now; try again shortly', {
      hint: `Check the server of ${this.name}; the node then recovers by itself. The fault was: ${reason}`,
      retryAfterMs: 1000,
      cause,
    })
  }

  async #setUp(client: pg.ClientBase): Promise<void> {
    await this.#run(client, `set search_path = "${this.schema}"; ${SESSION}`)
    this.#prepared.add(client)
  }

  #run<Row extends unknown[]>(
    client: pg.ClientBase,
    text: string,
    values?: unknown[],
    name?: string,
  ): Promise<Row[]> {
    return client.query<Row>({ text, values, name, rowMode: 'array' }).then(
      ({ rows }) => rows,
      (error: unknown) => this.#refuse(error),
    )
  }

  #refuse(error: unknown): never {
    throw this.refusal(reasonOf(error), error)
  }
}

/** A name with several addresses fails with an error that has only a code. */
export const reasonOf = (error: unknown): string =>
  messageOf(error) || (codeOf(error) ?? 'it is not known why')
