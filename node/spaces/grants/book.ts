import { Refusal } from '../../../did/refusal.ts'
import type { Grant } from '../../../protocol/spaces/grant.ts'
import type { Objection } from '../../../protocol/spaces/state.ts'
import type { Core } from '../../core/core.ts'
import { pages, readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Getter } from '../records.ts'
import { bare } from '../space.ts'

export interface GrantRow {
  id: string
  grant: Grant
  /** `given` is on a space that this node writes, whoever issued it. `passed` is this node's, on another's space. */
  role: 'given' | 'held' | 'passed'
  /** The token that made it, unless a rule or a peer did. */
  by?: string | undefined
  /** Whether an operator named its audience, whose address may then be a private one. */
  isTyped?: true | undefined
  /** For one that came with a task: this node's id for that. */
  task?: string | undefined
  /** What the other side said of it, or of its end. */
  delivery?: { state: 'taken' | 'refused'; reason?: string | undefined } | undefined
  ended?: Ending | undefined
}

export interface Ending {
  code: 'grant_revoked' | 'grant_expired'
  reason: string
  at: number
  /** It holds already, and the lineage has yet to say so. */
  isDue?: true | undefined
}

const PREFIX = 'grant/'
const PAST_PREFIX = 'grant-past/'

/** The credentials on which a grant was last used, or a request made. */
export const shownKey = (id: string): string => `grant-shown/${bare(id)}`
/** The bytes written under a grant, and under all that were passed on from it. */
export const usageKey = (id: string): string => `grant-usage/${bare(id)}`

/** The other party, under whom a row is found. */
export const peerOf = ({ role, grant }: GrantRow): string => (role === 'given' ? grant.audience : grant.owner)

export function endingOf({ ended, grant }: GrantRow, nowMs: number): Ending | undefined {
  const at = Date.parse(grant.expiresAt)
  return (
    ended ??
    (at <= nowMs ? { code: 'grant_expired', reason: `it expired at ${grant.expiresAt}`, at } : undefined)
  )
}

/** The grants that are in use, mirrored from the store. Those that have ended move to a range that is read by id. */
export class Book {
  readonly #core: Core
  readonly #rows = new Map<string, GrantRow>()
  readonly #byPeer = new Map<string, Map<string, GrantRow>>()
  readonly #listeners: ((row: GrantRow) => void)[] = []

  constructor(core: Core) {
    this.#core = core
  }

  async load(): Promise<void> {
    const { store } = this.#core
    store.watch(PREFIX, (key, text) => this.#take(key, text))
    for await (const page of pages(store, { prefix: PREFIX })) for (const entry of page) this.#take(...entry)
  }

  all(): GrantRow[] {
    return [...this.#rows.values()]
  }

  /** By exactly this DID. */
  under(did: string): GrantRow[] {
    return [...(this.#byPeer.get(did)?.values() ?? [])]
  }

  has(did: string, test: (row: GrantRow) => boolean = () => true): boolean {
    for (const row of this.#byPeer.get(did)?.values() ?? []) if (test(row)) return true
    return false
  }

  /** Under any of the party's DIDs. */
  with(peer: string, role: GrantRow['role']): GrantRow[] {
    return this.#core.lineage
      .namesOf(peer)
      .flatMap((name) => this.under(name))
      .filter((row) => row.role === role)
  }

  /** Read through a unit of work, so that a use commits before a revocation or not at all. */
  async read(from: Getter | Work, id: string): Promise<GrantRow | undefined> {
    const get = (key: string): Promise<GrantRow | undefined> =>
      'getText' in from ? from.get<GrantRow>(key) : readJson<GrantRow>(from, key)
    return (await get(PREFIX + bare(id))) ?? get(PAST_PREFIX + bare(id))
  }

  /** Those whose ids begin so, ended ones too. */
  async beginning(start: string): Promise<GrantRow[]> {
    const found = await Promise.all(
      [PREFIX, PAST_PREFIX].map((one) => this.#core.store.scan({ prefix: one + start, limit: 8 })),
    )
    return found.flat().map(([, text]) => JSON.parse(text) as GrantRow)
  }

  async *past(): AsyncGenerator<GrantRow[]> {
    for await (const page of pages(this.#core.store, { prefix: PAST_PREFIX }))
      yield page.map(([, text]) => JSON.parse(text) as GrantRow)
  }

  /** Writes a row where it lies. */
  async save(work: Work, row: GrantRow): Promise<void> {
    const isPast = (await work.getText(PAST_PREFIX + bare(row.id))) !== undefined
    work.put((isPast ? PAST_PREFIX : PREFIX) + bare(row.id), row)
  }

  /** From now on it is kept only to say why it is refused, which matters for as long as its holder may think it live. */
  retire(work: Work, row: GrantRow): void {
    const leftMs = row.grant.task === undefined ? Math.max(0, Date.parse(row.grant.expiresAt) - work.now) : 0
    work.delete(PREFIX + bare(row.id))
    work.delete(shownKey(row.id))
    work.delete(usageKey(row.id))
    work.keep(PAST_PREFIX + bare(row.id), row, leftMs + this.#core.settings.limits.retention)
  }

  /** Those whom no operator or agent named may fill only half of the places. */
  findShortage(peer: string, isNamed: boolean): Objection | undefined {
    const { grants, peerGrants } = this.#core.settings.limits
    const name =
      this.#rows.size >= (isNamed ? grants : grants / 2)
        ? 'grants'
        : (this.#byPeer.get(peer)?.size ?? 0) >= peerGrants && 'peerGrants'
    if (name === false) return undefined
    return { code: 'rate_limited', reason: `the node has as many grants as it takes (limits.${name})` }
  }

  checkRoom(peer: string, isNamed: boolean): void {
    const shortage = this.findShortage(peer, isNamed)
    if (shortage === undefined) return
    throw new Refusal(shortage.code, shortage.reason, {
      hint: 'Revoke some, or raise the limit.',
      retryAfterMs: 30_000,
      waitsAlone: true,
    })
  }

  /** Tells of each row as it is loaded, written or retired. */
  onChange(listener: (row: GrantRow) => void): void {
    this.#listeners.push(listener)
  }

  #take(key: string, text: string | undefined): void {
    const row = text === undefined ? this.#rows.get(key) : (JSON.parse(text) as GrantRow)
    if (row === undefined) return
    const peer = peerOf(row)
    const peers = this.#byPeer.get(peer) ?? new Map<string, GrantRow>()
    for (const rows of [this.#rows, peers]) {
      if (text === undefined) rows.delete(key)
      else rows.set(key, row)
    }
    if (peers.size === 0) this.#byPeer.delete(peer)
    else this.#byPeer.set(peer, peers)
    for (const listener of this.#listeners) listener(row)
  }
}
