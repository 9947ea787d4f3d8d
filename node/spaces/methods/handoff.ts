import type { JsonObject } from '../../../did/json.ts'
import { HandoffBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { conclude, fence } from '../handoff/give.ts'
import { accept } from '../handoff/take.ts'
import type { Spaces } from '../spaces.ts'

/** The source offers, and the target takes each further step. Any of them can be repeated. */
export const handoff = defineMethod({
  name: 'anpnode.space.handoff',
  profile: SPACE_PROFILE,
  input: HandoffBody,
  changesState: false,
  async handle({ caller: { did: peer }, input }, work, spaces: Spaces): Promise<JsonObject> {
    const { core, handoffs, trust } = spaces
    if (input.step === 'offer') {
      await trust.allowances.admit('grants', peer, input.credentials)
      return {
        name: await accept(spaces, work, input.handoff, {
          id: input.space,
          owner: peer,
          theirName: input.name,
        }),
      }
    }
    if (input.step === 'abort') {
      const row = await handoffs.requireOffered(work, peer, input.handoff)
      if (row.step !== 'fenced') handoffs.advance(work, row, 'declined')
      return { fenced: row.step === 'fenced' }
    }
    const isOver = ({ id, step }: { id: string; step: string }): boolean =>
      id === input.handoff && (step === 'done' || step === 'declined')
    if (input.step === 'done' && handoffs.givings.some(isOver)) return {}
    // Not through the gate's work, which would conflict with the turn that changes the row.
    const row = await core.transact((other) => handoffs.requireOffered(other, peer, input.handoff))
    if (input.step === 'fence') return (await fence(spaces, row, peer, input.after)) as JsonObject
    await conclude(spaces, row, peer, input.commit, input.documents)
    return {}
  },
})
