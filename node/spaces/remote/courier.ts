import { digestOf } from '../../../did/digest.ts'
import { addProof } from '../../../did/proof.ts'
import { codeOf, Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { readShape } from '../../../protocol/shape.ts'
import { actionsNeeded } from '../../../protocol/spaces/checks.ts'
import { KernelReceipt } from '../../../protocol/spaces/commit.ts'
import { grantId } from '../../../protocol/spaces/grant.ts'
import { ProposeAnswer } from '../../../protocol/spaces/wire.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { dropSent, outgoingTo } from '../bytes/shipper.ts'
import type { GrantRow } from '../grants/book.ts'
import { allows, bestFirst, refresh } from '../grants/held.ts'
import { tell } from '../grants/notices.ts'
import type { Spaces } from '../spaces.ts'
import { callPeer, isEnd, noteEnd } from './call.ts'
import { eraseSent } from './edits.ts'
import {
  keysWritten,
  QUEUED,
  type Sent,
  type SentContent,
  sentContentKey,
  sentKey,
  type Verdict,
} from './sent.ts'

export const LETTER = 'space.propose'

type Answer = Omit<Verdict, 'at'>

export function addProposalCourier(spaces: Spaces): void {
  spaces.core.outbox.addCourier(LETTER, {
    deliver: (letter) => deliver(spaces, letter),
    async giveUp(work, letter, { code, message }) {
      const doubt = code === 'gone' ? '; whether it committed is not known' : ''
      await conclude(spaces, work, letter, {
        disposition: 'reject',
        code,
        message: message + doubt,
        records: [],
      })
    },
  })
}

async function deliver(spaces: Spaces, letter: Letter): Promise<void> {
  const { core, sender, peers, purger } = spaces
  const sent = await readJson<Sent>(core.store, sentKey(letter.revision as number))
  if (sent === undefined) return core.transact((work) => core.outbox.settle(work, letter))
  peers.checkUnblocked(sent.owner)
  const answer = await send(spaces, letter, sent).catch((error: unknown) =>
    Promise.reject(untilSettled(error)),
  )
  if (sent.grants === undefined) await noteEnd(spaces, sent.proposal.authority, answer)
  // A device that was away for longer than its short grant may have been given a new one.
  const isRenewable = isEnd(answer.code) && !sent.isPinned
  if (isRenewable) await refresh(spaces, sent.owner)
  const other = isRenewable ? findGrantFor(spaces, sent, spaces.grants.with(sent.owner, 'held')) : undefined
  await core.transact(async (work) => {
    await core.outbox.settle(work, letter)
    if (other === undefined) return conclude(spaces, work, letter, answer)
    work.add(QUEUED, -1)
    await sender.takeUp(work, sent, other, Number(letter.order))
  })
  await spaces.artifacts.eraseReleased(outgoingTo(sent.proposal.space))
  if (answer.code === 'forgotten' || sent.proposal.operations.some(({ op }) => op === 'forget'))
    await purger.run()
}

/** A refused signature or an unreadable answer is not the owner's word on a proposal, which may have committed. */
function untilSettled(error: unknown): Error {
  if (!(error instanceof Refusal)) return error as Error
  const isMendable = error.code === (error instanceof WireRefusal ? 'bad_signature' : 'unsupported')
  return isMendable ? new WireRefusal(error.code, error.message, { retryable: true }) : error
}

/** Of these, a live grant on its space that allows all of it. */
export function findGrantFor({ core }: Spaces, { proposal }: Sent, held: GrantRow[]): GrantRow | undefined {
  const now = core.clock.now()
  const needed = actionsNeeded(proposal.operations)
  const fitting = held.filter(
    (row) => row.grant.space === proposal.space && needed.every((one) => allows(row, one, now)),
  )
  return bestFirst(fitting, 'write', now)[0]
}

async function send(spaces: Spaces, letter: Letter, sent: Sent): Promise<Answer> {
  const { core } = spaces
  const records: object[] = []
  const artifacts: BlobInfo[] = []
  for (const key of keysWritten(sent)) {
    const kept = await readJson<SentContent>(core.store, sentContentKey(sent, key))
    if (kept === undefined) throw new Refusal('forgotten', `${key} has been forgotten`)
    records.push({ key, salt: kept.salt, content: kept.content })
    if (kept.artifact !== undefined) artifacts.push(kept.artifact)
  }
  // It goes even if its bytes are refused, since only the kernel's word has a receipt.
  const refusal = artifacts.length === 0 ? undefined : await spaces.shipper.ship(letter, sent, artifacts)
  const proposal = await addProof(sent.proposal, core.self.signer, core.clock.now())
  const body = { proposal, records, grants: sent.grants }
  const { receipt, ...answer } = await callPeer(spaces, sent.owner, 'propose', body, ProposeAnswer).catch(
    (error: unknown) => {
      if (!codeOf(error)?.startsWith('credential_')) throw error
      return callPeer(spaces, sent.owner, 'propose', { ...body, last_try: true }, ProposeAnswer)
    },
  )
  try {
    const { issuer, space, proposalDigest, disposition, code, head, seq } = readShape(
      KernelReceipt,
      receipt,
      'the receipt',
    )
    const owner = core.lineage.latest(sent.owner)
    await core.documents.check(owner, (document) => document.verify(receipt, 'the receipt'))
    const isOurs = space === sent.proposal.space && proposalDigest === digestOf(sent.proposal)
    if (issuer !== owner || !isOurs || disposition !== answer.disposition)
      throw new Refusal('bad_signature', `the receipt of ${owner} is not for this proposal and outcome`)
    return {
      ...answer,
      ...(disposition === 'defer' && refusal && { message: `its bytes were not taken: ${refusal.message}` }),
      code: code && (/^[a-z_]{1,40}$/.test(code) ? code : 'unsupported'),
      head,
      seq,
      receipt,
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    // It may have committed all the same, and only a true receipt can say.
    throw new WireRefusal(error.code, error.message, { retryable: true })
  }
}

async function conclude(spaces: Spaces, work: Work, letter: Letter, answer: Answer): Promise<void> {
  const key = sentKey(letter.revision as number)
  const sent = await work.get<Sent>(key)
  if (sent === undefined || sent.verdict !== undefined) return
  const { disposition, code, seq } = answer
  const { id, space, operations } = sent.proposal
  work.put(key, { ...sent, verdict: { ...answer, at: work.now } } satisfies Sent)
  work.add(QUEUED, -1)
  work.onEnd((done) => done && spaces.shipper.stop(sent.number))
  const facts = { proposal: id, sent: sent.number, disposition, code }
  work.audit('proposal.answered', { ...facts, peer: sent.owner, space: sent.name, seq })
  work.event('proposal.answered', { ...facts, from: sent.owner })
  if (code === 'forgotten') await eraseSent(spaces, work, space, keysWritten(sent), sent.number)
  if (disposition !== 'commit') return
  // An edit stays until this node has seen the record that holds it, since the next must build on it.
  for (const one of operations)
    if (one.op === 'put') await dropSent(spaces, work, space, sentContentKey(sent, one.key))
  await eraseSent(
    spaces,
    work,
    space,
    operations.flatMap((one) => (one.op === 'forget' ? one.key : [])),
  )
  for (const grant of sent.grants ?? []) {
    const row: GrantRow = { id: grantId(grant), grant, role: 'passed', by: sent.by, isTyped: sent.isTyped }
    await spaces.grants.save(work, row)
    tell(spaces, work, row, grant.audience)
  }
}
