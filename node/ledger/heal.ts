import { z } from 'zod'
import type { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { parseTime } from '../../did/time.ts'
import { Receipt, type ReceiptSubject, verifyReceipt } from '../../protocol/receipt.ts'
import { AnyObject, readShape } from '../../protocol/shape.ts'
import { readJson } from '../core/store/store.ts'
import { countEntries } from './accounts.ts'
import { call } from './call.ts'
import { change, type Entry, entryKey, keepReceipt, openEntries, type Proof, proofKey } from './entries.ts'
import type { Ledger } from './ledger.ts'

const Answer = z.union([
  z.object({ state: z.enum(['running', 'none']) }),
  z.object({ state: z.literal('completed'), receipt: AnyObject }),
])

interface Proven {
  receipt: JsonObject
  worker: DidDocument
  subject: ReceiptSubject
}

/** The receipt must be of the very request that this node signed, so a worker can invent neither a task nor a price. */
async function prove({ core }: Ledger, entry: Entry, receipt: JsonObject): Promise<Proven> {
  const { facts } = (await readJson(core.store, proofKey(entry.id))) as Extract<Proof, { facts: unknown }>
  const { outputDigest } = readShape(Receipt, receipt, 'the receipt', 'bad_signature').credentialSubject
  // The stored form has lost any member that was undefined, and each must be checked.
  const expected = { ...facts, termsDigest: facts.termsDigest, state: 'completed', outputDigest }
  return core.documents.check(core.lineage.latest(entry.peer), (worker) => ({
    receipt,
    worker,
    subject: verifyReceipt(receipt, worker, expected),
  }))
}

async function healOne(ledger: Ledger, known: Entry): Promise<void> {
  const { core } = ledger
  const { id, task, peer } = known
  const result = await call(ledger, peer, 'receipt', { entry: id })
  const answer = readShape(Answer, result, "the peer's answer", 'bad_signature')
  if (answer.state === 'running') return
  const proven = 'receipt' in answer ? await prove(ledger, known, answer.receipt) : undefined
  await core.transact(async (work) => {
    const entry = await work.get<Entry>(entryKey(id))
    if (entry?.state !== 'unknown') return
    // A worker that gave a result which its receipt did not match is not paid for sending the receipt alone.
    const state = proven === undefined ? 'void' : entry.code === 'bad_signature' ? 'disputed' : 'owed'
    change(work, entry, { state, knownAt: parseTime(proven?.subject.finishedAt) ?? 0 })
    if (proven !== undefined)
      await keepReceipt(core, work, id, proven.receipt, proven.worker.digest, () => proven.worker.json)
    work.audit('ledger.healed', { task, peer, state })
    work.event('ledger.healed', { entry: id, peer, state })
  })
}

/** Asks the worker about each task whose outcome never came. What it cannot prove, or be asked, stays unknown. */
export async function heal(ledger: Ledger, peer: string): Promise<void> {
  const { core } = ledger
  if ((await countEntries(core, peer, (state) => state === 'unknown')) === 0) return
  for await (const entry of openEntries(core, peer)) {
    try {
      if (entry.state === 'unknown') await healOne(ledger, entry)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      core.log.info('ledger.unhealed', { task: entry.task, peer, code: error.code })
      if (error.code !== 'bad_signature') return
    }
  }
}
