import { formatSize } from '../../../config/units.ts'
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { actionsNeeded, findLack } from '../../../protocol/spaces/checks.ts'
import { Signers } from '../../../protocol/spaces/signers.ts'
import type { Context, Objection } from '../../../protocol/spaces/state.ts'
import type { Core } from '../../core/core.ts'
import { keepDocuments } from '../documents.ts'
import { findLapse, requireChain } from '../grants/access.ts'
import { type GrantRow, usageKey } from '../grants/book.ts'
import { noteGiven } from '../grants/give.ts'
import type { Outcome } from '../outcome.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import { isSmallDocument, type PeerProposal } from './proposal.ts'
import { type Prepared, prepare } from './steps.ts'

/** About what a commit, a receipt and their indexes take. */
const OVERHEAD_BYTES = 4000

/** Has the kernel decide a peer's proposal. The grants are read again here, in the work that holds the commit. */
export async function settlePeerProposal(
  spaces: Spaces,
  turn: Turn,
  asked: PeerProposal,
  key: string,
  standing: Pick<Context, 'lapse' | 'missing'>,
): Promise<{ outcome: Outcome; isUnwelcome: boolean }> {
  const { core, proposer, grants } = spaces
  const { work, space } = turn
  const { caller, proposal, proof } = asked
  const chain = await requireChain(spaces, work, caller.did, proposal.authority)
  const { grant } = chain[0]
  if (turn.state?.id !== grant.space) throw new Refusal('grant_revoked', 'the space has left this node')
  const usage = usageKey((chain.at(-1) as GrantRow).id)
  const earlier = await proposer.recall(turn, key)
  const ended = findLapse(spaces, chain)
  const lapse = ended ?? standing.lapse
  const excess = await findExcess(core, usage)
  const documents = documentsFor(core, asked, grant.audience)
  const obstacle =
    excess ?? findLack(actionsNeeded(proposal.operations), grant.actions) ?? documents.objection
  // A merge is work, which is not done for one who will be refused.
  const { steps, salts, merged, refusal, missing }: Prepared =
    (earlier ?? lapse ?? obstacle)
      ? { steps: [], salts: [], merged: [], refusal: obstacle }
      : await prepare(spaces, turn, asked, grant)
  const isUnwelcome = earlier === undefined && (ended ?? excess) !== undefined
  const outcome = await proposer.settle(turn, {
    proposal,
    steps,
    salts,
    principal: { did: proposal.proposer, standing: 'peer' },
    by: proposal.proposer,
    key,
    earlier,
    meaning: digestOf(proposal),
    lapse,
    refusal,
    missing: standing.missing ?? missing,
    peers: { proposerProof: proof, merged: merged.length === 0 ? undefined : merged },
    isUnwelcome,
  })
  if (earlier !== undefined || isUnwelcome) return { outcome, isUnwelcome }

  let bytes =
    OVERHEAD_BYTES + (outcome.disposition === 'reject' ? 0 : JSON.stringify([proposal, steps]).length)
  if (outcome.disposition === 'commit') {
    bytes += await keepDocuments(turn, outcome.seq, documents.needed)
    for (const [id, link] of asked.grants) {
      const row: GrantRow = { id, grant: link, role: 'given' }
      await grants.save(work, row)
      noteGiven(work, row)
    }
    const forgotten = steps.filter(({ op }) => op === 'forget').length
    const facts = { space: space.name, seq: outcome.seq, grant: proposal.authority, by: proposal.proposer }
    if (outcome.records.length > forgotten)
      work.audit('memory.written', { ...facts, records: outcome.records })
    if (forgotten > 0) work.audit('memory.forgotten', { ...facts, records: forgotten })
  }
  work.add(usage, bytes)
  return { outcome, isUnwelcome }
}

async function findExcess({ store, settings }: Core, usage: string): Promise<Objection | undefined> {
  const limit = settings.limits.grantStored
  if (Number((await store.get(usage)) ?? 0) < limit) return undefined
  const reason = `${formatSize(limit)} has been written under this grant (limits.grantStored); ask for a new one`
  return { code: 'too_large', reason }
}

/** What a reader of the lineage needs to check the proposer's proof, and that it is the audience under a new DID. */
function documentsFor(
  { lineage }: Core,
  { caller, proposal: { proposer }, proof }: PeerProposal,
  audience: string,
): { needed: JsonObject[]; objection?: Objection } {
  if (audience === proposer) return { needed: proof === undefined ? [] : [caller.json] }
  const needed = [...lineage.between(audience, caller.did), caller.json]
  try {
    if (needed.every(isSmallDocument) && new Signers(needed).leadsTo(audience, proposer)) return { needed }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
  }
  const reason = `the lineage could not show that ${proposer} follows ${audience}; ask for a new grant`
  return { needed: [], objection: { code: 'forbidden', reason } }
}
