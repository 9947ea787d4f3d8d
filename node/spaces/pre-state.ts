import { hashText } from '../../did/digest.ts'
import { MAX_CHAIN } from '../../protocol/spaces/checks.ts'
import type { Proposal } from '../../protocol/spaces/proposal.ts'
import type { GrantState, PreState, RecordState } from '../../protocol/spaces/state.ts'
import { readHead } from './records.ts'
import type { Space } from './space.ts'
import type { Turn } from './turn.ts'

/** Holds the number of the commit that has this digest. */
export const seqKey = ({ sid }: Space, head: string): string => `commit-seq/${sid}/${head.slice(-43)}`
export const grantKey = ({ sid }: Space, grant: string): string => `space-grant/${sid}/${grant.slice(-43)}`
export const revokedKey = ({ sid }: Space, grant: string): string =>
  `space-revoked/${sid}/${grant.slice(-43)}`

/** The proposals of this node have one set of effects, whichever DID it has. */
export const effectKey = ({ sid }: Space, effect: string): string => `space-effect/${sid}/${hashText(effect)}`

/** Reads all that the kernel may ask about this proposal. It is read through the work, so it holds when that commits. */
export async function loadPreState(
  turn: Turn,
  proposal: Proposal,
  meaning: string | undefined,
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
    if (operation.effect !== undefined) await look(effectKey(space, operation.effect))
  }
  return {
    space: state,
    meaning,
    // No outcome is ever pruned here.
    retiredUntilMs: 0,
    record: (key) => records.get(key),
    grant: (id) => grants.get(id),
    isRevoked: (id) => present.has(revokedKey(space, id)),
    isBound: (effect) => present.has(effectKey(space, effect)),
    isCommit: (head) => present.has(seqKey(space, head)),
  }
}
