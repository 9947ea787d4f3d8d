import { DepositBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Spaces } from '../spaces.ts'

export const deposit = defineMethod({
  name: 'anpnode.space.deposit',
  profile: SPACE_PROFILE,
  input: DepositBody,
  changesState: false,
  handle: (call, work, { deposits }: Spaces) => deposits.open(work, call),
  answer: async (_call, place, { deposits }) =>
    JSON.stringify({ state: await deposits.stateOf(place.attachment_id), ...place }),
})
