import { raiseWatermark } from '../retention.ts'
import { type Reader, readJson } from '../store/store.ts'
import type { Work } from '../work.ts'

/**
 * A stretch below the watermark, without its ends, from which no nonce was pruned. Requests served while
 * the clock was weeks ahead lift the mark that far, and the gate would otherwise stay shut for those weeks.
 */
type Gap = [fromMs: number, toMs: number]

const WATERMARK = 'retention/nonces'
const GAPS = 'retention/nonce-gaps'
// Forgetting a gap only refuses more, so just the last few wide ones are kept.
const MIN_GAP_MS = 3_600_000
const MAX_GAPS = 64

const isInside = ([fromMs, toMs]: Gap, ms: number): boolean => fromMs < ms && ms < toMs

/** Whether the nonce of a proof made at this time could have been used and then forgotten. */
export async function mayBePruned(store: Reader, createdMs: number): Promise<boolean> {
  if (createdMs > Number((await store.get(WATERMARK)) ?? 0)) return false
  return !(await readJson<Gap[]>(store, GAPS))?.some((gap) => isInside(gap, createdMs))
}

/** Called in the work that deletes the nonces of proofs made at these times. */
export async function markPruned(work: Work, times: number[]): Promise<void> {
  const mark = (await work.get<number>(WATERMARK)) ?? 0
  const latest = Math.max(...times)
  let gaps: Gap[] = [...((await work.get<Gap[]>(GAPS)) ?? []), [mark, latest]]
  for (const ms of new Set(times)) {
    const split = (gap: Gap): Gap[] =>
      isInside(gap, ms)
        ? [
            [gap[0], ms],
            [ms, gap[1]],
          ]
        : [gap]
    gaps = gaps.flatMap(split).filter(([fromMs, toMs]) => toMs - fromMs >= MIN_GAP_MS)
  }
  work.put(GAPS, gaps.slice(-MAX_GAPS))
  await raiseWatermark(work, WATERMARK, latest)
}

/** For a store that has lost nonces: no proof made until then is taken. */
export async function markAllPruned(work: Work, untilMs: number): Promise<void> {
  work.delete(GAPS)
  await raiseWatermark(work, WATERMARK, untilMs)
}
