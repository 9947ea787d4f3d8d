import type { DidDocument } from '../../../did/document.ts'
import { Refusal } from '../../../did/refusal.ts'
import { countOf, type Head, type HeadOf, isOpen, SUBJECTS } from '../../../protocol/ledger.ts'
import type { Core } from '../../core/core.ts'
import type { Work } from '../../core/work.ts'
import { accountName, countEntries, hasHired } from '../accounts.ts'
import { entryWith } from '../entries.ts'
import { allUnder, type Ledger, rowsOf } from '../ledger.ts'
import { type Paper, PENDING, paperKey, recentIndex, waiverKey } from './paper.ts'

// Room for tasks that are missing here. One priced task must not buy a stranger much of it.
const SPARE_LINES = { known: 10_000, other: 100 }
const MAX_OTHERS_DOCUMENT_LENGTH = 16_384
const HOUR_MS = 3_600_000

const isKnown = async (core: Core, peer: string): Promise<boolean> =>
  core.standing(peer) === 'named' || hasHired(core, peer)

/** A stranger can store nothing, and learn nothing. */
export async function requireAccount({ core, peers }: Ledger, peer: string): Promise<void> {
  const isParty = core.standing(peer) === 'named' || (await accountName(core, peer)) !== undefined
  if (!isParty || peers.isBlocked(peer)) throw new Refusal('forbidden', `no account is kept here for ${peer}`)
}

async function checkStatementRate(core: Core, work: Work, peer: string): Promise<void> {
  const most = core.settings.ledger.statements
  let count = 0
  for await (const [, text] of rowsOf(core, recentIndex(false), peer, { reverse: true })) {
    const ageMs = work.now - (JSON.parse(text) as { at: number }).at
    if (ageMs < 0 || ageMs >= HOUR_MS) return
    if (++count < most) continue
    throw new Refusal('rate_limited', `at most ${most} statements an hour are taken (ledger.statements)`, {
      retryAfterMs: HOUR_MS - ageMs,
      waitsAlone: true,
    })
  }
}

async function checkPending(core: Core, work: Work, peer: string, most: number): Promise<void> {
  let pending = 0n
  for (const key of allUnder(core, PENDING, peer)) pending += await work.peekTally(key)
  if (pending < most) return
  throw new Refusal('rate_limited', `${pending} payments still wait to be confirmed (ledger.pending)`, {
    retryAfterMs: 60_000,
    waitsAlone: true,
  })
}

/** Gives how many lines its subject has. */
async function checkSubject(
  { lineage }: Core,
  work: Work,
  head: HeadOf<keyof typeof SUBJECTS>,
): Promise<number> {
  const subject = await work.get<Paper>(paperKey(head.about))
  if (
    !subject?.isOwn ||
    subject.head.type !== SUBJECTS[head.type] ||
    !lineage.same(subject.peer, head.issuer)
  )
    throw new Refusal('not_found', `no ${SUBJECTS[head.type]} ${head.about} was issued to ${head.issuer}`)
  if (subject.answer !== undefined) throw new Refusal('conflict', `${head.about} has been answered already`)
  return countOf(subject.head)
}

/** Refuses a paper that its issuer has no right or no room to store. It says whether the paper is worth storing. */
export async function admit({ core }: Ledger, work: Work, head: Head, signer: DidDocument): Promise<boolean> {
  const peer = head.issuer
  const known = await isKnown(core, peer)
  if (!known && JSON.stringify(signer.json).length > MAX_OTHERS_DOCUMENT_LENGTH)
    throw new Refusal(
      'too_large',
      `the document of ${peer} is too large to keep for a peer that is not saved`,
    )
  if (head.type === 'LedgerWaiver') {
    const entry = await entryWith(core, work, head.entry, peer, 'payable')
    return (
      entry !== undefined && isOpen(entry.state) && (await work.getText(waiverKey(entry.id))) === undefined
    )
  }
  const entries = await countEntries(core, peer)
  let room = entries + SPARE_LINES[known ? 'known' : 'other']
  if ('about' in head) room += await checkSubject(core, work, head)
  if (countOf(head) > room) {
    const message = `the paper lists ${countOf(head)} tasks, and its audience has ${entries} in this account`
    throw new Refusal('too_large', message)
  }
  if (head.type === 'LedgerStatement') await checkStatementRate(core, work, peer)
  if (head.type === 'LedgerPayment') {
    const { pending } = core.settings.ledger
    await checkPending(core, work, peer, known ? pending : Math.min(pending, entries))
  }
  return true
}
