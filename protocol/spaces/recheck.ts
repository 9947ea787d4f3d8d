// What anyone who did not make a commit checks of it: a reader of a lineage, or a follower.

import type { DidDocument } from '../../did/document.ts'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { digestIn } from '../../did/proof.ts'
import { checkNow, type SignatureCheck } from '../../did/public-key.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { readShape } from '../shape.ts'
import { Commit } from './commit.ts'
import { decide, type Transition } from './kernel.ts'
import type { Signers } from './signers.ts'
import type { Context, PreState, SpaceState } from './state.ts'

export const broken = (message: string): Refusal => new Refusal('bad_signature', message)

/** The commit that belongs at `seq`, if its signatures hold, and the document under which its own does. */
export function readCommit(
  signed: Json,
  signers: Signers,
  seq: number,
  check: SignatureCheck = checkNow,
): { commit: Commit; head: string; document: DidDocument } {
  const what = `commit ${seq}`
  if (!isObject(signed)) throw new Refusal('invalid_input', `${what} is not an object`)
  const { proof: _, ...unsigned } = signed
  const commit = readShape(Commit, unsigned, what)
  const { issuer, proposal, proposerProof } = commit
  let head = ''
  const document = signers.verify(signed, issuer, what, (key, signature, input) => {
    head = digestIn(input)
    return check(key, signature, input)
  })
  if (commit.seq !== seq) throw broken(`commit ${commit.seq} stands where ${what} belongs`)
  if (proposerProof !== undefined) {
    const asked = { ...(unsigned.proposal as JsonObject), proof: proposerProof }
    // Whoever writes a lineage could make up the document of any other kind of DID.
    if (!signers.documentOf(asked, proposal.proposer, `the proposal of ${what}`, check).selfCertified)
      throw broken(`the proposal of ${what} is signed under a document that its DID does not prove`)
  }
  return { commit, head, document }
}

/** Who asked, and when, is the signer's word. The kernel still holds an owner or agent to be the signer's own. */
function contextOf({ issuer, proposal }: Commit, nowMs: number, signers: Signers): Context {
  const { proposer, token, authority } = proposal
  const standing = authority === 'owner' || authority === 'agent' ? authority : 'peer'
  return {
    kernel: issuer,
    nowMs,
    principal: { did: proposer, token, standing },
    meaning: 'this commit',
    same: signers.leadsTo,
  }
}

/** What a commit installs, provided that it follows from `pre` and that the kernel decides the same. */
export function decideAgain(
  given: Commit,
  pre: PreState,
  signers: Signers,
  head: string,
): { transition: Transition; state: SpaceState } {
  const { proposal, merged } = given
  const before = pre.space
  const what = `commit ${given.seq}`
  if (given.space !== (before?.id ?? null)) throw broken(`${what} is of another space`)
  if (given.parent !== (before?.head ?? null)) throw broken(`${what} does not follow the commit before it`)
  const atMs = Date.parse(given.at)
  if (given.at !== timestamp(atMs)) throw broken(`${what} is not dated in UTC to the millisecond`)
  const decision = decide(proposal, pre, contextOf(given, atMs, signers))
  if (decision.outcome !== 'commit')
    throw broken(`the kernel refuses ${what}: ${'reason' in decision ? decision.reason : 'it is a repeat'}`)
  const { space, records } = decision
  if (given.seq !== space.seq) throw broken(`${what} stands where commit ${space.seq} belongs`)
  if (given.epoch !== space.epoch) throw broken(`${what} names epoch ${given.epoch}, not ${space.epoch}`)
  if (given.revisions.join() !== records.map(({ revision }) => revision).join())
    throw broken(`${what} names other revisions than its proposal makes`)
  if ((merged?.length ?? 0) !== proposal.operations.filter(({ op }) => op === 'merge').length)
    throw broken(`${what} does not name one result for each merge`)
  return { transition: decision, state: { id: before?.id ?? head, head, ...space } }
}
