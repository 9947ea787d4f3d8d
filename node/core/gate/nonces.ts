import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Base } from '../core.ts'
import { pages, sortable } from '../store/store.ts'
import type { Work } from '../work.ts'
import { markPruned, mayBePruned } from './pruned-nonces.ts'

const PREFIX = 'nonce/'
// Nonces are filed under the time of their proof, so that old ones form a range and need no index.
const BUCKET_MS = 10 * 60_000

const bucketOf = (ms: number): number => Math.floor(ms / BUCKET_MS)

/** Refuses a nonce that has been used. The returned function spends it, in the same work. */
export async function checkNonce(
  base: Base,
  work: Work,
  { sender, nonce, input }: { sender: string; nonce: string; input: { created: number } },
): Promise<() => void> {
  const { proofAge, clockAhead } = base.settings.limits
  const name = hashText(`${sender} ${nonce}`)
  const createdMs = input.created * 1000
  const keyIn = (bucket: number): string => `${PREFIX}${sortable(bucket)}/${name}`
  const last = bucketOf(Math.max(createdMs, work.now + clockAhead))
  for (let bucket = bucketOf(Math.min(createdMs, work.now - proofAge)); bucket <= last; bucket++) {
    if ((await work.getText(keyIn(bucket))) !== undefined) {
      throw new Refusal('replayed', 'this nonce has been used; sign each attempt afresh')
    }
  }
  // Read after the nonces: pruning raises the mark in the commit that deletes them.
  if (await mayBePruned(base.store, createdMs)) {
    throw new Refusal('clock_skew', 'the signature is older than the nonces that are kept; check both clocks')
  }
  return () => work.putText(keyIn(bucketOf(createdMs)), String(createdMs))
}

export async function pruneNonces({ store, settings, transact, jobs }: Base, nowMs: number): Promise<void> {
  const before = PREFIX + sortable(bucketOf(nowMs - settings.limits.proofAge - 1000))
  for await (const page of pages(store, { prefix: PREFIX, before })) {
    if (jobs.signal.aborted) return
    await transact(async (work) => {
      for (const [key] of page) work.delete(key)
      await markPruned(
        work,
        page.map(([, createdMs]) => Number(createdMs)),
      )
    })
  }
}
