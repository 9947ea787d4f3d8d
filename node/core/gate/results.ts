import { hashText } from '../../../did/digest.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { parseTime } from '../../../did/time.ts'
import { toRpcError } from '../../../protocol/errors.ts'
import type { Base } from '../core.ts'
import { OPERATION_WATERMARK } from '../retention.ts'
import { type Entry, pages, type Reader, readJson, type Store } from '../store/store.ts'
import { EXPIRY_PREFIX, keptBy, type Work } from '../work.ts'
import type { Call } from './method.ts'

export type Outcome = { result: Json } | { error: JsonObject }

type Stored = Outcome & { meaning: string }

const RESULT_PREFIX = 'result/'

export function resultKey({ envelope: { method, meta } }: Call<unknown>): string {
  return (
    RESULT_PREFIX + hashText(JSON.stringify([meta.sender_did, meta.target?.did, method, meta.operation_id]))
  )
}

/** How long after a request a copy of it could still pass the gate, with as much again to spare. */
export function briefMs({ settings: { limits } }: Base): number {
  return 2 * (limits.proofAge + limits.clockAhead)
}

/** What an earlier attempt at this operation came to, if there was one. */
export async function findOutcome(
  base: Base,
  work: Work,
  key: string,
  call: Call<unknown>,
): Promise<Outcome | undefined> {
  const stored = await work.get<Stored>(key)
  if (stored !== undefined) {
    if (stored.meaning === call.meaning) return stored
    throw new Refusal(
      'idempotency_conflict',
      'this operation_id was used for another request; choose a new one',
    )
  }
  const watermark = await base.store.get(OPERATION_WATERMARK)
  if (watermark !== undefined && firstSentMs(call, work) <= Number(watermark)) {
    throw new Refusal('stale', 'the operation is older than the results that are kept (limits.retention)')
  }
  return undefined
}

/**
 * A refusal is kept only while copies of its request may be in flight. That is enough for the sender to
 * rely on it, and strangers cannot fill the store with them.
 */
export function keepOutcome(
  base: Base,
  work: Work,
  key: string,
  call: Call<unknown>,
  outcome: Outcome,
): void {
  const stored: Stored = {
    meaning: call.meaning,
    ...('error' in outcome ? { error: withoutAsks(outcome.error) } : outcome),
  }
  if (call.brief || 'error' in outcome) work.keep(key, stored, briefMs(base))
  else
    work.keep(
      key,
      stored,
      base.settings.limits.retention,
      String(Math.min(firstSentMs(call, work), work.now)),
    )
}

/**
 * For a restore: refuses each operation that only the `later` store has served, since what it did is lost and must not
 * be done again. The watermark alone would miss those that a clock dated after the restore.
 */
export async function refuseLost(later: Reader, restored: Store): Promise<void> {
  const error = toRpcError(
    new Refusal('stale', 'the operation was served, and lost when its node was restored from a backup'),
  )
  for await (const page of pages(later, { prefix: EXPIRY_PREFIX })) {
    const put: Entry[] = []
    for (const expiry of page) {
      const key = keptBy(expiry[0])
      if (!key.startsWith(RESULT_PREFIX) || (await restored.get(key)) !== undefined) continue
      const stored = await readJson<Stored>(later, key)
      if (stored === undefined) continue
      put.push(expiry, [key, JSON.stringify('error' in stored ? stored : { meaning: stored.meaning, error })])
    }
    await restored.commit({ put })
  }
}

// A large set of issuers would let strangers store far more than they sent.
function withoutAsks(error: JsonObject): JsonObject {
  const data = error.data as { details: JsonObject }
  const { required: _required, ...details } = data.details
  return { ...error, data: { ...data, details } }
}

function firstSentMs({ envelope }: Call<unknown>, work: Work): number {
  return parseTime(envelope.meta.created_at) ?? work.now
}
