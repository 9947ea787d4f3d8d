import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import type { Json } from '../../did/json.ts'
import { type Change, changesOf } from './change.ts'
import type { Transition } from './kernel.ts'
import type { Proposal } from './proposal.ts'
import { decideAgain, readCommit } from './recheck.ts'
import type { Signers } from './signers.ts'
import type { GrantState, PreState, RecordState, SpaceState } from './state.ts'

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
    const { commit, head, document } = readCommit(signed, this.#signers, (before?.seq ?? -1) + 1)
    const { proposal } = commit
    const id = mark('id', proposal.proposer, proposal.token, proposal.id)
    const { transition, state } = decideAgain(commit, this.#preState(proposal, id), this.#signers, head)
    this.#install(proposal, id, transition, state)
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
