import { isDeepStrictEqual } from 'node:util'
import { toBase64url } from '../../../did/encoding.ts'
import { Refusal } from '../../../did/refusal.ts'
import { findDroppedLimit, type Grant, namesSet } from '../../../protocol/spaces/grant.ts'
import { AUTOMERGE } from '../../../protocol/spaces/mergeable.ts'
import type { Operation } from '../../../protocol/spaces/proposal.ts'
import { type Content, isGoverned, recordDigest } from '../../../protocol/spaces/record.ts'
import type { Objection } from '../../../protocol/spaces/state.ts'
import type { Put, Step } from '../draft.ts'
import { isBarred } from '../grants/held.ts'
import { artifactIn } from '../install.ts'
import { fold, lacksEarlier } from '../mergeable.ts'
import { checkLimits, checkNames, keepingPromises } from '../policy.ts'
import { readCurrent, readHead } from '../records.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import type { PeerProposal } from './proposal.ts'

export interface Prepared {
  steps: Step[]
  salts: (string | undefined)[]
  merged: string[]
  refusal?: Objection
  missing?: Objection
}

/** What a peer's operations come to on the space as it stands, or why they cannot be carried out. It writes nothing. */
export async function prepare(
  spaces: Spaces,
  turn: Turn,
  asked: PeerProposal,
  under: Grant,
): Promise<Prepared> {
  const prepared: Prepared = { steps: [], salts: [], merged: [] }
  const { id, follows, operations } = asked.proposal
  try {
    for (const operation of operations) {
      if (operation.op === 'grant') {
        const link = asked.grants.get(operation.grant) as Grant
        await checkLink(spaces, turn, under, link)
        // A rejection, since a retry would hold up all that the peer has to send behind it.
        prepared.refusal ??= spaces.grants.findShortage(link.audience, false)
      }
      // It could not wait for a review, as every other change to standing instructions does.
      if (operation.op === 'forget' && isGoverned(operation.key))
        throw new Refusal(
          'forbidden',
          'a role or skill is forgotten only by its owner; propose its removal instead',
        )
      // Forgetting is left open, since it only does more of what the withdrawal asks.
      const key = 'key' in operation && operation.op !== 'forget' ? operation.key : undefined
      if (key !== undefined && (await readHead(turn.from, turn.space, key))?.isWithheld)
        throw new Refusal('forbidden', `${key} is not shared`)
      const { step, salt } =
        operation.op === 'put' || operation.op === 'merge'
          ? await prepareWrite(spaces, turn, operation, asked, prepared)
          : { step: operation, salt: undefined }
      prepared.steps.push(step)
      prepared.salts.push(salt)
    }
    checkLimits(spaces.core, prepared)
  } catch (error) {
    if (!(error instanceof Refusal) || error.retryable) throw error
    prepared.refusal = { code: error.code, reason: error.message }
  }
  checkNames(id, { follows, steps: prepared.steps })
  return prepared
}

async function prepareWrite(
  spaces: Spaces,
  turn: Turn,
  { op, key, ifRevision, effect }: Extract<Operation, { op: 'put' | 'merge' }>,
  { records, caller, proposal }: PeerProposal,
  prepared: Prepared,
): Promise<{ step: Put; salt: string }> {
  const { salt, content } = records.get(key) as { salt: string; content: Content }
  const { body: _, automerge: changes, ...metadata } = content
  if (op === 'merge' ? changes === undefined : changes !== undefined || content.mediaType === AUTOMERGE)
    throw new Refusal(
      'invalid_input',
      `a peer changes a record of the type ${AUTOMERGE} by a merge, and no other`,
    )
  const put: Put = { op: 'put', key, ifRevision, effect, content }
  if (!(await mayName(spaces, turn, caller.did, put))) {
    const artifact = artifactIn(key, content)
    if (artifact !== undefined)
      await spaces.deposits.checkMayCome(turn.work, turn.space, caller.did, proposal.authority, artifact)
    prepared.missing = { code: 'unavailable', reason: `the bytes of ${key} have not come from the proposer` }
  }
  if (op === 'put') {
    // The peer signed this content, so it is stored as it is or not at all.
    const kept = ((await keepingPromises(turn, put, false)) as Put).content
    if (isDeepStrictEqual(kept, content)) return { step: put, salt }
    throw new Refusal(
      'forbidden',
      `${key} is to be forgotten at ${kept.retainUntil}; give it that retainUntil`,
    )
  }
  const folded = await fold(spaces, turn, key, metadata, { changes: [changes as string] })
  if (folded.isIncomplete) prepared.missing = { code: 'stale', reason: lacksEarlier(key) }
  // What a merge comes to is known only now.
  if (!(await mayName(spaces, turn, caller.did, { ...put, content: folded.content })))
    throw new Refusal('invalid_input', 'an artifact is written by a put, after its bytes')
  const step = (await keepingPromises(turn, { ...put, content: folded.content }, false)) as Put
  // Not the peer's salt, which it may keep after the record has been forgotten.
  const fresh = toBase64url(spaces.core.random(16))
  prepared.merged.push(recordDigest(key, fresh, step.content))
  return { step, salt: fresh }
}

/** A digest that a peer has seen must not get it bytes that are no longer shared, so it names only what it sent. */
async function mayName(
  { deposits }: Spaces,
  turn: Turn,
  peer: string,
  { key, content }: Put,
): Promise<boolean> {
  const { work, from, space } = turn
  const digest = artifactIn(key, content)?.digest
  if (digest === undefined || (await deposits.isFrom(work, space, peer, digest))) return true
  return artifactIn(key, (await readCurrent(from, space, key))?.content)?.digest === digest
}

async function checkLink(spaces: Spaces, { work }: Turn, parent: Grant, link: Grant): Promise<void> {
  const { core } = spaces
  const dropped = findDroppedLimit(parent, link)
  if (dropped !== undefined) throw new Refusal('forbidden', `a grant that is passed on must keep ${dropped}`)
  if (core.lineage.same(link.audience, core.self.did))
    throw new Refusal('invalid_input', 'a grant cannot be passed on to the owner of its space')
  if (await isBarred(spaces, work, link))
    throw new Refusal('grant_revoked', 'that grant has been revoked, which is final')
  // Its audience would be told who is in the set, which is the owner's to know.
  if (link.require?.some((rule) => namesSet(rule) && !parent.require?.includes(rule)))
    throw new Refusal('invalid_input', 'a rule that is added to a grant names its issuer, and not a set')
}
