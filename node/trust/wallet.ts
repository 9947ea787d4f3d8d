import { type Credential, readCredential, type Secured } from '../../did/credential/index.ts'
import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import { isObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { type Ask, MAX_SHOWN, meets, TRUST_PROFILE } from '../../protocol/credential-rule.ts'
import { Coalescer } from '../core/coalesce.ts'
import { Table } from '../core/store/table.ts'
import { factsOf } from './admission.ts'
import { refresh } from './methods/refresh.ts'
import type { Trust } from './trust.ts'

interface Row {
  /** Stays the same when the issuer signs the credential again. */
  handle: string
  secured: Secured
  addedAt: string
}

export interface Held extends Row {
  credential: Credential
}

export const idOf = ({ id, digest }: Credential): string => id ?? digest

const MAX_HELD = 1000
const REVIEW_PAUSE_MS = 3_600_000

/** The credentials that are about this node. */
export class Wallet {
  readonly #table = new Table<Row>('credential-held/')
  readonly #trust: Trust
  readonly #renewals = new Coalescer<void>()
  /** The latest first, so that a replacement is tried before what it replaces. */
  #held = new Map<string, Held>()
  #issuers = new Set<string>()

  constructor(trust: Trust) {
    this.#trust = trust
  }

  async load(): Promise<void> {
    const { store, documents, jobs, lineage, replicas } = this.#trust.core
    this.#table.onChange((changed) => {
      const read = (row: Row): Held =>
        (row !== changed && this.#held.get(row.handle)) || { ...row, credential: readCredential(row.secured) }
      const all = this.#table.all().map(read)
      all.sort(
        (a, b) =>
          (b.credential.validFromMs ?? 0) - (a.credential.validFromMs ?? 0) ||
          (a.addedAt < b.addedAt ? 1 : -1),
      )
      this.#held = new Map(all.map((held) => [held.handle, held]))
      this.#issuers = new Set(all.map(({ credential }) => credential.issuer))
    })
    await this.#table.load(store)
    documents.onChange(({ did }) => {
      if (!lineage.namesOf(did).some((name) => this.isFrom(name))) return
      jobs.run('renew credentials', () => this.renew(({ issuer }) => lineage.same(issuer, did)))
    })
    jobs.every('renew credentials', REVIEW_PAUSE_MS, async () => replicas.isKeeper && this.renew(() => true))
  }

  all(): Held[] {
    return [...this.#held.values()]
  }

  find(id: string): Held | undefined {
    return this.all().find(({ credential }) => [id, `urn:uuid:${id}`].includes(idOf(credential)))
  }

  isFrom(issuer: string): boolean {
    return this.#issuers.has(issuer)
  }

  /** The handles of those that an ask names, and of no others. An expired one goes only if there is no better. */
  select(asks: readonly Ask[]): string[] {
    const { lineage, clock } = this.#trust.core
    const fitting = this.all().filter(({ credential: { types, issuer, claims } }) =>
      asks.some(
        ({ type, issuers, conditions }) =>
          // Every credential has this type, so asking for it would be asking for them all.
          type !== 'VerifiableCredential' &&
          types.includes(type) &&
          issuers.some((one) => lineage.same(one, issuer)) &&
          conditions.every((condition) => meets(claims, condition)),
      ),
    )
    const live = fitting.filter(
      ({ credential }) => (credential.validUntilMs ?? Number.POSITIVE_INFINITY) > clock.now(),
    )
    return (live.length > 0 ? live.slice(0, MAX_SHOWN) : fitting.slice(0, 1)).map(({ handle }) => handle)
  }

  secured(handles: readonly string[]): Secured[] {
    return handles.map((handle) => this.#held.get(handle)?.secured).filter((one) => one !== undefined)
  }

  /** Stores a credential that has been checked, in place of any with its issuer and id. */
  async add(credential: Credential, by: string): Promise<Held> {
    const { transact, lineage } = this.#trust.core
    const earlier = this.all().find(
      (held) =>
        idOf(held.credential) === idOf(credential) && lineage.same(held.credential.issuer, credential.issuer),
    )
    if (earlier === undefined && this.#held.size >= MAX_HELD) {
      throw new Refusal('too_large', `the node already holds ${MAX_HELD} credentials`, {
        hint: 'Remove some with "anp-node credential remove".',
      })
    }
    const handle = earlier?.handle ?? hashText(`${credential.issuer} ${idOf(credential)}`).slice(0, 22)
    return transact((work) => {
      const row: Row = { handle, secured: credential.secured, addedAt: timestamp(work.now) }
      work.put(this.#table.keyOf(handle), row)
      work.audit('credential.added', { ...factsOf({ credential }), by })
      return { ...row, credential }
    })
  }

  async remove({ handle, credential }: Held, by: string): Promise<void> {
    await this.#trust.core.transact((work) => {
      work.delete(this.#table.keyOf(handle))
      work.audit('credential.removed', { ...factsOf({ credential }), by })
    })
  }

  /** Has those signed again whose issuer has changed its key or DID since. A failure leaves them as they are. */
  async renew(isWanted: (credential: Credential) => boolean): Promise<void> {
    const { clock, log } = this.#trust.core
    for (const { handle, credential } of this.all()) {
      const { id, keyId, validUntilMs = Number.POSITIVE_INFINITY } = credential
      if (id === undefined || keyId === undefined || validUntilMs <= clock.now() || !isWanted(credential))
        continue
      await this.#renewals
        .run(handle, () => this.#renew(handle))
        .catch((error: unknown) => {
          if (!(error instanceof Refusal)) throw error
          log.info('credential.not_renewed', { issuer: credential.issuer, code: error.code })
        })
    }
  }

  async #renew(handle: string): Promise<void> {
    const { core, verifier } = this.#trust
    const old = this.#held.get(handle)?.credential
    if (old === undefined) return
    const issuer = old.issuer === core.self.did ? core.self.document : await core.documents.follow(old.issuer)
    if (!this.#isOutdated(old, issuer)) return
    const body = { id: old.id as string }
    const answer = await core.wire.call({
      to: issuer.did,
      method: refresh.name,
      profile: TRUST_PROFILE,
      body,
    })
    const fresh = verifier.read(isObject(answer) ? (answer.credential ?? null) : null)
    if (fresh.id !== old.id || !core.lineage.same(fresh.issuer, old.issuer) || fresh.digest === old.digest)
      return
    verifier.checkHolder(fresh, core.self.did)
    await verifier.checkSignature(fresh)
    await core.transact(async (work) => {
      const key = this.#table.keyOf(handle)
      const row = await work.get<Row>(key)
      if (row === undefined) return
      work.put(key, { ...row, secured: fresh.secured })
      work.audit('credential.renewed', { ...factsOf({ credential: fresh }), key: fresh.keyId })
    })
  }

  // A node lists its present signing key first.
  #isOutdated({ keyId }: Credential, issuer: DidDocument): boolean {
    return this.#trust.core.wire.reaches(issuer) && keyId !== issuer.keyIds('assertionMethod')[0]
  }
}
