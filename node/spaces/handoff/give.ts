// The side of the writer that hands a space over. It writes on until the target has a copy and asks for the fence.
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type FenceAnswer, OfferAnswer } from '../../../protocol/spaces/wire.ts'
import { OPERATOR } from '../../core/api/tokens.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { applyCommit } from '../copies/apply.ts'
import { Verifier } from '../copies/verifier.ts'
import { keepDocuments } from '../documents.ts'
import { end } from '../grants/end.ts'
import { forgottenPrefix } from '../indexes.ts'
import { requireCommit } from '../outcome.ts'
import { callPeer } from '../remote/call.ts'
import { type SpaceRow, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere, readState } from '../standing.ts'
import { type Giving, isOpen, streamOf } from './handoffs.ts'

const OFFER = 'handoff.offer'
// Small enough for the least envelope.
const FINGERPRINTS_PER_PAGE = 700

export const offerLetter = (row: Giving): Omit<Letter, 'createdAtMs'> => ({
  kind: OFFER,
  peer: row.peer,
  stream: streamOf(row),
  order: '1',
})

export function addOfferCourier(spaces: Spaces): void {
  const { core, handoffs } = spaces
  const rowOf = ({ stream }: Letter): Giving | undefined =>
    handoffs.givings.all().find((row) => streamOf(row) === stream)
  const reread = async (work: Work, letter: Letter): Promise<Giving | undefined> => {
    const row = await handoffs.readGiving(work, rowOf(letter)?.name ?? '')
    return isOpen(row) && streamOf(row) === letter.stream ? row : undefined
  }
  core.outbox.addCourier(OFFER, {
    async deliver(letter) {
      const known = rowOf(letter)
      const body = known && { step: 'offer', handoff: known.id, space: known.space, name: known.name }
      const answer = isOpen(known)
        ? await callPeer(spaces, letter.peer, 'handoff', body ?? {}, OfferAnswer)
        : undefined
      await core.transact(async (work) => {
        await core.outbox.settle(work, letter)
        const row = await reread(work, letter)
        if (row?.step === 'offered') handoffs.advance(work, row, 'copying', { theirName: answer?.name })
        else if (row !== undefined) handoffs.save(work, { ...row, theirName: answer?.name })
      })
    },
    async giveUp(work, letter, { code, message }) {
      const row = await reread(work, letter)
      // Once it is fenced, no refusal gives it back.
      if (row !== undefined && row.step !== 'fenced')
        handoffs.advance(work, row, 'refused', { refusal: { code, message } })
    },
  })
}

/** Stops writing, for good, and voids the grants. The answer is what the lineage does not carry. */
export async function fence(spaces: Spaces, known: Giving, target: string, after = ''): Promise<FenceAnswer> {
  const { core, queue, proposer, handoffs, grants } = spaces
  const space = spaceNamed(known.name)
  const {
    secret,
    inherited = [],
    retain = {},
  } = await queue.runAlone(space, async (turn) => {
    const row = await handoffs.requireOffered(turn.work, target, known.id)
    if (row.step !== 'fenced') {
      const draft = { base: turn.state?.head, steps: [{ op: 'fence' as const, target }] }
      requireCommit(await proposer.propose(turn, { principal: OPERATOR }, draft))
      handoffs.advance(turn.work, row, 'fenced')
      for (const { id, role, grant } of grants.all())
        if (role === 'given' && grant.space === row.space)
          await end(spaces, turn.work, id, { reason: `the space has been handed to ${target}` })
    }
    return turn.row as SpaceRow
  })
  const prefix = forgottenPrefix(space)
  const page = await core.store.scan({ prefix, after: prefix + after, limit: FINGERPRINTS_PER_PAGE })
  const forgotten = page.map(([key, seq]): [string, number] => [key.slice(prefix.length), Number(seq)])
  return {
    secrets: [secret, ...inherited],
    retain: { records_ms: retain.recordsMs, history_ms: retain.historyMs },
    forgotten,
    next: page.length < FINGERPRINTS_PER_PAGE ? undefined : forgotten.at(-1)?.[0],
  }
}

/** Takes the target's activation, or its refusal, into the lineage. Only the latter makes this node the writer again. */
export async function conclude(
  spaces: Spaces,
  known: Giving,
  caller: string,
  signed: JsonObject,
  given: JsonObject[],
): Promise<void> {
  const { core, queue, handoffs } = spaces
  const space = spaceNamed(known.name)
  const state = await readState(core.store, space)
  if (known.step !== 'fenced' || state === undefined)
    throw new Refusal('stale', 'the space has not been fenced')
  const verifier = await Verifier.open(core, space)
  const documents = verifier.take(given)
  const [verified] = await verifier.check([signed], state.seq + 1)
  if (verified === undefined || !core.lineage.same(verified.commit.issuer, caller))
    throw new Refusal('forbidden', "the commit that ends a handoff is its target's")
  await queue.runAlone(space, async (turn) => {
    const row = await handoffs.requireOffered(turn.work, caller, known.id)
    await applyCommit(spaces, turn, verified, verifier.signers)
    await keepDocuments(turn, verified.commit.seq, documents)
    handoffs.advance(turn.work, row, isWrittenHere(core, turn.state) ? 'declined' : 'done')
  })
}
