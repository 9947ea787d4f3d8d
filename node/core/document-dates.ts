import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Base } from './core.ts'

export const DATE_PREFIX = 'document-date/'
export const dateKey = (did: string): string => DATE_PREFIX + hashText(did)

/** Refuses a document older than the stored date or the `cached` one, since it may list a retired key. */
export async function checkDate(
  { clock, settings, transact }: Base,
  { did, signedAtMs }: DidDocument,
  cached: () => DidDocument | undefined,
  isKnown: boolean,
): Promise<void> {
  if (signedAtMs === undefined) return
  if (signedAtMs > clock.now() + settings.limits.clockAhead) {
    throw new Refusal('did_unresolvable', `the document of ${did} is dated in the future; check both clocks`)
  }
  await transact(async (work) => {
    const key = dateKey(did)
    const stored = (await work.get<number>(key)) ?? 0
    if (signedAtMs < Math.max(stored, cached()?.signedAtMs ?? 0)) {
      throw new Refusal('did_unresolvable', `the document of ${did} is older than one already seen`)
    }
    // Strangers can make DIDs without end, so theirs are remembered only while they are cached.
    if (signedAtMs > stored && (stored > 0 || isKnown)) work.put(key, signedAtMs)
  })
}
