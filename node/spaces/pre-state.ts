import { hashText } from '../../did/digest.ts'
import { MAX_CHAIN } from '../../protocol/spaces/checks.ts'
import type { Proposal } from '../../protocol/spaces/proposal.ts'
import type { GrantState, PreState, RecordState } from '../../protocol/spaces/state.ts'
import type { Core } from '../core/core.ts'
import { readHead } from './records.ts'
import { bare, type Space } from './space.ts'
import type { Turn } from './turn.ts'

/** Holds the number of the commit that has this digest. */
export const seqKey = ({ sid }: Space, head: string): string => `commit-seq/${sid}/${bare(head)}`
export const grantKey = ({ sid }: Space, grant: string): string => `space-grant/${sid}/${bare(grant)}`
export const revokedKey = ({ sid }: Space, grant: string): string => `space-revoked/${sid}/${bare(grant)}`

/** The proposer, unless that is this node, which has one set of ids and effects whichever DID it has. */
export function otherThanSelf({ lineage, self }: Core, { proposer }: Proposal): string | undefined {
  return lineage.same(proposer, self.did) ? undefined : proposer
}

export const effectKey = ({ sid }: Space, effect: string, other: string | undefined): string =>
  `space-effect/${sid}/${hashText(other === undefined ? effect : `${other} ${effect}`)}`

/** Holds what became of a proposal whose id was chosen. */
export function decidedKey({ sid }: Space, id: string, token = '', other?: string): string {
  return `proposal/${sid}/${hashText(other === undefined ? `${token} ${id}` : JSON.stringify([other, token, id]))}`
}

/** Reads all that the kernel may ask about this proposal. It is read through the work, so it holds when that commits. */
export async function loadPreState(
  turn: Turn,
  proposal: Proposal,
  meaning: string | undefined,
  other: string | undefined,
): Promise<PreState> {
  const { space, work, from, state } = turn
  const records = new Map<string, RecordState | undefined>()
  const grants = new Map<string, GrantState | undefined>()
  const present = new Set<string>()
  const look = async (key: string): Promise<void> => {
    if ((await work.getText(key)) !== undefined) present.add(key)
  }
  const loadChain = async (first: string): Promise<void> => {
    for (let id: string | undefined = first, links = 0; id !== undefined && links <= MAX_CHAIN; links++) {
      grants.set(id, await work.get<GrantState>(grantKey(space, id)))
      await look(revokedKey(space, id))
      id = grants.get(id)?.parent
    }
  }
  if (proposal.authority !== 'owner' && proposal.authority !== 'agent') await loadChain(proposal.authority)
  for (const operation of proposal.operations) {
    if ('key' in operation) records.set(operation.key, await readHead(from, space, operation.key))
    if ('grant' in operation) await loadChain(operation.grant)
    if (operation.op === 'restore') await look(seqKey(space, operation.head))
    if (operation.effect !== undefined) await look(effectKey(space, operation.effect, other))
  }
  return {
    space: state,
    meaning,
    // No outcome is ever pruned here.
    retiredUntilMs: 0,
    record: (key) => records.get(key),
    grant: (id) => grants.get(id),
    isRevoked: (id) => present.has(revokedKey(space, id)),
    isBound: (effect) => present.has(effectKey(space, effect, other)),
    isCommit: (head) => present.has(seqKey(space, head)),
  }
}
