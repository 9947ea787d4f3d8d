import type { DidDocument } from '../../../did/document.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { DIRECTORY_PROFILE, REGISTER, Registration } from '../../../protocol/listing.ts'
import type { Core } from '../../core/core.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Admitted } from '../access.ts'
import type { Directory } from '../directory.ts'
import { putRow, reroute, rowOf } from '../listings.ts'
import type { Pace } from '../pace.ts'
import { DIRECT, type ListingRow, listingKey, type Member, memberKey } from '../row.ts'
import { readSaid, type Said, supersedes } from '../statement.ts'

export interface Desk {
  directory: Directory
  pace: Pace
}

/** Anyone can make DIDs without end, so strangers have a pool of their own to fill. */
export const poolOf = ({ isKnown }: Admitted): string => (isKnown ? 'members' : 'strangers')

export function readOwn(core: Core, caller: DidDocument, statement: JsonObject, isListing: boolean): Said {
  const said = readSaid(core, statement, isListing)
  if (said.did !== caller.did) throw new Refusal('forbidden', `only ${said.did} may bring its statements`)
  caller.verify(statement, 'the statement')
  return said
}

/** It says how things should stand, so a repeat has no second effect and no result need be kept. */
export const register = defineMethod({
  name: REGISTER,
  profile: DIRECTORY_PROFILE,
  input: Registration,
  changesState: false,
  async handle({ caller, input }, work, { directory, pace }: Desk) {
    const { did } = caller
    const admitted = await directory.access.checkMember(did, input.credentials)
    const said = readOwn(directory.core, caller, input.listing, true)
    const { seq, digest, untilMs } = said
    if (untilMs <= work.now) throw new Refusal('expired', 'the listing has expired; check both clocks')

    // Its credential may name an earlier DID, and will be checked again when no look-up shows the way from that.
    if (admitted.voucher !== undefined && directory.core.lineage.unstored(did).length > 0)
      await directory.core.documents.remember(did)

    const before = await work.get<ListingRow>(listingKey(did))
    if (before?.digest === digest) await reroute(directory, work, before, DIRECT, [])
    else if (before === undefined || supersedes(said, caller, before)) {
      directory.core.intake.check()
      pace.take(did)
      const row = rowOf(said, caller, before, poolOf(admitted))
      await putRow(directory, work, before, { ...row, routes: { [DIRECT]: [] } })
    } else if (before.state === 'ended')
      throw new Refusal('gone', `${did} has ended, by its own last document`)
    else return { seq: String(before.seq) }

    const was = await work.get<Member>(memberKey(did))
    const member = {
      did,
      seq,
      digest,
      untilMs,
      joinedAtMs: was?.joinedAtMs ?? work.now,
      voucher: admitted.voucher,
    }
    if (JSON.stringify(member) !== JSON.stringify(was)) work.put(memberKey(did), member satisfies Member)
    // The log is for ever, so it has no line for each DID that a stranger makes up.
    if (was === undefined && admitted.isKnown) work.audit('member.joined', { peer: did })
    if (was === undefined) work.event('member.joined', { peer: did })
    if (was?.lapse !== undefined) {
      work.audit('member.restored', { peer: did })
      work.event('member.restored', { peer: did })
    }
    return { seq: String(seq) }
  },
})
