import { digestOf, hashText } from '../../../did/digest.ts'
import { toBase64url } from '../../../did/encoding.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Operation, Proposal } from '../../../protocol/spaces/proposal.ts'
import { whileSending } from '../../core/outbox/wait.ts'
import { pages, readJson, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { timeOrderedId } from '../../core/world.ts'
import { dropSent, outgoingTo } from '../bytes/shipper.ts'
import type { GrantRow } from '../grants/book.ts'
import { allows } from '../grants/held.ts'
import { artifactIn } from '../install.ts'
import { type Asking, tokenOf, toOperation } from '../proposer.ts'
import { bare } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { type Borrowed, whyNot } from './borrowed.ts'
import { addProposalCourier, LETTER } from './courier.ts'
import { Edits } from './edits.ts'
import { checkParcel, type Parcel } from './parcel.ts'
import {
  type AnyOutcome,
  keysWritten,
  outcomeOf,
  QUEUED,
  SENT_PREFIX,
  type Sent,
  type SentContent,
  sentContentKey,
  sentKey,
  streamOf,
} from './sent.ts'

const COUNT = 'sent-count'
const PATIENCE_MS = 30_000

/** Proposals to others' spaces. Each is stored, then sent by the outbox until the kernel there has answered. */
export class Sender {
  readonly edits: Edits
  readonly #spaces: Spaces

  constructor(spaces: Spaces) {
    this.#spaces = spaces
    this.edits = new Edits(spaces)
    addProposalCourier(spaces)
  }

  /** The one that this asking made before, if it chose an id. */
  async recall(work: Work, space: Borrowed, asking: Asking): Promise<Sent | undefined> {
    const chosen = chosenOf(space, asking)
    const number = chosen && (await work.get<number>(chosen.key))
    const sent = number === undefined ? undefined : await work.get<Sent>(sentKey(number))
    if (sent === undefined || sent.chosen?.meaning === chosen?.meaning) return sent
    throw new Refusal('idempotency_conflict', `the id ${asking.id} was used for another proposal`, {
      hint: 'Use a new id for a new proposal.',
    })
  }

  /** It goes under the grant even if that seems to have ended, since only the kernel's word has a receipt. */
  async store(space: Borrowed, under: GrantRow, asking: Asking, parcel: Parcel): Promise<Sent> {
    const { core, artifacts } = this.#spaces
    const { principal, id } = asking
    const { steps, merges, grants, ...expected } = parcel
    // A task's grant is all that lets this token reach the peer, so nothing leaves that the grant does not allow.
    if (space.lender.isByTask && !allows(under, 'write', core.clock.now()))
      throw whyNot(this.#spaces, space, 'write')
    checkParcel(this.#spaces, id, parcel)
    const { queuedWrites } = core.settings.limits
    if (Number((await core.store.get(QUEUED)) ?? 0) >= queuedWrites) {
      throw new Refusal('rate_limited', `${queuedWrites} proposals wait to be sent (limits.queuedWrites)`, {
        hint: 'See "anp-node state sent" for what holds them up.',
      })
    }
    const salts = steps.map(() => toBase64url(core.random(16)))
    const operations = steps.map((step, at): Operation => {
      const operation = toOperation(step, salts[at])
      return merges && operation.op === 'put' ? { ...operation, op: 'merge' } : operation
    })
    return core.transact(async (work) => {
      const earlier = await this.recall(work, space, asking)
      if (earlier !== undefined) return earlier
      const chosen = chosenOf(space, asking)
      const sent: Sent = {
        number: await nextNumber(work),
        owner: space.lender.did,
        name: space.name,
        proposal: {
          type: 'Proposal',
          version: '1',
          // The peer sees one proposer, whose tokens must not use up each other's ids.
          id: id === undefined ? timeOrderedId(core.random, work.now) : wireIdOf(id, tokenOf(principal)),
          space: space.id,
          proposer: core.self.did,
          authority: under.id,
          ...expected,
          operations,
        },
        grants,
        by: principal.name,
        isTyped: principal.scope === 'admin' || undefined,
        isPinned: space.lender.isByTask || grants !== undefined || undefined,
        chosen,
        at: work.now,
      }
      for (const [at, step] of steps.entries()) {
        if (step.op !== 'put') continue
        const kept: SentContent = { number: sent.number, salt: salts[at] as string, content: step.content }
        const artifact = artifactIn(step.key, step.content)
        if (
          artifact !== undefined &&
          (await artifacts.sizeOf(work, outgoingTo(space.id), artifact.digest)) === artifact.size
        ) {
          await artifacts.hold(work, outgoingTo(space.id), artifact.digest)
          kept.artifact = artifact
        }
        work.put(sentContentKey(sent, step.key), kept)
      }
      if (chosen !== undefined) work.put(chosen.key, sent.number)
      const facts = { peer: sent.owner, space: sent.name, grant: under.id, proposal: sent.proposal.id }
      work.audit('proposal.sent', { ...facts, by: principal.name })
      this.#post(work, sent, sent.number)
      return sent
    })
  }

  /** Takes up one that did not commit, as a new proposal that follows it. `order` keeps its place among the others. */
  async takeUp(work: Work, sent: Sent, under: GrantRow, order?: number): Promise<Sent> {
    const { core } = this.#spaces
    const proposal: Proposal & Sent['proposal'] = {
      ...sent.proposal,
      id: timeOrderedId(core.random, work.now),
      proposer: core.self.did,
      authority: under.id,
      follows: sent.proposal.id,
    }
    const again: Sent = {
      ...sent,
      owner: under.grant.owner,
      name: under.grant.name,
      proposal,
      verdict: undefined,
    }
    work.audit('proposal.sent', {
      peer: again.owner,
      space: again.name,
      grant: under.id,
      proposal: proposal.id,
    })
    this.#post(work, again, order ?? (await nextNumber(work)))
    return again
  }

  /** The outcome, or that it is queued once the time is up or an attempt has failed. */
  async outcome(known: Sent, waitMs: number = PATIENCE_MS, signal?: AbortSignal): Promise<AnyOutcome> {
    const { core } = this.#spaces
    let sent = known
    const isDone = async (): Promise<boolean> => {
      sent = (await readJson<Sent>(core.store, sentKey(sent.number))) ?? sent
      return sent.verdict !== undefined
    }
    const trouble = await whileSending(core, streamOf(sent), isDone, waitMs, signal)
    const transfer = sent.verdict === undefined ? await this.#spaces.shipper.progress(sent.number) : undefined
    return { ...outcomeOf(sent, trouble), ...(transfer && { transfer }) }
  }

  /** Lets the egress guard dial again what an operator typed before a restart. */
  async load(): Promise<void> {
    const { core, peers } = this.#spaces
    let queued = Number((await core.store.get(QUEUED)) ?? 0)
    for await (const page of pages(core.store, { prefix: SENT_PREFIX, reverse: true })) {
      if (queued <= 0) return
      for (const [, text] of page) {
        const { verdict, isTyped, owner } = JSON.parse(text) as Sent
        if (verdict === undefined && queued-- > 0 && isTyped) peers.trust(owner)
      }
    }
  }

  async prune(cutoffMs: number): Promise<void> {
    const { core } = this.#spaces
    for await (const page of pages(core.store, { prefix: SENT_PREFIX })) {
      const old = page.filter(([, text]) => (JSON.parse(text) as Sent).at < cutoffMs)
      await core.transact(async (work) => {
        for (const [key] of old) {
          const sent = await work.get<Sent>(key)
          if (sent?.verdict === undefined || sent.verdict.at >= cutoffMs) continue
          await this.drop(work, sent)
        }
      })
      if (old.length < page.length || core.jobs.signal.aborted) return
    }
  }

  /** Deletes one that has been decided, and lets go of its artifacts. */
  async drop(work: Work, sent: Sent): Promise<void> {
    work.delete(sentKey(sent.number))
    if (sent.chosen !== undefined) work.delete(sent.chosen.key)
    for (const written of keysWritten(sent))
      await dropSent(this.#spaces, work, sent.proposal.space, sentContentKey(sent, written))
  }

  #post(work: Work, sent: Sent, order: number): void {
    const { number: revision, owner: peer } = sent
    work.put(sentKey(revision), sent)
    work.add(QUEUED, 1)
    this.#spaces.core.outbox.post(work, {
      kind: LETTER,
      peer,
      stream: streamOf(sent),
      order: sortable(order),
      revision,
    })
  }
}

async function nextNumber(work: Work): Promise<number> {
  const number = ((await work.get<number>(COUNT)) ?? 0) + 1
  work.put(COUNT, number)
  return number
}

const wireIdOf = (id: string, token: string | undefined): string =>
  token === undefined ? id : `t.${hashText(`${token} ${id}`)}`

function chosenOf(space: Borrowed, { principal, id, request }: Asking): Sent['chosen'] {
  if (id === undefined) return undefined
  const key = `sent-id/${bare(space.id)}/${hashText(wireIdOf(id, tokenOf(principal)))}`
  return { id, key, meaning: digestOf([space.id, request]) }
}
