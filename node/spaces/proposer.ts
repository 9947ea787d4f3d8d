import { digestOf, hashText } from '../../did/digest.ts'
import { toBase64url } from '../../did/encoding.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { commitOf, type KernelReceipt } from '../../protocol/spaces/commit.ts'
import { type Decision, decide } from '../../protocol/spaces/kernel.ts'
import { type Operation, type Proposal, writerOf } from '../../protocol/spaces/proposal.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import type { Context, SpaceState } from '../../protocol/spaces/state.ts'
import type { Principal } from '../core/api/operation.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { timeOrderedId } from '../core/world.ts'
import type { Author, Draft, Step } from './draft.ts'
import { install } from './install.ts'
import { hintFor, type Outcome } from './outcome.ts'
import { applyPolicy, checkLimits, checkNames, keepingPromises } from './policy.ts'
import { loadPreState, seqKey } from './pre-state.ts'
import { commitKey, fingerprint, type SpaceRow } from './space.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

/** Who asks for a change, and under which id, if they chose one. */
export interface Asking {
  principal: Principal
  id?: string | undefined
  /** All of the request that an exact retry repeats. */
  request?: unknown
}

/** The outcome under a chosen id. It is kept for good, since such an id says nothing of its age. */
interface Decided {
  meaning: string
  outcome: Outcome
}

const tokenOf = (principal: Principal): string | undefined =>
  principal === OPERATOR ? undefined : principal.name
const standingOf = ({ scope }: Principal): 'owner' | 'agent' => (scope === 'admin' ? 'owner' : 'agent')

/** The one way in which a space changes: a draft becomes a proposal, the kernel decides it, and the outcome is signed. */
export class Proposer {
  readonly #spaces: Spaces
  /** Outcomes of a turn, which are not in its work until they have their receipts. */
  readonly #unsigned = new WeakMap<Turn, Map<string, Decided>>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  authorOf(principal: Principal): Author {
    const writer = writerOf({ proposer: this.#spaces.core.self.did, token: tokenOf(principal) })
    return { writer, trust: standingOf(principal) }
  }

  /** Whether the id has an outcome, in which case `propose` needs no real draft. */
  async hasDecided(turn: Turn, asking: Asking): Promise<boolean> {
    return (await this.#recall(turn, asking)) !== undefined
  }

  /** The outcome gets its receipt when the turn is signed. */
  async propose(turn: Turn, asking: Asking, draft: Draft): Promise<Outcome> {
    const { core, reviews } = this.#spaces
    const { work, space } = turn
    const earlier = await this.#recall(turn, asking)
    if (earlier === undefined) {
      checkLimits(core, draft)
      checkNames(asking.id, draft)
    }
    const isLive = await core.api.tokens.isLive(work, asking.principal)
    if (!isLive) throw new Refusal('unauthorized', 'the token was revoked while its request waited')
    if (turn.state === undefined) await this.#create(turn, asking.principal)

    const steps: Step[] = []
    for (const step of draft.steps)
      steps.push(await keepingPromises(turn, step, asking.principal.scope === 'admin'))
    const salts = steps.map((step) => (step.op === 'put' ? toBase64url(core.random(16)) : undefined))
    const operations = steps.map((step, at) => toOperation(step, salts[at]))
    const proposal = this.#proposalOf(turn, asking, draft, operations)
    const meaning =
      asking.id === undefined ? '' : fingerprint((turn.row as SpaceRow).secret, 'request', asking.request)
    const pre = await loadPreState(turn, proposal, earlier?.meaning)
    const { reasons, ...verdict } = earlier
      ? { reasons: [] }
      : await applyPolicy(this.#spaces, turn, proposal, steps)
    const decision = decide(proposal, pre, {
      ...this.#contextOf(turn, asking.principal, meaning),
      ...verdict,
    })
    if (decision.outcome === 'repeat') return (earlier as Decided).outcome
    if (decision.outcome === 'error')
      throw new Refusal(decision.code, decision.reason, { hint: 'Use a new id for a new proposal.' })

    let review: string | undefined
    if (decision.outcome === 'quarantine') review = await reviews.open(turn, proposal, steps, reasons)
    if (decision.outcome === 'commit') {
      this.#commit(turn, proposal, decision)
      await install(this.#spaces, turn, proposal, decision, steps, salts)
    } else {
      const facts = {
        space: space.name,
        proposal: proposal.id,
        disposition: decision.outcome,
        code: decision.code,
        review,
      }
      work.audit('proposal.decided', { ...facts, by: asking.principal.name })
    }
    return this.#conclude(turn, asking, proposal, decision, { meaning, review })
  }

  async #recall(turn: Turn, asking: Asking): Promise<Decided | undefined> {
    const key = decidedKey(turn, asking)
    return key === undefined ? undefined : (this.#unsigned.get(turn)?.get(key) ?? turn.work.get<Decided>(key))
  }

  async #create(turn: Turn, principal: Principal): Promise<void> {
    const { core, table } = this.#spaces
    const { work, space } = turn
    const proposal = this.#proposalOf(turn, { principal }, {}, [{ op: 'create' }])
    const decision = decide(
      proposal,
      await loadPreState(turn, proposal, undefined),
      this.#contextOf(turn, principal, ''),
    )
    if (decision.outcome !== 'commit') throw new Error(`the kernel would not create ${space.name}`)
    this.#commit(turn, proposal, decision)
    turn.row = { name: space.name, createdAt: work.now, secret: toBase64url(core.random(32)) }
    work.put(table.keyOf(space.name), turn.row)
    work.audit('space.created', { space: space.name, id: turn.state?.id, by: principal.name })
  }

  #proposalOf(
    { state, work }: Turn,
    { principal, id }: Asking,
    { base, schema, follows }: Omit<Draft, 'steps'>,
    operations: Operation[],
  ): Proposal {
    const { self, random } = this.#spaces.core
    return {
      type: 'Proposal',
      version: '1',
      id: id ?? `~${timeOrderedId(random, work.now)}`,
      space: state?.id ?? null,
      proposer: self.did,
      token: tokenOf(principal),
      authority: standingOf(principal),
      base,
      schema,
      follows,
      operations,
    }
  }

  #contextOf({ work }: Turn, principal: Principal, meaning: string): Context {
    const { self, lineage } = this.#spaces.core
    return {
      kernel: self.did,
      nowMs: work.now,
      principal: { did: self.did, token: tokenOf(principal), standing: standingOf(principal) },
      meaning,
      same: (one, other) => lineage.same(one, other),
    }
  }

  #commit(turn: Turn, proposal: Proposal, transition: Extract<Decision, { outcome: 'commit' }>): void {
    const { work, space } = turn
    const { did, signer } = this.#spaces.core.self
    const { commit, state } = commitOf(proposal, turn.state, transition, did, work.now)
    turn.state = state
    work.put(seqKey(space, state.head), state.seq)
    turn.signings.push(async () =>
      work.put(commitKey(space, state.seq), await addProof(commit, signer, work.now)),
    )
  }

  #conclude(
    turn: Turn,
    asking: Asking,
    proposal: Proposal,
    decision: Exclude<Decision, { outcome: 'error' | 'repeat' }>,
    { meaning, review }: { meaning: string; review: string | undefined },
  ): Outcome {
    const { work } = turn
    const { did, signer } = this.#spaces.core.self
    const { id: space, head, seq } = turn.state as SpaceState
    const objection = decision.outcome === 'commit' ? undefined : decision
    const receipt: KernelReceipt = {
      type: 'KernelReceipt',
      version: '1',
      issuer: did,
      space,
      proposal: proposal.id,
      proposer: proposal.proposer,
      proposalDigest: digestOf(proposal),
      disposition: decision.outcome,
      stage: objection?.stage,
      code: objection?.code,
      head,
      seq,
      at: timestamp(work.now),
    }
    const outcome: Outcome = {
      disposition: decision.outcome,
      code: objection?.code,
      message: objection?.reason,
      hint: objection && hintFor(objection.code),
      id: proposal.id,
      head,
      seq,
      records:
        decision.outcome === 'commit' ? decision.records.map(({ key, revision }) => ({ key, revision })) : [],
      review,
      held:
        review === undefined
          ? undefined
          : proposal.operations.flatMap((one) => ('key' in one ? one.key : [])),
      receipt: {},
    }
    const key = decidedKey(turn, asking)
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

function decidedKey({ space }: Turn, { principal, id }: Asking): string | undefined {
  return id === undefined
    ? undefined
    : `proposal/${space.sid}/${hashText(`${tokenOf(principal) ?? ''} ${id}`)}`
}

function toOperation(step: Step, salt: string | undefined): Operation {
  if (step.op === 'remove')
    return { op: 'remove', key: step.key, ifRevision: step.ifRevision, effect: step.effect }
  if (step.op !== 'put') return step
  const { key, content, ifRevision, effect, author } = step
  return { op: 'put', key, digest: recordDigest(key, salt as string, content), ifRevision, effect, author }
}
