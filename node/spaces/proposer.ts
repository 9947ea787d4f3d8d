import { toBase64url } from '../../did/encoding.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import { type Commit, commitOf } from '../../protocol/spaces/commit.ts'
import { type Decision, decide } from '../../protocol/spaces/kernel.ts'
import { type Operation, type Proposal, writerOf } from '../../protocol/spaces/proposal.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import type { Context, SpaceState } from '../../protocol/spaces/state.ts'
import type { Principal } from '../core/api/operation.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { timeOrderedId } from '../core/world.ts'
import { answerTo, type Final } from './answer.ts'
import type { Author, Draft, Step } from './draft.ts'
import { install } from './install.ts'
import { withDocument } from './mergeable.ts'
import type { Outcome } from './outcome.ts'
import { applyPolicy, checkLimits, checkNames, keepingPromises } from './policy.ts'
import { decidedKey, loadPreState, otherThanSelf, seqKey } from './pre-state.ts'
import { commitKey, fingerprint, newRow, type SpaceRow } from './space.ts'
import type { Spaces } from './spaces.ts'
import { isWrittenHere } from './standing.ts'
import type { Turn } from './turn.ts'

/** Who asks for a change, and under which id, if they chose one. */
export interface Asking {
  principal: Principal
  id?: string | undefined
  /** All of the request that an exact retry repeats. */
  request?: unknown
  /** For an agent whose token lets it share: the grant is the owner's, made in that token's name. */
  asOwner?: boolean | undefined
}

/**
 * The outcome under a chosen id. It is kept for good, since such an id says nothing of its age. Of what another
 * writer decided, a copy knows only that the id is used.
 */
export interface Decided {
  meaning: string
  outcome?: Outcome | undefined
  expires?: string | undefined
}

/** A proposal that is ready for the kernel, with all that the node has established about it. */
export interface Candidate extends Pick<Context, 'principal' | 'meaning' | 'lapse' | 'refusal' | 'missing'> {
  proposal: Proposal
  steps: Step[]
  salts: (string | undefined)[]
  /** For the audit log. */
  by: string
  /** Where its outcome is kept, and what lies there. */
  key: string | undefined
  earlier: Decided | undefined
  peers?: Pick<Commit, 'proposerProof' | 'merged'>
  /** Its sender is owed an answer, but no room in the store. */
  isUnwelcome?: boolean
}

export const tokenOf = (principal: Principal): string | undefined =>
  principal === OPERATOR ? undefined : principal.name
const standingOf = ({ principal, asOwner }: Asking): 'owner' | 'agent' =>
  principal.scope === 'admin' || asOwner ? 'owner' : 'agent'
const keyOf = ({ space }: Turn, { principal, id }: Asking): string | undefined =>
  id === undefined ? undefined : decidedKey(space, id, tokenOf(principal))

/** The one way in which a writer changes a space: the kernel decides a proposal, and the outcome is signed. */
export class Proposer {
  readonly #spaces: Spaces
  /** Outcomes of a turn, which are not in its work until they have their receipts. */
  readonly #unsigned = new WeakMap<Turn, Map<string, Decided>>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  authorOf(principal: Principal): Author {
    const writer = writerOf({ proposer: this.#spaces.core.self.did, token: tokenOf(principal) })
    return { writer, trust: standingOf({ principal }) }
  }

  /** Whether the id has an outcome, in which case `propose` needs no real draft. */
  async hasDecided(turn: Turn, asking: Asking): Promise<boolean> {
    return (await this.recall(turn, keyOf(turn, asking))) !== undefined
  }

  async recall(turn: Turn, key: string | undefined): Promise<Decided | undefined> {
    return key === undefined ? undefined : (this.#unsigned.get(turn)?.get(key) ?? turn.work.get<Decided>(key))
  }

  /** Makes a proposal of this node's own of a draft. The outcome gets its receipt when the turn is signed. */
  async propose(turn: Turn, asking: Asking, draft: Draft): Promise<Outcome> {
    const { core, copies } = this.#spaces
    const { principal, id, request } = asking
    const key = keyOf(turn, asking)
    const earlier = await this.recall(turn, key)
    const steps: Step[] = []
    if (earlier === undefined) {
      checkLimits(core, draft)
      checkNames(id, draft)
    }
    for (const step of draft.steps) {
      const whole = earlier === undefined ? await withDocument(this.#spaces, turn, step) : step
      steps.push(await keepingPromises(turn, whole, principal.scope === 'admin'))
    }
    const isLive = await core.api.tokens.isLive(turn.work, principal)
    if (!isLive) throw new Refusal('unauthorized', 'the token was revoked while its request waited')
    await this.begin(turn, principal)
    // Half copied, a space that this node once wrote ends at a commit that names it as the writer.
    if (isWrittenHere(core, turn.state)) await copies.checkFree(turn.work, turn.space)

    const salts = steps.map((step) => (step.op === 'put' ? toBase64url(core.random(16)) : undefined))
    const operations = steps.map((step, at) => toOperation(step, salts[at]))
    return this.settle(turn, {
      proposal: this.#proposalOf(turn, asking, draft, operations),
      steps,
      salts,
      principal: this.#principalOf(asking),
      by: principal.name,
      key,
      earlier,
      meaning: id === undefined ? '' : fingerprint((turn.row as SpaceRow).secret, 'request', request),
    })
  }

  async settle(turn: Turn, candidate: Candidate): Promise<Outcome> {
    const { core, reviews } = this.#spaces
    const { proposal, steps, earlier, principal, meaning, lapse, refusal, missing } = candidate
    const pre = await loadPreState(turn, proposal, earlier?.meaning, otherThanSelf(core, proposal))
    const { reasons, ...verdict } =
      (earlier ?? lapse ?? refusal) ? { reasons: [] } : await applyPolicy(this.#spaces, turn, proposal, steps)
    const context = { ...this.#contextOf(turn, principal, meaning), lapse, refusal, ...verdict }
    const decision = decide(proposal, pre, missing === undefined ? context : { ...context, missing })
    if (decision.outcome === 'repeat') return earlier?.outcome as Outcome
    if (decision.outcome === 'error')
      throw new Refusal(decision.code, decision.reason, { hint: 'Use a new id for a new proposal.' })

    let review: string | undefined
    if (decision.outcome === 'quarantine') review = await reviews.open(turn, proposal, steps, reasons)
    if (decision.outcome === 'commit') {
      this.#commit(turn, proposal, decision, candidate.peers)
      await install(this.#spaces, turn, proposal, decision, steps, candidate.salts)
    } else if (!candidate.isUnwelcome) {
      const { outcome: disposition, code } = decision
      const facts = { space: turn.space.name, proposal: proposal.id, disposition, code, review }
      turn.work.audit('proposal.decided', { ...facts, by: candidate.by })
    }
    return this.#conclude(turn, candidate, decision, review)
  }

  /** Gives a space its first commit, unless it has one. */
  async begin(turn: Turn, principal: Principal): Promise<void> {
    if (turn.state !== undefined) return
    const { core, table, copies } = this.#spaces
    const { work, space } = turn
    await copies.checkFree(work, space)
    const proposal = this.#proposalOf(turn, { principal }, {}, [{ op: 'create' }])
    const decision = decide(
      proposal,
      await loadPreState(turn, proposal, undefined, undefined),
      this.#contextOf(turn, this.#principalOf({ principal }), ''),
    )
    if (decision.outcome !== 'commit') throw new Error(`the kernel would not create ${space.name}`)
    this.#commit(turn, proposal, decision)
    turn.row = newRow(core, work, space)
    work.put(table.keyOf(space.name), turn.row)
    work.audit('space.created', {
      space: space.name,
      id: (turn.state as SpaceState | undefined)?.id,
      by: principal.name,
    })
  }

  #proposalOf(
    { state, work }: Turn,
    asking: Asking,
    { base, schema, follows }: Omit<Draft, 'steps'>,
    operations: Operation[],
  ): Proposal {
    const { did, token, standing } = this.#principalOf(asking)
    return {
      type: 'Proposal',
      version: '1',
      id: asking.id ?? `~${timeOrderedId(this.#spaces.core.random, work.now)}`,
      space: state?.id ?? null,
      proposer: did,
      token,
      authority: standing,
      base,
      schema,
      follows,
      operations,
    }
  }

  #principalOf(asking: Asking): Context['principal'] {
    return { did: this.#spaces.core.self.did, token: tokenOf(asking.principal), standing: standingOf(asking) }
  }

  #contextOf({ work }: Turn, principal: Context['principal'], meaning: string): Context {
    const { self, lineage } = this.#spaces.core
    const same = (earlier: string, later: string): boolean => lineage.leadsTo(earlier, later)
    return { kernel: self.did, nowMs: work.now, principal, meaning, same }
  }

  #commit(
    turn: Turn,
    proposal: Proposal,
    transition: Extract<Decision, { outcome: 'commit' }>,
    peers?: Candidate['peers'],
  ): void {
    const { work, space } = turn
    const { did, signer } = this.#spaces.core.self
    const { commit, state } = commitOf(proposal, turn.state, transition, did, work.now, peers)
    turn.state = state
    work.put(seqKey(space, state.head), state.seq)
    turn.signings.push(async () =>
      work.put(commitKey(space, state.seq), await addProof(commit, signer, work.now)),
    )
  }

  #conclude(
    turn: Turn,
    { proposal, meaning, key: place, isUnwelcome }: Candidate,
    decision: Final,
    review: string | undefined,
  ): Outcome {
    const { work } = turn
    const { did, signer } = this.#spaces.core.self
    const { receipt, outcome } = answerTo(proposal, decision, turn, did, review)
    const key = isUnwelcome && decision.outcome !== 'commit' ? undefined : place
    if (key !== undefined)
      this.#unsigned.set(
        turn,
        (this.#unsigned.get(turn) ?? new Map<string, Decided>()).set(key, { meaning, outcome }),
      )
    turn.signings.push(async () => {
      outcome.receipt = (await addProof(receipt, signer, work.now)) as unknown as JsonObject
      if (key !== undefined) work.put(key, { meaning, outcome } satisfies Decided)
    })
    return outcome
  }
}

export function toOperation(step: Step, salt: string | undefined): Operation {
  if (step.op === 'remove')
    return { op: 'remove', key: step.key, ifRevision: step.ifRevision, effect: step.effect }
  if (step.op !== 'put') return step
  const { key, content, ifRevision, effect, author } = step
  return { op: 'put', key, digest: recordDigest(key, salt as string, content), ifRevision, effect, author }
}
