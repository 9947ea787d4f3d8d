import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { defineOperation, Wait } from '../../core/api/operation.ts'
import { pages } from '../../core/store/store.ts'
import { timeOrderedId } from '../../core/world.ts'
import { Peer } from '../../identity/index.ts'
import { offerLetter } from '../handoff/give.ts'
import { type Giving, isOpen } from '../handoff/handoffs.ts'
import type { Head } from '../records.ts'
import { headPrefix, InSpace, spaceNamed } from '../space.ts'
import { awaitRest, describeSpace, noSuchSpace, SpaceView } from '../space-view.ts'
import type { Spaces } from '../spaces.ts'
import { requireWriter } from '../standing.ts'
import type { Turn } from '../turn.ts'

/** Refuses a handoff that would leave something here that the operator may take to have moved. */
async function checkWhole({ core, reviews }: Spaces, turn: Turn): Promise<void> {
  let withheld = 0
  for await (const page of pages(core.store, { prefix: headPrefix(turn.space) })) {
    for (const [, text] of page) {
      const { state, isWithheld } = JSON.parse(text) as Head
      if (state === 'live' && isWithheld) withheld++
    }
  }
  const staying = Object.entries({
    'records whose consent is withdrawn': withheld,
    'proposals that wait for review': await reviews.count(turn),
  }).filter(([, count]) => count > 0)
  if (staying.length === 0) return
  const what = staying.map(([name, count]) => `${name} (${count})`).join(', ')
  throw new Refusal('conflict', `these would not move with the space: ${what}`, {
    hint: 'Nothing has changed. Settle them first, or add --leave-behind, and they stay readable here.',
  })
}

export const handoffOperations = {
  'state.handoff': defineOperation({
    route: 'POST /v1/state/handoff',
    summary: "Make a peer a space's writer. This node writes on until that has a copy, and is then fenced",
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      peer: Peer,
      leaveBehind: z.boolean().default(false).describe('Go on though some of the space cannot move'),
      wait: Wait,
    }),
    output: SpaceView,
    async handle({ space: name, peer: typed, leaveBehind, wait }, { principal, signal }, spaces: Spaces) {
      const { core, peers, queue, copies, handoffs } = spaces
      const peer = await peers.resolve(typed, principal)
      if (core.lineage.same(peer, core.self.did))
        throw new Refusal('invalid_input', 'that peer is this node itself')
      const isOutOfReach =
        peer.startsWith('did:key:') && !core.wire.reaches(await core.documents.follow(peer))
      if (isOutOfReach || !core.wire.reaches(core.self.document))
        throw new Refusal(
          'unsupported',
          'a handoff needs an address on both nodes, which a did:key node has only with --p2p',
        )
      peers.checkUnblocked(peer)
      await queue.runAlone(spaceNamed(name), async (turn) => {
        const { work, state } = turn
        if (state === undefined) throw noSuchSpace(name)
        const earlier = await handoffs.readGiving(work, name)
        const isRepeat = earlier !== undefined && core.lineage.same(earlier.peer, peer)
        if (isOpen(earlier)) {
          if (isRepeat) return core.outbox.post(work, offerLetter(earlier))
          throw new Refusal('conflict', `${name} is being handed to ${earlier.peer}`, {
            hint: `Let that end, or run "anp-node state handoff --cancel --space ${name}".`,
          })
        }
        if (isRepeat && state.writer !== null && core.lineage.same(state.writer, peer)) return
        requireWriter(core, name, state, 'hand it over')
        await copies.checkFree(work, turn.space)
        if (!leaveBehind) await checkWhole(spaces, turn)
        const id = timeOrderedId(core.random, work.now)
        const row: Giving = { side: 'source', id, space: state.id, name, peer, step: 'offered' }
        handoffs.advance(work, row, 'offered', {}, principal.name)
        core.outbox.post(work, offerLetter(row))
      })
      return awaitRest(spaces, name, wait, signal)
    },
  }),

  'state.cancelHandoff': defineOperation({
    route: 'POST /v1/state/handoff/cancel',
    summary: 'Call a handoff off: at its source until the fence, and at its target until that has activated',
    scope: 'admin',
    input: z.strictObject({ space: InSpace }),
    output: SpaceView,
    async handle({ space: name }, { principal }, spaces: Spaces) {
      const { queue, copies, handoffs, follower } = spaces
      const before = await describeSpace(spaces, name)
      await queue.runAlone(spaceNamed(name), async ({ work }) => {
        const copy = await copies.read(work, name)
        const taking = copy && (await handoffs.readTaking(work, copy.id))
        if (taking !== undefined && copy?.kind === 'incoming') {
          work.audit('handoff.declining', {
            space: name,
            peer: taking.peer,
            handoff: taking.id,
            by: principal.name,
          })
          return handoffs.save(work, { ...taking, isDeclined: true })
        }
        const giving = await handoffs.readGiving(work, name)
        if (!isOpen(giving)) throw new Refusal('not_found', `no handoff of ${name} is under way`)
        if (giving.step !== 'fenced') return handoffs.advance(work, giving, 'canceled', {}, principal.name)
        throw new Refusal('fenced', `${name} has been fenced, and ${giving.peer} may be writing it already`, {
          hint: 'Only that node can give it back: run this there, or let it finish and hand the space back.',
        })
      })
      follower.stir(name)
      return ((await describeSpace(spaces, name)) ?? before) as SpaceView
    },
  }),
}
