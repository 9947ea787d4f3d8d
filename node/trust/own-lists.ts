import {
  encodeList,
  expandList,
  isSet,
  LIST_ENTRIES,
  type StatusEntry,
  signStatusList,
} from '../../did/credential/index.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Core } from '../core/core.ts'
import type { Page } from '../core/public-app.ts'
import { Table } from '../core/store/table.ts'
import type { Work } from '../core/work.ts'
import { isWithin, randomHex } from '../core/world.ts'

type Purpose = StatusEntry['purpose']

/** A pair of status lists, in which one credential has the same index. */
type Row = { id: string; changedAt: number } & Record<Purpose, string>

export interface Slot {
  list: string
  index: number
}

interface Signed {
  /** All that its text depends on. */
  source: string
  atMs: number
  text: Promise<string>
}

const PURPOSES = ['revocation', 'suspension'] as const
export const STATUS_PATH = /^\/status\/([0-9a-f]{16})\/(revocation|suspension)$/
const OPEN_LIST = 'status-open'
const LIST_BYTES = LIST_ENTRIES / 8
// At half full a random draw still finds a free index in two tries.
const MAX_ALLOCATED = LIST_ENTRIES / 2

const pathOf = (list: string, purpose: Purpose): string => `/status/${list}/${purpose}`
const countKey = (list: string): string => `status-count/${list}`

/** The status lists of the credentials that this node issued. */
export class OwnLists {
  readonly table = new Table<Row>('status-list/')
  readonly #core: Core
  readonly #signed = new Map<string, Signed>()
  readonly #expanded = new WeakMap<Row, Partial<Record<Purpose, Promise<Uint8Array>>>>()
  #lastDateMs = 0

  constructor(core: Core) {
    this.#core = core
  }

  /** Takes an index at random, so that a list does not show in which order credentials were issued. */
  async allocate(work: Work): Promise<Slot> {
    const { store, random } = this.#core
    let list = await work.get<string>(OPEN_LIST)
    if (list === undefined || Number((await store.get(countKey(list))) ?? 0) >= MAX_ALLOCATED) {
      list = randomHex(random, 8)
      const empty = encodeList(new Uint8Array(LIST_BYTES))
      work.put(OPEN_LIST, list)
      work.put(this.table.keyOf(list), {
        id: list,
        changedAt: work.now,
        revocation: empty,
        suspension: empty,
      } satisfies Row)
    }
    for (;;) {
      const index = Buffer.from(random(4)).readUInt32BE() % LIST_ENTRIES
      const key = `status-index/${list}/${index}`
      if ((await work.getText(key)) !== undefined) continue
      work.mark(key)
      work.add(countKey(list), 1)
      return { list, index }
    }
  }

  entriesOf({ list, index }: Slot): Pick<StatusEntry, 'purpose' | 'url' | 'index'>[] {
    return PURPOSES.map((purpose) => ({ purpose, url: this.#urlOf(list, purpose), index }))
  }

  async set(work: Work, { list, index }: Slot, purpose: Purpose, value: boolean): Promise<void> {
    const key = this.table.keyOf(list)
    const row = (await work.get<Row>(key)) as Row
    const bits = await expandList(row[purpose], LIST_BYTES)
    const [at, mask] = [index >> 3, 0x80 >> (index & 7)]
    bits[at] = value ? (bits[at] as number) | mask : (bits[at] as number) & ~mask
    work.put(key, { ...row, [purpose]: encodeList(bits), changedAt: Math.max(work.now, row.changedAt + 1) })
  }

  /** The node's own credentials are checked against the store, so a change holds at the next request. */
  async isSet(entry: StatusEntry): Promise<boolean> {
    const [, list = '', purpose] = STATUS_PATH.exec(entry.url.slice(this.#core.self.url?.length)) ?? []
    const row = this.table.get(list)
    if (row === undefined || purpose !== entry.purpose) {
      throw new Refusal('credential_invalid', "it names a status list that is not one of this node's")
    }
    this.#checkInForce()
    const expanded = this.#expanded.get(row) ?? {}
    this.#expanded.set(row, expanded)
    return isSet(await (expanded[purpose] ??= expandList(row[purpose], LIST_BYTES)), entry)
  }

  pageAt(path: string): Page | undefined {
    const [, list = '', purpose] = STATUS_PATH.exec(path) ?? []
    const row = purpose === undefined ? undefined : this.table.get(list)
    return row && (() => this.#text(row, purpose as Purpose))
  }

  /** Every list as it would be served now, for a hub to serve in this node's place. */
  signAll(): Promise<{ path: string; text: string }[]> {
    const sign = async (row: Row, purpose: Purpose): Promise<{ path: string; text: string }> => ({
      path: pathOf(row.id, purpose),
      text: await this.#text(row, purpose),
    })
    return Promise.all(this.table.all().flatMap((row) => PURPOSES.map((purpose) => sign(row, purpose))))
  }

  #checkInForce(): void {
    if (!this.#core.suspension.isOn) return
    throw new Refusal(
      'status_unknown',
      'the issuer was restored from a backup, and has yet to confirm its status lists',
    )
  }

  #urlOf(list: string, purpose: Purpose): string {
    return `${this.#core.self.url}${pathOf(list, purpose)}`
  }

  /**
   * Verifiers refuse a list that is dated before one that they have seen, so dates only rise. But they refuse
   * one from the future too, so a date from a clock that ran far ahead must not hold once that is put right.
   */
  #dateOf({ changedAt }: Row, nowMs: number): number {
    const { limits, trust } = this.#core.settings
    // Every replica must give the same date, or a verifier would refuse one's list after another's.
    if (this.#core.replicas.id !== undefined)
      return Math.max(changedAt < nowMs + limits.clockAhead ? changedAt : 0, this.#periodAt(nowMs))
    const unlessBeyond = (dateMs: number, spanMs: number): number =>
      dateMs < nowMs + spanMs ? dateMs : nowMs
    this.#lastDateMs = Math.max(
      nowMs,
      unlessBeyond(changedAt, limits.clockAhead),
      unlessBeyond(this.#lastDateMs + 1, trust.statusLifetime),
    )
    return this.#lastDateMs
  }

  #periodAt(nowMs: number): number {
    return nowMs - (nowMs % Math.floor(this.#core.settings.trust.statusLifetime / 2))
  }

  /** Signed when first asked for after a change. With the signer down, an outdated list is never served instead. */
  async #text(row: Row, purpose: Purpose): Promise<string> {
    const { self, clock, settings, replicas } = this.#core
    if (self.isDeactivated) throw new Refusal('gone', `${self.did} has been deactivated`)
    this.#checkInForce()
    const { statusLifetime, statusMaxAge } = settings.trust
    const name = row.id + purpose
    const source = `${self.signer.keyId} ${row.changedAt}`
    const before = this.#signed.get(name)
    const isFit = (spanMs: number): boolean =>
      before?.source === source && isWithin(clock, before.atMs, spanMs)
    const isOfPeriod = replicas.id === undefined || (before?.atMs ?? 0) >= this.#periodAt(clock.now())
    if (isFit(statusLifetime / 2) && isOfPeriod) return (before as Signed).text

    const atMs = clock.now()
    const draft = {
      url: this.#urlOf(row.id, purpose),
      issuer: self.did,
      purpose,
      encoded: row[purpose],
      validFromMs: this.#dateOf(row, atMs),
      validUntilMs: atMs + statusLifetime,
      ttlMs: Math.min(statusMaxAge, statusLifetime / 2),
    }
    const signed = {
      source,
      atMs,
      text: signStatusList(draft, self.signer, atMs).then((list) => JSON.stringify(list)),
    }
    this.#signed.set(name, signed)
    try {
      return await signed.text
    } catch (error) {
      const standIn = isFit(statusLifetime) ? before : undefined
      if (this.#signed.get(name) === signed) {
        if (standIn === undefined) this.#signed.delete(name)
        else this.#signed.set(name, standIn)
      }
      if (standIn === undefined) throw error
      return standIn.text
    }
  }
}
