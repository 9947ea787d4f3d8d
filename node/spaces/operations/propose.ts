// Changes by key, to a space of this node's or of a peer's.
import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { AnyJson, Digest } from '../../../protocol/shape.ts'
import { AutomergeBytes, Edit } from '../../../protocol/spaces/mergeable.ts'
import { ChosenId } from '../../../protocol/spaces/proposal.ts'
import { type Asker, defineOperation, Wait } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Step } from '../draft.ts'
import { fold, lacksEarlier, leastTrusted } from '../mergeable.ts'
import { readHead } from '../records.ts'
import { AnyOutcome } from '../remote/sent.ts'
import { editAtPeer, proposeToPeer } from '../remote/writer.ts'
import { authorize, DEFAULT_SPACE, SpaceName } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { contentOf, existing, Key, ProposalId, Said } from './inputs.ts'

const Expectations = {
  space: SpaceName.optional().describe('By default `default`, or the one space that the peer has granted'),
  to: Peer.optional().describe(
    'The peer whose space it is. The proposal is stored, and sent until that has answered',
  ),
  wait: Wait.describe("How long to wait for the peer's answer. By default, 30s"),
  id: ProposalId,
  base: Digest.optional().describe('The head that the space must still have'),
  schema: z.int().min(0).optional().describe('The schema version that the space must have'),
  follows: z
    .string()
    .regex(/^~?[A-Za-z0-9][\w.:-]{0,127}$/, 'must be the id of a proposal')
    .optional()
    .describe('The deferred proposal that this takes up'),
}

const Target = {
  key: Key,
  ifRevision: z.int().min(0).optional().describe('The revision that the record must still have; 0 for none'),
  effect: ChosenId.optional().describe('A name under which this can happen only once'),
}

const PutChange = z.strictObject({ op: z.literal('put'), ...Target, body: AnyJson, ...Said })
const RemoveChange = z.strictObject({ op: z.literal('remove'), ...Target })

const ProposalInput = z.strictObject({
  ...Expectations,
  operations: z.array(z.discriminatedUnion('op', [PutChange, RemoveChange])).min(1),
})

/** `fillsIn` takes the revision to be whichever the record has when its turn comes, where the caller names none. */
function propose(
  { space: named, to, wait, ...asked }: z.output<typeof ProposalInput>,
  asker: Asker,
  spaces: Spaces,
  fillsIn = false,
): Promise<AnyOutcome> {
  const { principal } = asker
  const { id, operations, ...expected } = asked
  const steps = operations.map((change): Step => {
    if (change.op === 'remove') return change
    const { op, key, ifRevision, effect, ...said } = change
    return { op, key, ifRevision, effect, ...contentOf(spaces, principal, said) }
  })
  if (to !== undefined)
    return proposeToPeer(
      spaces,
      asker,
      { to, space: named, wait, id, request: asked },
      { ...expected, steps },
      fillsIn,
    )
  const request = { space: named ?? DEFAULT_SPACE, ...asked }
  const space = fillsIn ? existing(spaces, principal, request.space) : authorize(principal, request.space)
  return spaces.queue.run(space, async (turn) => {
    const [only] = steps
    const isOpen =
      fillsIn && only?.op === 'remove' && only.ifRevision === undefined && expected.base === undefined
    const pinned = isOpen
      ? [{ ...only, ifRevision: (await readHead(turn.from, space, only.key))?.revision }]
      : steps
    return spaces.proposer.propose(turn, { principal, id, request }, { ...expected, steps: pinned })
  })
}

const { mediaType: _mediaType, ...SaidOfEdit } = Said

export const proposeOperations = {
  'state.propose': defineOperation({
    route: 'POST /v1/state/propose',
    summary: 'Propose several puts and removes, all or nothing',
    scope: 'attempt',
    input: ProposalInput,
    output: AnyOutcome,
    handle: (request, asker, spaces: Spaces) => propose(request, asker, spaces),
  }),

  'state.put': defineOperation({
    route: 'POST /v1/state/put',
    summary: 'Propose a record. With neither ifRevision nor base it may only create',
    scope: 'attempt',
    input: z.strictObject({ ...Expectations, ...Target, body: AnyJson, ...Said }),
    output: AnyOutcome,
    handle: ({ space, to, wait, id, base, schema, follows, ...change }, asker, spaces: Spaces) =>
      propose(
        { space, to, wait, id, base, schema, follows, operations: [{ op: 'put', ...change }] },
        asker,
        spaces,
      ),
  }),

  'state.remove': defineOperation({
    route: 'POST /v1/state/remove',
    summary: 'Propose to remove a record. Its history stays, and its key can be used again',
    scope: 'attempt',
    input: z.strictObject({ ...Expectations, ...Target }),
    output: AnyOutcome,
    handle: ({ key, ifRevision, effect, ...expected }, asker, spaces: Spaces) =>
      propose({ ...expected, operations: [{ op: 'remove', key, ifRevision, effect }] }, asker, spaces, true),
  }),

  'state.edit': defineOperation({
    route: 'POST /v1/state/edit',
    summary:
      "Edit a record of Automerge's media type, making it if need be. Others' edits merge with this one",
    scope: 'attempt',
    input: z.strictObject({
      ...Expectations,
      ...Target,
      edits: z.array(Edit).max(1000).default([]),
      changes: z
        .array(AutomergeBytes)
        .max(1000)
        .default([])
        .describe("Automerge's own changes or documents, applied first"),
      ...SaidOfEdit,
    }),
    output: AnyOutcome,
    handle({ space: named, to, wait, ...request }, asker, spaces: Spaces) {
      const { queue, proposer } = spaces
      const { principal } = asker
      const { id, base, schema, follows, key, ifRevision, effect, edits, changes, ...said } = request
      if (edits.length + changes.length === 0)
        throw new Refusal('invalid_input', 'an edit needs edits or changes')
      const { content, author = proposer.authorOf(principal) } = contentOf(spaces, principal, {
        ...said,
        body: null,
      })
      const { body: _, ...metadata } = content
      const expected = { base, schema, follows }
      if (to !== undefined) {
        const editing = { key, ifRevision, effect, metadata, edits, changes, expected }
        return editAtPeer(spaces, asker, { to, space: named, wait, id, request }, editing)
      }
      const asking = { principal, id, request }
      return queue.run(authorize(principal, named ?? DEFAULT_SPACE), async (turn) => {
        if (await proposer.hasDecided(turn, asking)) return proposer.propose(turn, asking, { steps: [] })
        const {
          content: merged,
          current,
          isIncomplete,
        } = await fold(spaces, turn, key, metadata, { changes, edits })
        if (isIncomplete)
          throw new Refusal('stale', lacksEarlier(key), { hint: 'Send those too, or the whole document.' })
        const step: Step = {
          op: 'put',
          key,
          effect,
          ifRevision: ifRevision ?? current?.revision,
          content: merged,
          author: leastTrusted(author, current),
          isMerged: true,
        }
        return proposer.propose(turn, asking, { ...expected, steps: [step] })
      })
    },
  }),
}
