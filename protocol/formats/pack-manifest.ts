// The one part of a pack that a node makes itself.
import { z } from 'zod'
import { keyDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { keyParty, type Signer } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { AnyObject, Did, Time } from '../shape.ts'

export const TYPE = 'AnpNodePack'

/** What a publisher says of a pack, beside who it is and when. */
export const PackFacts = z.object({
  space: z.string().max(600),
  checksums: z.string().regex(/^[\da-f]{64}$/),
  records: z.int().min(0),
  tombstones: z.int().min(0),
})
export type PackFacts = z.output<typeof PackFacts>

export const Manifest = PackFacts.extend({
  type: z.literal(TYPE),
  version: z.literal('1', 'is newer than this anp-node reads'),
  publisher: Did,
  createdAt: Time,
  documents: z.array(AnyObject),
})

export function signManifest(
  facts: PackFacts,
  { did, signer }: { did: string; signer: Signer },
  documents: JsonObject[],
  nowMs: number,
): Promise<JsonObject> {
  return addProof(
    { type: TYPE, version: '1', publisher: did, createdAt: timestamp(nowMs), ...facts, documents },
    signer,
    nowMs,
  )
}

/** A publisher that is only a key, for a pack that no node made. */
export function keyPublisher(seed: Uint8Array): {
  did: string
  sign: (facts: PackFacts) => Promise<JsonObject>
} {
  const { did, signer } = keyParty(seed)
  return { did, sign: (facts) => signManifest(facts, { did, signer }, [keyDocument(did)], Date.now()) }
}
