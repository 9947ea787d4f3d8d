import { hashText } from '../../../did/digest.ts'
import type { DidDocument } from '../../../did/document.ts'
import { Refusal } from '../../../did/refusal.ts'
import {
  type Ack,
  beginReading,
  type Head,
  idOf,
  type Part,
  pageCountOf,
  type Reading,
  readHead,
  readPage,
} from '../../../protocol/ledger.ts'
import type { Work } from '../../core/work.ts'
import { randomHex } from '../../core/world.ts'
import type { Ledger } from '../ledger.ts'
import { admit, requireAccount } from './admit.ts'
import { clearShelf, file, type Paper, pageKey, paperKey, TRASH } from './paper.ts'
import { markDelivered } from './queue.ts'

/** The one paper that a peer is in the middle of sending. */
interface Arrival extends Reading {
  id: string
  shelf: string
}

async function verify({ core }: Ledger, peer: string, { head: signed }: Part): Promise<[Head, DidDocument]> {
  const head = readHead(signed)
  if (head.issuer !== peer) throw new Refusal('bad_signature', `the paper is not issued by ${peer}`)
  if (!core.lineage.same(head.audience, core.self.did))
    throw new Refusal('wrong_recipient', `the paper is for ${head.audience}`)
  const signer = await core.documents.check(peer, (document) => {
    document.verify(signed, 'the paper')
    return document
  })
  return [head, signer]
}

/** Takes one page from a peer, however it came. A page that is repeated or early changes nothing. */
export async function receive(ledger: Ledger, work: Work, peer: string, part: Part): Promise<Ack> {
  const { core } = ledger
  await requireAccount(ledger, peer)
  const [head, signer] = await verify(ledger, peer, part)
  const id = idOf(part.head)
  const whole = { id, next: String(pageCountOf(head)) }
  const known = await work.get<Paper>(paperKey(id))
  if (known !== undefined) {
    if (!known.isOwn && core.lineage.same(known.peer, peer)) return whole
    throw new Refusal('conflict', 'the paper is a copy of one that another party issued')
  }

  const key = `ledger-arrival/${hashText(core.lineage.first(peer))}`
  const earlier = await work.get<Arrival>(key)
  const arrival = earlier?.id === id ? earlier : { ...beginReading(), id, shelf: randomHex(core.random, 16) }
  if (Number(part.page) !== arrival.next) return { id, next: String(arrival.next) }
  core.intake.check()
  const isLast = arrival.next + 1 === pageCountOf(head)
  if ((arrival.next === 0 || isLast) && !(await admit(ledger, work, head, signer))) return whole
  readPage(head, arrival, part.lines)
  if (part.lines.length > 0) work.put(pageKey(arrival.shelf, arrival.next - 1), part.lines)
  if (earlier !== undefined && earlier !== arrival) {
    work.putText(TRASH + earlier.shelf, '')
    work.onEnd((done) => done && core.jobs.run('ledger', () => clearShelf(core, earlier.shelf)))
  }
  if (!isLast) {
    work.put(key, arrival)
    return { id, next: String(arrival.next) }
  }
  work.delete(key)
  // The acknowledgement of what it answers may have been lost.
  if ('about' in head) await markDelivered(work, (await work.get<Paper>(paperKey(head.about))) as Paper)
  await file(work, { id, peer, isOwn: false, head: part.head as Head, shelf: arrival.shelf }, signer.json)
  return whole
}
