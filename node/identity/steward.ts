import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import type { Core } from '../core/core.ts'
import { Serial } from '../core/serial.ts'
import { readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { sleep } from '../core/world.ts'
import { afterChange, baseOf, type Change, signWith, unsignedParts } from './change.ts'
import { answers, type KeyAnswer, type KeyRequest } from './keys/ceremony.ts'
import { keysOf, signingKeyId } from './own-document.ts'
import { CURRENT, type Published, putPublished } from './published.ts'
import type { Own } from './self.ts'

const PENDING = 'identity/pending'
const NOTICE = 'identity.changed'
// Timers stand still while a laptop sleeps.
const LONGEST_SLEEP_MS = 60_000

/** Carries out changes of the node's identity, one at a time. */
export class Steward {
  /** Features say here whom to tell of an urgent change. */
  readonly contacts: (() => Promise<Iterable<string>> | Iterable<string>)[] = []
  /** Called when a move has been stored. */
  onMoved: (published: Published) => Promise<void> = async () => {}
  readonly #core: Core
  readonly #own: Own
  readonly #turns = new Serial()
  /** The URL that the listeners and the settings are set up for. */
  #url: string | undefined
  /** The end of the grace period that is being waited for. */
  #graceUntilMs: number | undefined

  constructor(core: Core, own: Own, announce: () => Promise<unknown>) {
    this.#core = core
    this.#own = own
    this.#url = own.url
    // Any request under the new key will do: the peer looks the document up to check it.
    core.outbox.addCourier(NOTICE, {
      async deliver(letter) {
        // A peer that looked before a hub had the document would remember the failure.
        await announce()
        await core.wire.call({
          to: letter.peer,
          method: 'anp.get_capabilities',
          profile: CORE_PROFILE,
          body: {},
        })
        await core.transact((work) => core.outbox.settle(work, letter))
      },
    })
    this.#watchGrace()
    // A write that was reported as failed may still turn out to be on disk.
    const catchUp = (): void => core.jobs.run('identity', () => this.#turns.run(() => this.#catchUp()))
    core.store.watch(CURRENT, catchUp)
    if (!core.replicas.isKeeper) core.replicas.asKeeper(catchUp)
  }

  /** Signs and publishes the planned change. If the root is offline, it waits, and this returns what to ask of that. */
  carryOut(plan: (before: Published) => Promise<Change> | Change): Promise<KeyRequest | undefined> {
    return this.inTurn(async () => {
      const change = await plan(this.#own.published)
      await signWith(this.#own.keyring, change)
      const drafts = unsignedParts(change).map(([, draft]) => draft)
      if (drafts.length === 0) return this.#publish(change)
      await this.#core.transact((work) => {
        work.put(PENDING, change)
        work.audit('key.requested', { change: change.audit?.[0], ...change.audit?.[1] })
      })
      return { type: 'KeyRequest', version: '1', drafts }
    })
  }

  /** Publishes the waiting change, with the signatures of the offline root. */
  complete({ documents }: KeyAnswer): Promise<undefined> {
    return this.inTurn(async () => {
      const change = await readJson<Change>(this.#core.store, PENDING)
      for (const [part, draft] of change ? unsignedParts(change) : []) {
        ;(change as Change).signed[part] = documents.find((signed) => answers(draft, signed))
      }
      if (change !== undefined && unsignedParts(change).length === 0) return this.#publish(change)
      const why =
        change === undefined ? 'no change is waiting for the root' : 'it does not answer the latest request'
      throw new Refusal('conflict', `the signed file cannot be applied: ${why}`, {
        hint: 'It may have been applied already: see "anp-node key list". Otherwise make a new request, and sign that.',
      })
    })
  }

  /** Runs what changes keys, after all such that came before it. */
  inTurn<T>(run: () => Promise<T>): Promise<T> {
    return this.#turns.run(async () => {
      const { did, url, isDeactivated } = this.#own
      if (isDeactivated)
        throw new Refusal('gone', `${did} has been deactivated`, {
          hint: 'Make a new node with another --home.',
        })
      if (url === undefined) {
        throw new Refusal(
          'unsupported',
          'a did:key is made of its one key, so it can neither rotate nor move',
          {
            hint: 'Make a new node with another --home. One with --url or --via can rotate its keys and move.',
          },
        )
      }
      // A write that failed may yet prove to be on disk, and the keys that it names must not be staged over.
      if (this.#core.store.fault !== undefined) this.#core.intake.check()
      await this.#catchUp()
      return run()
    })
  }

  /** Brings what lies outside the store up to the identity that it holds. */
  async #catchUp(): Promise<void> {
    const { keyring, published } = this.#own
    this.#watchGrace()
    if (this.#core.replicas.isKeeper) await keyring.settle(keysOf(published.document), this.#core.clock.now())
    if (published.url === this.#url) return
    await this.onMoved(published)
    this.#url = published.url
  }

  async #publish(change: Change): Promise<undefined> {
    const { transact, lineage } = this.#core
    const { keyring } = this.#own
    const { document } = change.signed
    // A later rotation that never got as far as its request has still staged other keys in their place.
    if (document !== undefined && !keyring.holds(keysOf(document))) {
      throw new Refusal('conflict', 'the key that the request names has been replaced since', {
        hint: 'Make a new request.',
      })
    }
    const contacts = change.isUrgent
      ? await Promise.all(this.contacts.map(async (list) => [...(await list())]))
      : []
    await transact(async (work) => {
      const before = (await work.get<Published>(CURRENT)) as Published
      if (baseOf(before) !== change.base) {
        throw new Refusal('conflict', "the node's document has changed since the request", {
          hint: 'Make a new request.',
        })
      }
      const after = afterChange(before, change, work.now)
      if (change.audit !== undefined) work.audit(...change.audit)
      putPublished(work, after)
      work.delete(PENDING)
      const { last } = change.signed
      if (last !== undefined && after.did !== before.did) {
        lineage.store(work, { did: before.did, successor: after.did, document: last })
      }
      this.#tell(work, contacts.flat())
      work.event(NOTICE, { did: after.did, deactivated: after.last !== undefined })
    })
    await this.#catchUp()
    await keyring.unstage()
  }

  #tell(work: Work, contacts: string[]): void {
    const { lineage, outbox, self } = this.#core
    for (const peer of new Set(contacts.map((did) => lineage.latest(did)))) {
      if (!/^did:(wba|web):/.test(peer) || peer === self.did) continue
      outbox.post(work, {
        kind: NOTICE,
        peer,
        stream: `notice-${hashText(peer)}`,
        order: '1',
        revision: work.now,
      })
    }
  }

  #watchGrace(): void {
    const { jobs, clock, transact } = this.#core
    const untilMs = this.#own.published.grace?.untilMs
    if (untilMs === undefined || untilMs === this.#graceUntilMs) return
    this.#graceUntilMs = untilMs
    jobs.run('key grace', async () => {
      while (clock.now() < untilMs) {
        if (jobs.signal.aborted || this.#own.published.grace?.untilMs !== untilMs) return
        await sleep(clock, Math.min(untilMs - clock.now(), LONGEST_SLEEP_MS), jobs.signal)
      }
      await jobs.persist(() =>
        transact(async (work) => {
          const before = (await work.get<Published>(CURRENT)) as Published
          if (before.grace?.untilMs !== untilMs) return
          work.audit('key.withdrawn', {
            key: signingKeyId(before.did, keysOf(before.document).retiring as string),
          })
          putPublished(work, { ...before, document: before.grace.document, grace: undefined })
        }),
      )
    })
  }
}
