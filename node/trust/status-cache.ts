import { LRUCache } from 'lru-cache'
import {
  checkValidity,
  expandList,
  isSet,
  readStatusList,
  type StatusEntry,
  type StatusList,
} from '../../did/credential/index.ts'
import { documentUrl, parseHostedDid } from '../../did/did.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { Coalescer } from '../core/coalesce.ts'
import { type Cancel, isWithin } from '../core/world.ts'
import { keyOf, noteList, recallRevoked, watchRevoked } from './status-memory.ts'
import type { Trust } from './trust.ts'

/** A verified list. */
interface Copy {
  kind: StatusEntry['kind']
  purposes: string[]
  bits: Uint8Array
  /** Its age counts from the asking, so that a slow answer cannot stretch it. */
  askedAtMs: number
  /** The same moment on the monotonic clock. That one stands still in sleep, and the other can be set back. */
  askedAtTick: number
  validUntilMs: number
  ttlMs: number
}

interface Tracked {
  usedAtMs: number
  copy?: Copy | undefined
  revoked?: Uint8Array | undefined
  failure?: { refusal: Refusal; atMs: number } | undefined
  cancelRefresh?: Cancel | undefined
}

const MAX_LISTS = 2000
// The cache holds this many lists of the largest size. A usual one takes a thousandth of that.
const LARGEST_LISTS = 4
const FAILURE_AGE_MS = 1000
const LEAST_PAUSE_MS = 250
// A list is kept fresh until it has gone unused for this many times its greatest age.
const IDLE_AGES = 5
const PROOF_ROOM_BYTES = 64 * 1024

/** Other issuers' status lists: fetched once at a time, refreshed ahead, never rolled back, failing closed. */
export class StatusCache {
  readonly #trust: Trust
  readonly #fetches = new Coalescer<Tracked>()
  readonly #lists: LRUCache<string, Tracked>

  constructor(trust: Trust) {
    this.#trust = trust
    this.#lists = new LRUCache({
      max: MAX_LISTS,
      maxSize: LARGEST_LISTS * trust.core.settings.limits.statusList,
      sizeCalculation: ({ copy, revoked }) =>
        1 + (copy?.bits.length ?? 0) + (revoked === copy?.bits ? 0 : (revoked?.length ?? 0)),
      dispose: ({ cancelRefresh }) => cancelRefresh?.(),
    })
    trust.core.jobs.signal.addEventListener('abort', () => this.#lists.clear())
    if (trust.core.store.shared !== undefined) watchRevoked(trust.core, (key) => this.#drop(key))
  }

  /** For each list in use: the age of its copy, and whether its last fetch failed. */
  standings(): { ageMs: number; isFailing: boolean }[] {
    const { clock, settings } = this.#trust.core
    return [...this.#lists.values()]
      .filter(({ usedAtMs }) => isWithin(clock, usedAtMs, IDLE_AGES * settings.trust.statusMaxAge))
      .map(({ copy, failure }) => ({
        ageMs: clock.now() - (copy?.askedAtMs ?? clock.now()),
        isFailing: failure !== undefined,
      }))
  }

  #drop(storeKey: string): void {
    for (const name of [...this.#lists.keys()]) {
      const at = name.indexOf(' ')
      if (keyOf(this.#trust.core, name.slice(0, at), name.slice(at + 1)) === storeKey)
        this.#lists.delete(name)
    }
  }

  /** Whether the entry's bit is set. Without a fresh list that is `status_unknown`, unless it was seen revoked. */
  async isSet(issuer: string, entry: StatusEntry): Promise<boolean> {
    const { clock } = this.#trust.core
    let tracked = this.#lists.get(`${issuer} ${entry.url}`)
    if (tracked !== undefined) tracked.usedAtMs = clock.now()
    if (tracked !== undefined && wasRevoked(tracked, entry)) return true
    if (
      tracked === undefined ||
      !(this.#isFresh(tracked.copy) || isWithin(clock, tracked.failure?.atMs, FAILURE_AGE_MS))
    ) {
      tracked = await this.#refresh(issuer, entry.url)
      if (wasRevoked(tracked, entry)) return true
    }
    const { copy, failure } = tracked
    if (!this.#isFresh(copy))
      throw failure?.refusal ?? unknown(entry.url, 'it took longer than trust.statusMaxAge to come')
    if (copy.kind !== entry.kind || !copy.purposes.includes(entry.purpose)) {
      throw unknown(entry.url, `it is not a list for a ${entry.kind} of ${entry.purpose}`)
    }
    return isSet(copy.bits, entry)
  }

  #isFresh(copy: Copy | undefined): copy is Copy {
    const { clock, settings } = this.#trust.core
    return (
      copy !== undefined &&
      isWithin(clock, copy.askedAtMs, settings.trust.statusMaxAge) &&
      clock.monotonic() - copy.askedAtTick < settings.trust.statusMaxAge &&
      clock.now() < copy.validUntilMs
    )
  }

  #refresh(issuer: string, url: string): Promise<Tracked> {
    const { core } = this.#trust
    const key = `${issuer} ${url}`
    return this.#fetches.run(key, async () => {
      const before = this.#lists.peek(key)
      let next: Omit<Tracked, 'usedAtMs'>
      try {
        next = await this.#fetch(issuer, url)
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        const refusal = error.code === 'status_unknown' ? error : unknown(url, error.message, error.hint)
        if (before?.failure === undefined)
          core.log.warn('status.unavailable', { issuer, reason: refusal.message })
        const revoked = before ? before.revoked : await recallRevoked(core, issuer, url)
        next = { copy: before?.copy, revoked, failure: { refusal, atMs: core.clock.now() } }
      }
      const tracked: Tracked = { ...next, usedAtMs: before?.usedAtMs ?? core.clock.now() }
      this.#lists.set(key, tracked)
      if (this.#lists.has(key) && !core.jobs.signal.aborted) this.#refreshAhead(tracked, issuer, url)
      return tracked
    })
  }

  /** At half its age, so that no request waits for a list in use, and one failed fetch refuses nobody. */
  #refreshAhead(tracked: Tracked, issuer: string, url: string): void {
    const { clock, jobs, settings } = this.#trust.core
    const { statusMaxAge } = settings.trust
    const { copy, failure } = tracked
    if (!this.#isFresh(copy)) return
    const leftMs = Math.min(copy.askedAtMs + statusMaxAge, copy.validUntilMs) - clock.now()
    const pauseMs = Math.min(leftMs / 2, failure ? statusMaxAge / 8 : Math.max(copy.ttlMs, FAILURE_AGE_MS))
    tracked.cancelRefresh = clock.after(Math.max(pauseMs, LEAST_PAUSE_MS), () => {
      if (isWithin(clock, tracked.usedAtMs, IDLE_AGES * statusMaxAge))
        jobs.run('status list', () => this.#refresh(issuer, url))
    })
  }

  async #fetch(issuer: string, url: string): Promise<Pick<Tracked, 'copy' | 'revoked'>> {
    const { core, verifier } = this.#trust
    const { egress, settings, clock, documents } = core
    const { limits, network, trust } = settings
    const [askedAtMs, askedAtTick] = [clock.now(), clock.monotonic()]
    const { status, body } = await egress.request({
      url,
      source: parseHostedDid(issuer) && documentUrl(issuer),
      // Bits that do not compress take a third more in base64, and a third more again inside a JWT.
      maxBytes: 2 * limits.statusList + PROOF_ROOM_BYTES,
      timeoutMs: network.timeout,
    })
    let list: StatusList
    try {
      list = readAnswer(status, body, issuer, url)
    } catch (error) {
      // An issuer that answers, but not with its list, may have ended or taken a new DID. Its document says.
      if (status < 500) await documents.recheck(issuer)
      throw error
    }
    const { credential, kind, purposes, ttlMs = Number.POSITIVE_INFINITY } = list
    // The issuer's keys are to last as long as this copy does, should the issuer go down.
    await documents.freshen(issuer, trust.statusMaxAge)
    await verifier.checkSignature(credential)
    checkValidity(credential, clock.now(), limits.clockAhead)
    if (list.datedMs > clock.now() + limits.clockAhead)
      throw new Refusal('clock_skew', 'it is dated in the future')
    const bits = await expandList(list.encoded, limits.statusList)
    const revoked = await noteList(core, url, list, bits)
    const validUntilMs = credential.validUntilMs ?? Number.POSITIVE_INFINITY
    return { copy: { kind, purposes, bits, askedAtMs, askedAtTick, validUntilMs, ttlMs }, revoked }
  }
}

function readAnswer(status: number, body: Uint8Array, issuer: string, url: string): StatusList {
  if (status !== 200) throw new Refusal('unreachable', `it answered HTTP ${status}`)
  const list = readStatusList(new TextDecoder().decode(body), url)
  // The standard lets another sign the list, but then whoever serves the URL could.
  if (list.credential.issuer !== issuer) throw new Refusal('bad_signature', `it is not issued by ${issuer}`)
  return list
}

function wasRevoked({ revoked }: Tracked, entry: StatusEntry): boolean {
  const isInside = revoked !== undefined && (entry.index + 1) * entry.size <= revoked.length * 8
  return isInside && entry.purpose === 'revocation' && isSet(revoked, entry)
}

function unknown(url: string, reason: string, hint?: string): Refusal {
  return new Refusal('status_unknown', `the status list at ${quote(url, 200)} cannot be used: ${reason}`, {
    hint,
  })
}
