// Which spaces this node has, and in which role.
import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { defineOperation, listOf, Paging, pageOf, Wait } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Copy } from '../copies/copies.ts'
import { beginErasing } from '../copies/erase.ts'
import { findLender } from '../grants/held.ts'
import { isOpen } from '../handoff/handoffs.ts'
import { findOneBorrowed, mayDo, whyNot } from '../remote/borrowed.ts'
import { authorize, InSpace, mayUse, SpaceName, spaceNamed } from '../space.ts'
import { awaitRest, describeSpace, noSuchSpace, SpaceView } from '../space-view.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere, writerOfSpace } from '../standing.ts'

const ERASING_PATIENCE_MS = 600_000

export const spaceOperations = {
  'spaces.list': defineOperation({
    route: 'GET /v1/spaces',
    summary: 'List the spaces that the token may use',
    scope: 'agent',
    input: z.strictObject(Paging),
    output: listOf(SpaceView),
    async handle(paging, { principal }, spaces: Spaces) {
      const all = new Set([...spaces.table.all(), ...spaces.copies.table.all()].map(({ name }) => name))
      const { items, next } = pageOf(
        [...all].filter((name) => mayUse(principal, name)),
        (name) => name,
        paging,
      )
      const views = await Promise.all(items.map((name) => describeSpace(spaces, name)))
      return { items: views.filter((view) => view !== undefined), next }
    },
  }),

  'spaces.show': defineOperation({
    route: 'GET /v1/spaces/show',
    summary: 'One space, once its copying or its handoff has come to rest, or when the time is up',
    scope: 'agent',
    input: z.strictObject({ space: InSpace, wait: Wait }),
    output: SpaceView,
    handle: ({ space, wait }, { principal, signal }, spaces: Spaces) =>
      awaitRest(spaces, authorize(principal, space).name, wait, signal),
  }),

  'memory.follow': defineOperation({
    route: 'POST /v1/memory/follow',
    summary: "Keep a verified copy of a peer's space, for as long as a grant with the action export lasts",
    scope: 'admin',
    input: z.strictObject({
      peer: Peer,
      space: SpaceName.optional().describe(
        "The peer's name for it. Without one, the only space that it granted",
      ),
      as: SpaceName.optional().describe('Its name here'),
      wait: Wait,
    }),
    output: SpaceView,
    async handle({ peer, space, as, wait }, { principal, signal }, spaces: Spaces) {
      const { core, copies, follower } = spaces
      const source = await findOneBorrowed(spaces, await findLender(spaces, principal, peer), space, 'export')
      if (!mayDo(spaces, source, 'export')) throw whyNot(spaces, source, 'export')
      core.intake.check()
      const origin = { id: source.id, owner: source.lender.did, theirName: source.name }
      const isKnown = copies.of(origin.owner, origin.id) !== undefined
      const { name } = await core.transact(async (work) => {
        const copy = await copies.place(work, origin, 'replica', as)
        if (as !== undefined && as !== copy.name) {
          throw new Refusal('conflict', `that space is here already, as ${copy.name}`, {
            hint: `Leave out --as, or first run "anp-node space remove ${copy.name}".`,
          })
        }
        if ((await copies.read(work, copy.name)) !== undefined) return copy
        copies.save(work, copy)
        work.audit('copy.following', {
          space: copy.name,
          peer: origin.owner,
          id: origin.id,
          by: principal.name,
        })
        return copy
      })
      if (isKnown) follower.stir(name)
      return awaitRest(spaces, name, wait, signal)
    },
  }),

  'spaces.remove': defineOperation({
    route: 'POST /v1/spaces/remove',
    summary: "Erase this node's copy of a space that another writes",
    scope: 'admin',
    input: z.strictObject({
      space: SpaceName,
      yes: z
        .boolean()
        .default(false)
        .describe('Needed where this node was its writer, and may have more than the new one'),
    }),
    output: z.object({ name: z.string() }),
    async handle({ space: name, yes }, { principal, signal }, spaces: Spaces) {
      const { core, queue, copies, handoffs, follower } = spaces
      await queue.runAlone(spaceNamed(name), async (turn) => {
        const { work, state } = turn
        const known = await copies.read(work, name)
        if (known?.kind === 'erasing') return
        const isComing = known?.kind === 'incoming' && !(yes && (await handoffs.abandon(work, known.id)))
        if (isComing || isOpen(await handoffs.readGiving(work, name))) {
          throw new Refusal('conflict', `a handoff of ${name} is under way`, {
            hint: `Let it end, or run "anp-node state handoff --cancel --space ${name}".${isComing ? ' If its source is gone for good, then remove it with --yes.' : ''}`,
          })
        }
        if (known === undefined && isWrittenHere(core, state)) {
          throw new Refusal('invalid_input', `this node writes ${name}, and only a copy can be removed`, {
            hint: 'Erase its records with "anp-node memory forget".',
          })
        }
        const former: Copy | undefined = state && {
          name,
          id: state.id,
          owner: writerOfSpace(state),
          theirName: name,
          kind: 'replica',
          was: 'former',
          isWhole: true,
          bytes: 0,
        }
        const copy = known ?? former
        if (copy === undefined) throw noSuchSpace(name)
        if (copy.was === 'former' && !yes) {
          throw new Refusal(
            'conflict',
            `this node wrote ${name}, and what a handoff left behind is nowhere else`,
            {
              hint: 'Add --yes to erase it all the same.',
            },
          )
        }
        work.delete(handoffs.givings.keyOf(name))
        await beginErasing(
          spaces,
          turn,
          copy,
          { code: 'not_found', message: 'it was removed' },
          { by: principal.name },
        )
      })
      if (await follower.bell.until(() => copies.get(name) === undefined, ERASING_PATIENCE_MS, signal))
        return { name }
      throw new Refusal('unavailable', `${name} is closed, and is still being erased`)
    },
  }),
}
