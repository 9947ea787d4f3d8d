// What the local API does with a change that is meant for a peer's space.
import { Refusal } from '../../../did/refusal.ts'
import { AUTOMERGE } from '../../../protocol/spaces/mergeable.ts'
import type { Action } from '../../../protocol/spaces/proposal.ts'
import type { Asker } from '../../core/api/operation.ts'
import type { Draft, Step } from '../draft.ts'
import type { GrantRow } from '../grants/book.ts'
import { findLender } from '../grants/held.ts'
import { requireObject } from '../mergeable.ts'
import type { Asking } from '../proposer.ts'
import type { Spaces } from '../spaces.ts'
import { type Borrowed, findOneBorrowed, grantsOn, isOutage } from './borrowed.ts'
import type { Editing } from './edits.ts'
import { getBorrowed } from './reader.ts'
import type { AnyOutcome, Sent } from './sent.ts'

export interface Addressed extends Omit<Asking, 'principal'> {
  to: string
  space: string | undefined
  wait: number | undefined
}

async function sending(
  spaces: Spaces,
  { principal, signal }: Asker,
  { to, space: name, wait, id, request }: Addressed,
  action: Action,
  store: (space: Borrowed, asking: Asking) => Promise<Sent>,
): Promise<AnyOutcome> {
  const { core, sender } = spaces
  const space = await findOneBorrowed(spaces, await findLender(spaces, principal, to), name, action)
  const asking = { principal, id, request }
  const sent =
    (await core.transact((work) => sender.recall(work, space, asking))) ?? (await store(space, asking))
  return sender.outcome(sent, wait, signal)
}

export function editAtPeer(
  spaces: Spaces,
  asker: Asker,
  addressed: Addressed,
  editing: Editing,
): Promise<AnyOutcome> {
  return sending(spaces, asker, addressed, 'write', (space, asking) =>
    spaces.sender.edits.make(space, asking, editing),
  )
}

/** `fillsIn` takes the revision of a removal to be the one that the peer shows now, where the caller names none. */
export function proposeToPeer(
  spaces: Spaces,
  asker: Asker,
  addressed: Addressed,
  { steps, ...expected }: Draft,
  fillsIn = false,
): Promise<AnyOutcome> {
  const [only, second] = steps
  if (only?.op === 'put' && only.content.mediaType === AUTOMERGE && second === undefined) {
    const { key, ifRevision, effect, content } = only
    const { body, ...metadata } = content
    requireObject(key, content)
    const edits = [{ op: 'set' as const, path: [], value: body }]
    return editAtPeer(spaces, asker, addressed, { key, ifRevision, effect, metadata, edits, expected })
  }
  const action = only?.op === 'forget' ? 'forget' : 'write'
  return sending(spaces, asker, addressed, action, async (space, asking) => {
    const isOpen =
      fillsIn && only?.op === 'remove' && only.ifRevision === undefined && expected.base === undefined
    // There, whatever comes from this node is a peer's.
    const pinned: Step[] = isOpen
      ? [{ ...only, ifRevision: await revisionThere(spaces, space, only.key) }]
      : steps.map((step) => (step.op === 'put' ? { ...step, author: undefined } : step))
    const under = grantsOn(spaces, space, action)[0] as GrantRow
    return spaces.sender.store(space, under, asking, { ...expected, steps: pinned })
  })
}

async function revisionThere(spaces: Spaces, space: Borrowed, key: string): Promise<number | undefined> {
  try {
    return (await getBorrowed(spaces, space, key)).record?.revision
  } catch (error) {
    if (isOutage(error))
      throw new Refusal(error.code, error.message, {
        hint: 'To have it wait for the peer, add --if-revision N.',
      })
    // The kernel there says why, and with a receipt.
    if (error instanceof Refusal) return undefined
    throw error
  }
}
