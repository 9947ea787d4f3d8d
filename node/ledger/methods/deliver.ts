import { LEDGER_PROFILE, Part } from '../../../protocol/ledger.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Ledger } from '../ledger.ts'
import { receive } from '../papers/receive.ts'

/** A paper is known by its id, so a repeat needs no stored result. */
export const deliver = defineMethod({
  name: 'anpnode.ledger.deliver',
  profile: LEDGER_PROFILE,
  input: Part,
  changesState: false,
  handle: ({ caller, input }, work, ledger: Ledger) => receive(ledger, work, caller.did, input),
})
