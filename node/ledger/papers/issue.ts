import { digestOf } from '../../../did/digest.ts'
import { addProof } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import {
  addLine,
  type Difference,
  type Head,
  idOf,
  type Line,
  MAX_PAGES,
  PAGE_LINES,
  type Sums,
  type Total,
  totalsOf,
} from '../../../protocol/ledger.ts'
import type { Core } from '../../core/core.ts'
import type { Work } from '../../core/work.ts'
import { randomHex } from '../../core/world.ts'
import { clearShelf, file, type Paper, pageKey, TRASH } from './paper.ts'
import { enqueue } from './queue.ts'

type Without<Union, Member extends string> = Union extends unknown ? Omit<Union, Member> : never
type Content = Without<Head, 'version' | 'issuer' | 'audience' | 'issuedAt' | 'nonce' | 'proof'>

export interface Draft {
  shelf: string
  paged: { count: string; pages: string[] }
  totals: Total[]
}

/** Signs a paper, stores it and queues it for the peer. */
export async function issue(
  core: Core,
  work: Work,
  audience: string,
  content: Content,
  shelf = '',
): Promise<Paper> {
  const { did, signer, document } = core.self
  const nonce = randomHex(core.random, 16)
  const unsigned = { ...content, version: '1', issuer: did, audience, issuedAt: timestamp(work.now), nonce }
  const head = (await addProof(unsigned, signer, work.now)) as Head
  const given = { id: idOf(head), peer: audience, isOwn: true, head, shelf: shelf || nonce }
  const paper = await file(work, given, document.json)
  enqueue(core, work, paper)
  return paper
}

/**
 * Stores lines a page at a time, so that a large account is never in memory, and has `finish` issue their paper.
 * Until that commits the pages are trash, which a failure or the next start clears.
 */
export async function draft<Result>(
  core: Core,
  lines: AsyncIterable<Line | Difference>,
  finish: (work: Work, draft: Draft) => Promise<Result>,
): Promise<Result> {
  const shelf = randomHex(core.random, 16)
  const pages: string[] = []
  const sums: Sums = {}
  let page: (Line | Difference)[] = []
  let count = 0
  const flush = async (): Promise<void> => {
    if (pages.length === MAX_PAGES) {
      throw new Refusal('too_large', `a paper holds at most ${MAX_PAGES * PAGE_LINES} tasks`, {
        hint: 'Settle an earlier statement first.',
      })
    }
    if (core.jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping')
    await core.transact((work) => work.put(pageKey(shelf, pages.length), page))
    pages.push(digestOf(page))
    page = []
  }
  await core.transact((work) => work.putText(TRASH + shelf, ''))
  try {
    for await (const line of lines) {
      count++
      if ('state' in line) addLine(sums, line)
      if (page.push(line) === PAGE_LINES) await flush()
    }
    if (page.length > 0) await flush()
    const paged = { count: String(count), pages }
    return await core.transact((work) => finish(work, { shelf, paged, totals: totalsOf(sums) }))
  } catch (error) {
    core.jobs.run('ledger', async () => {
      // A write that failed may yet turn out to be on disk, so only the mark says that no paper owns the shelf.
      if (await core.store.commit({ expect: [[TRASH + shelf, '']], put: [[TRASH + shelf, '']] }))
        await clearShelf(core, shelf)
    })
    throw error
  }
}
