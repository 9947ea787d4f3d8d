import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import { isObject, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { readShape } from '../shape.ts'
import { Commit, commitOf } from './commit.ts'
import { decide, type Transition } from './kernel.ts'
import { authorOf, type Operation, type Proposal } from './proposal.ts'
import type { Trust } from './record.ts'
import type { Signers } from './signers.ts'
import type { Context, GrantState, PreState, RecordState, SpaceState } from './state.ts'

/** One revision as the lineage tells of it: who wrote it, by what right, and on top of what. */
export interface Change {
  key: string
  revision: number
  op: 'put' | 'remove' | 'forget'
  /** Of a put's record. */
  digest?: string | undefined
  /** Whose words they are. */
  writer: string
  trust: Trust
  proposer: string
  token?: string | undefined
  /** `owner`, `agent`, or the digest of a grant. */
  authority: string
  /** The restore or migration that it was part of. */
  cause?: 'restore' | 'migrate' | undefined
  seq: number
  at: string
  /** The node that committed it. */
  issuer: string
  parent: string
  head: string
}

type OnKey = Extract<Operation, { key: string }>

/** 132 bits stand for an id or a head. They are copied, since a slice would keep the whole digest alive. */
const mark = (...parts: unknown[]): string =>
  Buffer.from(hashText(JSON.stringify(parts)).slice(0, 22), 'latin1').toString('latin1')

/**
 * Decides a lineage again, one signed commit at a time. It keeps no commit: only where each key and grant stands,
 * and a short mark of each head, proposal id and effect, without which a second use could not be told.
 */
export class Replay {
  readonly #signers: Signers
  readonly #records = new Map<string, RecordState>()
  readonly #grants = new Map<string, GrantState>()
  readonly #revoked = new Set<string>()
  readonly #marks = new Set<string>()
  /** Ids that expire, with when they do. */
  readonly #retiring = new Map<string, number>()
  #state: SpaceState | undefined
  #signedUnder: DidDocument | undefined

  constructor(signers: Signers) {
    this.#signers = signers
  }

  get state(): SpaceState | undefined {
    return this.#state
  }

  /** The document under which the last commit holds. */
  get signedUnder(): DidDocument | undefined {
    return this.#signedUnder
  }

  get records(): ReadonlyMap<string, RecordState> {
    return this.#records
  }

  /** Takes the next commit and gives the revisions that it made, or refuses it and stays as it was. */
  add(signed: Json): Change[] {
    const before = this.#state
    const seq = (before?.seq ?? -1) + 1
    const what = `commit ${seq}`
    if (!isObject(signed)) throw new Refusal('invalid_input', `${what} is not an object`)
    const { proof: _, ...unsigned } = signed
    const given = readShape(Commit, unsigned, what)
    const { issuer, proposal } = given
    const document = this.#signers.verify(signed, issuer, what)
    if (given.seq !== seq) throw broken(`commit ${given.seq} stands where ${what} belongs`)
    if (given.space !== (before?.id ?? null)) throw broken(`${what} is of another space`)
    if (given.parent !== (before?.head ?? null)) throw broken(`${what} does not follow the commit before it`)

    const atMs = Date.parse(given.at)
    if (given.at !== timestamp(atMs)) throw broken(`${what} is not dated in UTC to the millisecond`)
    const id = mark('id', proposal.proposer, proposal.token, proposal.id)
    const decision = decide(proposal, this.#preState(proposal, id), this.#contextOf(given, atMs))
    if (decision.outcome !== 'commit') {
      throw broken(`the kernel refuses ${what}: ${'reason' in decision ? decision.reason : 'it is a repeat'}`)
    }
    const { commit, state } = commitOf(proposal, before, decision, issuer, atMs)
    if (given.epoch !== commit.epoch) throw broken(`${what} names epoch ${given.epoch}, not ${commit.epoch}`)
    if (given.revisions.join() !== commit.revisions.join())
      throw broken(`${what} names other revisions than its proposal makes`)

    this.#install(proposal, id, decision, state)
    this.#signedUnder = document
    return changesOf(commit, state.head)
  }

  #preState({ proposer, expires }: Proposal, id: string): PreState {
    // A node may prune the outcome of an expired proposal, and then knows its id only with that expiry.
    const endMs = expires === undefined ? Number.POSITIVE_INFINITY : Date.parse(expires)
    const isUsed = this.#marks.has(id) || endMs <= (this.#retiring.get(id) ?? Number.NEGATIVE_INFINITY)
    return {
      space: this.#state,
      meaning: isUsed ? 'an earlier commit' : undefined,
      retiredUntilMs: 0,
      record: (key) => this.#records.get(key),
      grant: (grant) => this.#grants.get(grant),
      isRevoked: (grant) => this.#revoked.has(grant),
      isBound: (effect) => this.#marks.has(mark('effect', proposer, effect)),
      isCommit: (head) => this.#marks.has(mark('head', head)),
    }
  }

  /** Who asked, and when, is the signer's word. The kernel still holds an owner or agent to be the signer's own. */
  #contextOf({ issuer, proposal: { proposer, token, authority } }: Commit, nowMs: number): Context {
    const standing = authority === 'owner' || authority === 'agent' ? authority : 'peer'
    return {
      kernel: issuer,
      nowMs,
      principal: { did: proposer, token, standing },
      meaning: 'this commit',
      same: this.#signers.leadsTo,
    }
  }

  #install({ proposer, expires }: Proposal, id: string, transition: Transition, state: SpaceState): void {
    this.#state = state
    this.#marks.add(mark('head', state.head))
    if (expires === undefined) this.#marks.add(id)
    else this.#retiring.set(id, Date.parse(expires))
    for (const effect of transition.effects) this.#marks.add(mark('effect', proposer, effect))
    for (const { key, revision, state } of transition.records) this.#records.set(key, { revision, state })
    for (const [grant, made] of transition.grants) this.#grants.set(grant, made)
    for (const grant of transition.revoked) this.#revoked.add(grant)
  }
}

function changesOf({ proposal, revisions, seq, at, issuer, parent }: Commit, head: string): Change[] {
  const { proposer, token, authority, operations } = proposal
  const lead = operations[0]?.op
  return operations
    .filter((operation): operation is OnKey => 'key' in operation)
    .map((operation, place) => {
      const put = operation.op === 'put' ? operation : undefined
      const { writer, trust } = authorOf(proposal, put ?? {})
      return {
        key: operation.key,
        revision: revisions[place] as number,
        op: operation.op,
        digest: put?.digest,
        writer,
        trust,
        proposer,
        token,
        authority,
        cause: lead === 'restore' || lead === 'migrate' ? lead : undefined,
        seq,
        at,
        issuer,
        parent: parent as string,
        head,
      }
    })
}

export const broken = (message: string): Refusal => new Refusal('bad_signature', message)
