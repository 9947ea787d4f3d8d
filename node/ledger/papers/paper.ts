import type { JsonObject } from '../../../did/json.ts'
import type { Difference, Head, Line } from '../../../protocol/ledger.ts'
import type { Core } from '../../core/core.ts'
import { pages, readJson, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { under } from '../ledger.ts'

/** Something that one side of an account has signed for the other. */
export interface Paper<Signed extends Head = Head> {
  id: string
  /** Its place among all of this node's papers. They are applied, and leave, in this order. */
  seq: number
  peer: string
  isOwn: boolean
  at: number
  head: Signed
  /** Where its pages lie. */
  shelf: string
  isDelivered?: true | undefined
  /** Why the peer would not take it. */
  error?: { code: string; message: string } | undefined
  /** Of a statement or a payment: its answer, and once that has been applied, what it came to. */
  answer?: string | undefined
  outcome?: 'agreed' | 'differs' | 'confirmed' | 'rejected' | undefined
  /** Of a statement: the latest payment that cites it. */
  payment?: string | undefined
  /** Of a peer's payment: how many of its lines this ledger did not have as owed at that price. */
  unmatched?: number | undefined
}

export const LISTED = 'ledger-listed/'
export const LISTED_BY_PEER = 'ledger-listed-peer/'
export const QUEUE = 'ledger-queue/'
export const TODO = 'ledger-todo/'
export const TRASH = 'ledger-trash/'
/** Counts the payments of a peer's that wait for the operator. */
export const PENDING = 'ledger-pending/'
const LAST_SEQ = 'ledger-seq'

export const paperKey = (id: string): string => `ledger-paper/${id}`
export const signerKey = (id: string): string => `ledger-signer/${id}`
export const waiverKey = (entry: string): string => `ledger-waiver/${entry}`
const shelfPrefix = (shelf: string): string => `ledger-page/${shelf}/`
export const pageKey = (shelf: string, page: number): string => shelfPrefix(shelf) + sortable(page)
export const placeIn = (index: string, { peer, seq }: Paper): string => under(index, peer) + sortable(seq)

/** The statements that newer ones may push out. */
export const recentIndex = (isOwn: boolean): string => `ledger-recent/${isOwn ? 'sent' : 'received'}/`

export const readPaper = <Signed extends Head = Head>(
  { store }: Core,
  id: string,
): Promise<Paper<Signed> | undefined> => readJson(store, paperKey(id))

export async function linesOn<One = Line>({ store }: Core, { shelf }: Paper, page: number): Promise<One[]> {
  return (await readJson<One[]>(store, pageKey(shelf, page))) ?? []
}

export async function* linesOf<One extends Line | Difference = Line>(
  core: Core,
  paper: Paper,
): AsyncGenerator<One> {
  for (let page = 0; 'pages' in paper.head && page < paper.head.pages.length; page++)
    yield* await linesOn<One>(core, paper, page)
}

/** Stores a paper whose pages are on its shelf, and notes that it is still to be applied. */
export async function file(
  work: Work,
  given: Pick<Paper, 'id' | 'peer' | 'isOwn' | 'head' | 'shelf'>,
  signer: JsonObject,
): Promise<Paper> {
  const seq = ((await work.get<number>(LAST_SEQ)) ?? 0) + 1
  const paper: Paper = { ...given, seq, at: work.now }
  const { id, head, peer, isOwn } = paper
  work.put(LAST_SEQ, seq)
  work.put(paperKey(id), paper)
  work.put(signerKey(id), signer)
  work.put(placeIn(TODO, paper), { id, peer })
  work.delete(TRASH + paper.shelf)
  if ('about' in head) await amend(work, head.about, { answer: id })
  else for (const key of [LISTED + sortable(seq), placeIn(LISTED_BY_PEER, paper)]) work.putText(key, id)
  if (head.type === 'LedgerStatement') work.put(placeIn(recentIndex(isOwn), paper), { id, at: work.now })
  if (head.type === 'LedgerWaiver') work.putText(waiverKey(head.entry), id)
  if (head.type === 'LedgerPayment' && !isOwn) work.tally(under(PENDING, peer), 1n)
  return paper
}

export async function amend(work: Work, id: string, changes: Partial<Paper>): Promise<Paper | undefined> {
  const paper = await work.get<Paper>(paperKey(id))
  if (paper === undefined) return undefined
  work.put(paperKey(id), Object.assign(paper, changes))
  return paper
}

/** Removes a paper and its answer. It gives the shelves that are then to be cleared. */
export async function remove(work: Work, id: string | undefined): Promise<string[]> {
  const paper = id === undefined ? undefined : await work.get<Paper>(paperKey(id))
  if (paper === undefined) return []
  for (const key of [paperKey(paper.id), signerKey(paper.id), LISTED + sortable(paper.seq)]) work.delete(key)
  for (const index of [LISTED_BY_PEER, QUEUE, TODO, recentIndex(paper.isOwn)])
    work.delete(placeIn(index, paper))
  work.putText(TRASH + paper.shelf, '')
  return [paper.shelf, ...(await remove(work, paper.answer))]
}

export async function clearShelf({ store }: Core, shelf: string): Promise<void> {
  for (;;) {
    const some = await store.scan({ prefix: shelfPrefix(shelf), limit: 20 })
    await store.commit({ delete: some.length === 0 ? [TRASH + shelf] : some.map(([key]) => key) })
    if (some.length === 0) return
  }
}

/** The shelves that a crash left half filled or half cleared. Ask before any paper is being written. */
export async function strayShelves({ store }: Core): Promise<string[]> {
  const shelves: string[] = []
  for await (const page of pages(store, { prefix: TRASH }))
    for (const [key] of page) shelves.push(key.slice(TRASH.length))
  return shelves
}
