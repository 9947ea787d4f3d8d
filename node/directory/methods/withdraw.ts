import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Departure, DIRECTORY_PROFILE, WITHDRAW } from '../../../protocol/listing.ts'
import { Did, readShape } from '../../../protocol/shape.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Work } from '../../core/work.ts'
import type { Directory } from '../directory.ts'
import { end, putRow, rowOf } from '../listings.ts'
import { type ListingRow, listingKey, type Member, memberKey } from '../row.ts'
import { checkEnded, supersedes } from '../statement.ts'
import { type Desk, poolOf, readOwn } from './register.ts'

async function takeLast(directory: Directory, work: Work, last: JsonObject): Promise<{ seq: string }> {
  const did = readShape(Did, last.id, 'the id of the last document')
  const row = await work.get<ListingRow>(listingKey(did))
  if (row !== undefined && row.state !== 'ended')
    await end(directory, work, did, await checkEnded(directory.core, did, last, true), row.pool)
  return { seq: '0' }
}

export const withdraw = defineMethod({
  name: WITHDRAW,
  profile: DIRECTORY_PROFILE,
  input: Departure,
  changesState: false,
  async handle({ caller, known, input }, work, { directory, pace }: Desk) {
    if (input.last !== undefined) {
      if (!known) directory.core.gate.lobby.chargeLookup()
      return takeLast(directory, work, input.last)
    }
    if (input.withdrawal === undefined)
      throw new Refusal('invalid_input', 'the body needs withdrawal or last')
    const { did } = caller
    const said = readOwn(directory.core, caller, input.withdrawal, false)
    const before = await work.get<ListingRow>(listingKey(did))
    // One who is listed may always leave. A withdrawal that comes before its listing takes room, so it needs admission.
    const pool = before?.pool ?? poolOf(await directory.access.checkMember(did, input.credentials))
    const isNew = before === undefined || (before.digest !== said.digest && supersedes(said, caller, before))
    if (isNew) {
      pace.take(did)
      await putRow(directory, work, before, rowOf(said, caller, before, pool))
    }
    // Its next listing, for the directories that it stays in, may have come round by the feed already.
    const member = await work.get<Member>(memberKey(did))
    if (member !== undefined && (isNew || member.seq <= said.seq)) {
      work.delete(memberKey(did))
      if (known) work.audit('member.left', { peer: did })
      work.event('member.left', { peer: did })
    }
    return { seq: String(isNew ? said.seq : before.seq) }
  },
})
