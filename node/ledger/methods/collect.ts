import type { JsonObject } from '../../../did/json.ts'
import { CollectBody, LEDGER_PROFILE } from '../../../protocol/ledger.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Ledger } from '../ledger.ts'
import { acknowledge, firstQueued, hold, partOf } from '../papers/queue.ts'

/** Gives the caller the next page that waits for it. A stranger and a blocked peer find none. */
export const collect = defineMethod({
  name: 'anpnode.ledger.collect',
  profile: LEDGER_PROFILE,
  input: CollectBody,
  changesState: false,
  async handle({ caller, input: { ack, refusal } }, _work, { core, peers }: Ledger): Promise<JsonObject> {
    const first = peers.isBlocked(caller.did) ? undefined : await firstQueued(core, caller.did)
    if (first === undefined) return {}
    let page: number | undefined = 0
    if (ack?.id === first.id) page = await acknowledge(core, first, ack)
    else if (refusal?.id === first.id) page = await hold(core, first, refusal).then(() => undefined)
    const paper = page === undefined ? await firstQueued(core, caller.did) : first
    return paper === undefined ? {} : { part: await partOf(core, paper, page ?? 0) }
  },
})
