import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { type EntryState, isOpen, type Line } from '../../protocol/ledger.ts'
import { readPrice } from '../../protocol/price.ts'
import type { ReceiptFacts } from '../../protocol/receipt.ts'
import type { Core } from '../core/core.ts'
import { readJson, sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { rowsOf, under } from './ledger.ts'

export type Side = 'payable' | 'receivable'

/** One priced task. It outlives the task, and holds none of its content. */
export interface Entry {
  /** The digest of the request, which is the same on both sides and cannot be used for a second task. */
  id: string
  /** The requester's id for the task. */
  task: string
  peer: string
  side: Side
  capability: string
  price: string
  state: EntryState
  /** When the task ended here. */
  at: number
  /** From when, by the peer's own clock, the peer has known of it. */
  knownAt: number
  /** Why it was disputed or unknown: the code of the task's error, or `operator`. */
  code?: string | undefined
  /** The reason given for a dispute or a waiver. */
  reason?: string | undefined
  /** The statement under which it was announced as due, which happens once. */
  due?: string | undefined
  payment?: string | undefined
  reference?: string | undefined
  settledAt?: number | undefined
  /** Set where a waiver crossed a payment, which may yet be rejected. */
  isWaived?: true | undefined
}

/** The receipt with its signer's document. Until one has come, what it must say. */
export type Proof = { receipt: JsonObject; document: string } | { facts: Omit<ReceiptFacts, 'outputDigest'> }

export const ACCOUNTS = 'ledger-account/'
export const HIRED = 'ledger-hired/'
export const SUMS = 'ledger-sum/'
export const COUNTS = 'ledger-count/'
export const BY_TIME = 'ledger-time/'
export const BY_PEER = 'ledger-peer/'
const OPEN = 'ledger-open/'
const BY_TASK = 'ledger-task/'

export const entryKey = (id: string): string => `ledger-entry/${id}`
export const proofKey = (id: string): string => `ledger-proof/${id}`
export const documentKey = (digest: string): string => `ledger-document/${digest}`

function tally(work: Work, { peer, side, price, state }: Entry, times: 1 | -1): void {
  const { units, currency } = readPrice(price)
  const name = `${side}/${currency}/${state}`
  work.tally(under(SUMS, peer) + name, units * BigInt(times))
  work.tally(under(COUNTS, peer) + name, BigInt(times))
}

function write(work: Work, entry: Entry): void {
  const openKey = under(OPEN, entry.peer) + entry.id
  work.put(entryKey(entry.id), entry)
  // The whole entry, so that a statement is one scan.
  if (isOpen(entry.state)) work.put(openKey, entry)
  else work.delete(openKey)
  tally(work, entry, 1)
}

/** It reads nothing that another entry writes, so tasks that end together do not conflict. */
export function insert(work: Work, entry: Entry): void {
  const { id, task, peer, side, at } = entry
  const order = `${sortable(at)}/${id}`
  write(work, entry)
  work.putText(BY_TIME + order, id)
  work.putText(under(BY_PEER, peer) + order, id)
  work.putText(under(BY_TASK, task) + id, id)
  work.putText(ACCOUNTS + hashText(peer), peer)
  if (side === 'payable') work.put(HIRED + hashText(peer), { peer, at })
}

/** `entry` must have been read through this work. */
export function change(work: Work, entry: Entry, changes: Partial<Entry>): Entry {
  const changed = { ...entry, ...changes }
  tally(work, entry, -1)
  write(work, changed)
  return changed
}

export async function keepReceipt(
  { store }: Core,
  work: Work,
  id: string,
  receipt: JsonObject,
  digest: string,
  readDocument: () => Promise<JsonObject | undefined> | JsonObject,
): Promise<void> {
  work.put(proofKey(id), { receipt, document: digest })
  if ((await store.get(documentKey(digest))) === undefined)
    work.put(documentKey(digest), await readDocument())
}

/** An entry, if it is in the account with this party and on this side of it. Another's is as good as none. */
export async function entryWith(
  { lineage }: Core,
  reader: Pick<Work, 'get'>,
  id: string,
  peer: string,
  side: Side,
): Promise<Entry | undefined> {
  const entry = await reader.get<Entry>(entryKey(id))
  return entry?.side === side && lineage.same(entry.peer, peer) ? entry : undefined
}

/** In the order of their ids, as a paper lists them. */
export async function* openEntries(core: Core, peer: string): AsyncGenerator<Entry> {
  for await (const [, text] of rowsOf(core, OPEN, peer)) yield JSON.parse(text) as Entry
}

/** As this node lists it in a paper of its own. */
export function lineOf({ id, task, side, price, state }: Entry): Line {
  return { entry: id, task, payer: side === 'payable' ? 'issuer' : 'audience', price, state } as Line
}

/** Which side of this node's ledger a line is on, in a paper of its own or the peer's. */
export const sideOf = (payer: Line['payer'], isOwn: boolean): Side =>
  (payer === 'issuer') === isOwn ? 'payable' : 'receivable'

/** The entry with this id, or of this task. */
async function findEntry({ store }: Core, name: string): Promise<Entry | undefined> {
  const entry = await readJson<Entry>(store, entryKey(name))
  if (entry !== undefined) return entry
  // A worker adds a suffix to an id that another task had.
  const found = await store.scan({ prefix: under(BY_TASK, name.replace(/~.*/, '')), limit: 2 })
  if (found.length < 2) return found[0] && readJson<Entry>(store, entryKey(found[0][1]))
  throw new Refusal('conflict', `more than one task had the id ${quote(name)}`, {
    hint: 'Give the id of its entry, which "anp-node ledger show PEER --json" lists.',
  })
}

export async function requireEntry(
  core: Core,
  name: string,
  hint = 'A task is entered once it has completed, if it has a price. See "anp-node ledger show PEER" and "anp-node ledger list".',
): Promise<Entry> {
  const entry = await findEntry(core, name)
  if (entry !== undefined) return entry
  throw new Refusal('not_found', `the ledger has nothing with the id ${quote(name)}`, { hint })
}
