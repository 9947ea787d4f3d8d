import type { Settings } from '../../config/settings.ts'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { parseTime, wholeSeconds } from '../../did/time.ts'
import type { Facts } from '../core/work.ts'
import { type Draft, keyIdOf, signDraft } from './keys/ceremony.ts'
import type { Keyring } from './keys/keyring.ts'
import { draftDocument, draftLast, type Outline } from './own-document.ts'
import { outlineOf, type Published } from './published.ts'

type Part = 'document' | 'afterGrace' | 'last'

/** A new identity for the node, which takes effect once every draft of it is signed. */
export interface Change {
  /** The digest of the identity that it replaces. */
  base: string
  did: string
  url: string
  source: string
  /** For a move: the public port after it and before it. */
  ports?: { next: number | undefined; before: number | undefined } | undefined
  graceMs: number
  drafts: { [Name in Part]?: Draft }
  signed: { [Name in Part]?: JsonObject }
  audit?: [type: string, facts: Facts]
  /** Whether peers should hear of it at once, and not at their next look-up. */
  isUrgent?: boolean
}

export const sourceOf = (outline: Outline, form: Settings['documentProof']): string =>
  digestOf([draftDocument({ ...outline, retiring: undefined }), form])

/** The end of a grace period changes neither of these, so it voids no change that is waiting for the root. */
export const baseOf = (published: Published | undefined): string =>
  digestOf([published?.source ?? null, published?.last ?? null])

/** What the root must sign to get from one identity to the next. Without `next`, the DID is deactivated. */
export function planChange(
  before: Published | undefined,
  next: Outline | undefined,
  { form, nowMs, graceMs = 0 }: { form: Settings['documentProof']; nowMs: number; graceMs?: number },
): Change {
  const old = before && outlineOf(before)
  const target = (next ?? old) as Outline
  const latest = (before?.grace?.document ?? before?.document)?.proof as JsonObject | undefined
  // Peers refuse a document older than one that they have seen, so a clock set back must not date it.
  const atMs = Math.max(nowMs, (parseTime(latest?.created) ?? 0) + 1000)
  const draft = (document: JsonObject, { keys }: Outline, laterMs = 0): Draft => ({
    document,
    rootKey: keys.root,
    created: wholeSeconds(atMs + laterMs),
    form,
  })
  const drafts: Change['drafts'] = {}
  if (next !== undefined) drafts.document = draft(draftDocument(next), next)
  if (next?.retiring !== undefined) {
    drafts.afterGrace = draft(draftDocument({ ...next, retiring: undefined }), next, 1000)
  }
  if (old !== undefined && old.did !== next?.did) {
    const heir = next && (next.url === old.url ? { successorDid: next.did } : { movedTo: next.did })
    drafts.last = draft(draftLast(old, heir), old)
  }
  const { did, url } = target
  return { base: baseOf(before), did, url, source: sourceOf(target, form), graceMs, drafts, signed: {} }
}

export function unsignedParts({ drafts, signed }: Change): [Part, Draft][] {
  return (Object.entries(drafts) as [Part, Draft][]).filter(([part]) => signed[part] === undefined)
}

/** Signs the drafts whose root is at hand. */
export async function signWith(keyring: Keyring, change: Change): Promise<void> {
  for (const [part, draft] of unsignedParts(change)) {
    const root = keyring.signer('root', draft.rootKey, keyIdOf(draft))
    if (root !== undefined) change.signed[part] = await signDraft(draft, root)
  }
}

/** The identity after a change that is fully signed. */
export function afterChange(before: Published | undefined, change: Change, nowMs: number): Published {
  const { did, url, source, ports, graceMs } = change
  const { document, afterGrace, last } = change.signed
  if (document === undefined) return { ...(before as Published), grace: undefined, last }
  const former = [...(before?.former ?? [])]
  if (before !== undefined && last !== undefined) {
    const port = ports?.before === ports?.next ? undefined : ports?.before
    former.push({ did: before.did, url: before.url as string, port, document: last })
  }
  const grace = afterGrace && { untilMs: nowMs + graceMs, document: afterGrace }
  return { did, url, port: ports?.next ?? before?.port, source, document, grace, former }
}
