import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Grant, Wish } from '../../../protocol/spaces/grant.ts'
import type { Core } from '../../core/core.ts'
import { Table } from '../../core/store/table.ts'
import type { Work } from '../../core/work.ts'
import type { Space } from '../space.ts'
import { shownKey } from './book.ts'
import { WEEK_MS } from './give.ts'

/** A request that has not become a grant. `role` is that of the grant that it would become. */
export interface RequestRow {
  id: string
  role: 'given' | 'held'
  peer: string
  wish: Wish
  state: 'requested' | 'denied'
  /** The credential rule by which the asker was admitted, which the grant would keep. */
  rule?: string | undefined
  at: number
}

const MAX_PER_PEER = 16

/** Marks a peer from whom the operator took a space back, to whom no rule may give it again. */
export const distrustKey = ({ sid }: Space, peer: string): string => `grant-distrust/${sid}/${hashText(peer)}`

export const lapsesAt = ({ at }: RequestRow): number => at + WEEK_MS

export class Requests {
  readonly table = new Table<RequestRow>('grant-request/')
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
  }

  read(work: Work, id: string): Promise<RequestRow | undefined> {
    return work.get<RequestRow>(this.table.keyOf(id))
  }

  /** Of two answers that are given at once, only the first counts. */
  async checkUnchanged(work: Work, { id, state }: RequestRow): Promise<void> {
    if ((await this.read(work, id))?.state !== state)
      throw new Refusal('stale', 'it has been answered meanwhile')
  }

  save(work: Work, row: RequestRow): void {
    work.put(this.table.keyOf(row.id), row)
  }

  drop(work: Work, id: string): void {
    work.delete(this.table.keyOf(id))
    work.delete(shownKey(id))
  }

  /** Whether this node asked that grant's issuer for it. */
  async awaits(work: Work, { request, issuer }: Grant): Promise<boolean> {
    const row = request === undefined ? undefined : await this.read(work, request)
    return row?.role === 'held' && this.#core.lineage.same(row.peer, issuer)
  }

  /** Strangers may fill only half of the places. */
  checkRoom(peer: string, isKnown: boolean): void {
    const { settings, lineage, intake } = this.#core
    intake.check()
    const waiting = this.table.all().filter(({ role, state }) => role === 'given' && state === 'requested')
    const isFull = waiting.length >= settings.limits.requests / (isKnown ? 1 : 2)
    if (!isFull && waiting.filter((row) => lineage.same(row.peer, peer)).length < MAX_PER_PEER) return
    const what = isFull ? 'too many requests (limits.requests)' : `${MAX_PER_PEER} requests of the caller's`
    throw new Refusal('rate_limited', `${what} wait for the operator already`, { retryAfterMs: 60_000 })
  }

  async prune(nowMs: number): Promise<void> {
    const old = this.table.all().filter((row) => lapsesAt(row) <= nowMs)
    await this.#core.transact((work) => old.forEach(({ id }) => this.drop(work, id)))
  }
}
