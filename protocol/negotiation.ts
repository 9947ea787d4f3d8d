import { z } from 'zod'
import { Asks, Shown } from './credential-rule.ts'
import { AnyObject } from './shape.ts'
import { AttachmentLimits } from './task-files.ts'
import { Capability } from './terms.ts'

export const CORE_PROFILE = 'anp.core.binding.v1'
export const NEGOTIATION_PROFILE = 'anp.meta.negotiation.v1'
export const DISCOVERY_PROFILE = 'anpnode.discovery.v1'

const Words = z.array(z.string().max(256)).max(64)

export const Intent = z.object({
  name: z.string().max(256).optional(),
  description: z.string().max(4000).optional(),
  intentTags: Words.optional(),
})
export type Intent = z.output<typeof Intent>

export const NegotiateBody = z.object({
  intent: Intent,
  negotiation_id: z.string().max(256).optional(),
  mode: z.string().optional(),
  requiredCapabilities: Words.optional(),
  callerCapabilities: z.object({ supportedProfiles: Words.optional() }).optional(),
  constraints: z.object({ requiredSecurityProfile: z.string().optional() }).optional(),
  credentials: Shown,
  /** What the worker is to prove of itself, in its terms. */
  x_require: Asks.optional(),
})
export type NegotiateBody = z.output<typeof NegotiateBody>

/** The members of a negotiation's result that a requester reads. */
export const NegotiateResult = z.object({
  x_candidates: z.array(Capability),
  x_terms: AnyObject.optional(),
  x_attachments: AttachmentLimits.optional(),
})

let segmenter: Intl.Segmenter | undefined

// Node 20 copies the whole input into each segment, so one long intent would take gigabytes.
const PIECE = /\S{1,256}/gu
// More than any intent holds, unless it is made of ligatures that NFKC expands eighteenfold.
const MAX_TEXT_LENGTH = 32_768

// A segmenter also finds the words of Chinese and Japanese. Single Latin letters and pairs say nothing.
function wordsOf(...texts: (string | undefined)[]): string[] {
  const words = (segmenter ??= new Intl.Segmenter('und', { granularity: 'word' }))
  const text = texts.join(' ').normalize('NFKC').toLowerCase().replace(/[_.-]/g, ' ')
  return (text.slice(0, MAX_TEXT_LENGTH).match(PIECE) ?? [])
    .flatMap((piece) => [...words.segment(piece)])
    .filter(
      ({ isWordLike, segment }) => isWordLike && !/^([a-z]{1,2}|the|and|for|with|this|that)$/.test(segment),
    )
    .map(({ segment }) => segment)
}

// Counting a shared stem lets "translation" find "translate" without a stemmer for each language.
const stem = (word: string): string => word.replace(/s$/, '').slice(0, 5)

/** The capabilities that share a word with the intent, best first. An intent without words matches all. */
export function rankCandidates(intent: Intent, capabilities: Capability[]): Capability[] {
  const { name, description, intentTags = [] } = intent
  const wanted = new Set(wordsOf(name, description, ...intentTags).map(stem))
  const hits = (words: string[]): number =>
    [...new Set(words.map(stem))].filter((word) => wanted.has(word)).length
  return capabilities
    .map((capability) => ({
      capability,
      score:
        (capability.id === name ? 100 : 0) +
        3 * hits(wordsOf(capability.id, ...capability.intentTags)) +
        hits(wordsOf(capability.description)),
    }))
    .filter(({ score }) => score > 0 || wanted.size === 0)
    .sort((a, b) => b.score - a.score)
    .map(({ capability }) => capability)
}
