// Tells peers of a grant, and of its end. Nothing rests on a notice: the owner refuses a grant that has ended, and a
// holder that missed one asks for it.
import { hashText } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { codeOf, type Refusal } from '../../../did/refusal.ts'
import { SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { whileSending } from '../../core/outbox/wait.ts'
import type { Work } from '../../core/work.ts'
import { bare } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { GrantRow } from './book.ts'

const KIND = 'space.notice'
const [GIVEN, ENDED] = [1, 2]
// Long enough for a peer that is up, and short enough not to seem stuck.
const PATIENCE_MS = 5000

const streamOf = (id: string, peer: string): string => `grant-${hashText(peer).slice(0, 8)}-${bare(id)}`
const idIn = ({ stream }: Letter): string => `sha-256:${bare(stream)}`

/** Whose answer a row shows as its delivery. */
const addresseeOf = ({ role, grant, ended }: GrantRow): string =>
  role === 'given' || (role === 'passed' && ended === undefined) ? grant.audience : grant.owner

/** An end takes the place of a grant that has not left. A request that is denied ends like a grant, by its id. */
export function tell(
  { core }: Spaces,
  work: Work,
  { id, ended }: { id: string; ended?: unknown },
  peer: string,
): void {
  core.outbox.post(work, {
    kind: KIND,
    peer,
    stream: streamOf(id, peer),
    order: '1',
    revision: ended ? ENDED : GIVEN,
  })
}

/** The row once the peer has answered its notice, or why it has not. */
export async function awaitDelivery(
  { core, grants }: Spaces,
  known: GrantRow,
): Promise<{ row: GrantRow; trouble: Refusal | undefined }> {
  let row = known
  const stream = streamOf(row.id, addresseeOf(row))
  const isDone = async (): Promise<boolean> => {
    const isGone = !core.outbox.holds(stream)
    row = (await grants.read(core.store, row.id)) ?? row
    return isGone
  }
  const trouble = await whileSending(core, stream, isDone, PATIENCE_MS)
  return { row, trouble }
}

export function addNoticeCourier({ core, grants, trust }: Spaces): void {
  const note = async (work: Work, letter: Letter, delivery: GrantRow['delivery']): Promise<void> => {
    const row = await grants.read(work, idIn(letter))
    if (row === undefined || letter.revision !== (row.ended ? ENDED : GIVEN)) return
    if (letter.peer === addresseeOf(row)) await grants.save(work, { ...row, delivery })
  }
  core.outbox.addCourier(KIND, {
    async deliver(letter) {
      const id = idIn(letter)
      const row = await grants.read(core.store, id)
      const reason = row?.role === 'given' ? row.ended?.reason : undefined
      const [verb, body]: [string, JsonObject] =
        letter.revision !== GIVEN || row === undefined || row.ended
          ? ['revoke', { grant: id, ...(reason && { reason }) }]
          : ['grant', { grant: row.grant as JsonObject }]
      const outgoing = {
        to: letter.peer,
        method: `anpnode.space.${verb}`,
        profile: SPACE_PROFILE,
        body,
      }
      let delivery: GrantRow['delivery'] = { state: 'taken' }
      try {
        await trust.presenter.call(outgoing)
      } catch (error) {
        // One that has no address asks for its grants when it reads.
        if (codeOf(error) !== 'unsupported' || !letter.peer.startsWith('did:key:')) throw error
        delivery = undefined
      }
      await core.transact(async (work) => {
        await core.outbox.settle(work, letter)
        await note(work, letter, delivery)
      })
    },
    giveUp: (work, letter, { message }) => note(work, letter, { state: 'refused', reason: message }),
  })
}
