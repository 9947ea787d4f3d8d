import { hashText } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { addProof, keyIdOf } from '../../../did/proof.ts'
import { type Ack, type Head, type Part, pageCountOf } from '../../../protocol/ledger.ts'
import type { Core } from '../../core/core.ts'
import type { Work } from '../../core/work.ts'
import { rowsOf } from '../ledger.ts'
import { amend, linesOn, type Paper, paperKey, placeIn, QUEUE, readPaper, signerKey } from './paper.ts'

export const PAPERS = 'ledger.papers'

/** Marks a queued paper that the peer would not take. */
const HELD = 'held '

export const streamOf = ({ lineage }: Core, peer: string): string => `ledger-${hashText(lineage.first(peer))}`

/** The letter only says that there is something to send. The queue stays for a peer that comes to collect. */
function post(core: Core, work: Work, peer: string): void {
  const revision = Buffer.from(core.random(6)).readUIntBE(0, 6)
  core.outbox.post(work, { kind: PAPERS, peer, stream: streamOf(core, peer), order: '1', revision })
}

export function enqueue(core: Core, work: Work, paper: Paper): void {
  work.putText(placeIn(QUEUE, paper), paper.id)
  post(core, work, paper.peer)
}

/** The earliest paper that waits for the peer. */
export async function firstQueued(core: Core, peer: string): Promise<Paper | undefined> {
  for await (const [, id] of rowsOf(core, QUEUE, peer)) if (!id.startsWith(HELD)) return readPaper(core, id)
  return undefined
}

/** A page of a paper. Its head is signed again if the key has changed, since the peer knows only the present one. */
export async function partOf(core: Core, paper: Paper, page: number): Promise<Part> {
  const { did, signer, document } = core.self
  let head = paper.head as JsonObject
  if (keyIdOf(head) !== signer.keyId) {
    const { proof: _proof, ...unsigned } = head
    head = await addProof({ ...unsigned, issuer: did }, signer, core.clock.now())
    await core.transact(async (work) => {
      if (await amend(work, paper.id, { head: head as Head })) work.put(signerKey(paper.id), document.json)
    })
  }
  return { head, page: String(page), lines: await linesOn<JsonObject>(core, paper, page) }
}

/** Takes the peer's word on a paper. It gives the page that the peer wants next, or none if it has them all. */
export async function acknowledge(core: Core, paper: Paper, { next }: Ack): Promise<number | undefined> {
  if (Number(next) < pageCountOf(paper.head)) return Number(next)
  await core.transact((work) => markDelivered(work, paper))
  return undefined
}

export async function markDelivered(work: Work, paper: Paper): Promise<void> {
  work.delete(placeIn(QUEUE, paper))
  await amend(work, paper.id, { isDelivered: true, error: undefined })
}

/** A statement that is refused is dropped, as a later one says more. What money hangs on is held for another try. */
export function hold(
  core: Core,
  paper: Paper,
  { code, message }: { code: string; message: string },
): Promise<void> {
  return core.transact(async (work) => {
    if ((await work.getText(placeIn(QUEUE, paper))) !== paper.id) return
    if (paper.head.type === 'LedgerStatement') work.delete(placeIn(QUEUE, paper))
    else work.putText(placeIn(QUEUE, paper), HELD + paper.id)
    await amend(work, paper.id, { error: { code, message } })
    work.event('ledger.undelivered', { paper: paper.id, peer: paper.peer, code })
  })
}

/** Tries all that waits for the peer again, with what it refused before. With a `code`, only what it so refused. */
export async function resend(core: Core, peer: string, code?: string): Promise<void> {
  for await (const [, value] of rowsOf(core, QUEUE, peer)) {
    await core.transact(async (work) => {
      const paper = await work.get<Paper>(paperKey(value.replace(HELD, '')))
      if (paper === undefined || paper.isDelivered) return
      if (code !== undefined && paper.error?.code !== code) return
      await amend(work, paper.id, { error: undefined })
      enqueue(core, work, paper)
    })
  }
}
