import { z } from 'zod'
import { digestOf } from '../did/digest.ts'
import type { DidDocument } from '../did/document.ts'
import type { Json, JsonObject } from '../did/json.ts'
import { quote, Refusal } from '../did/refusal.ts'
import { Shown } from './credential-rule.ts'
import { Price } from './price.ts'
import { AnyJson, AnyObject, Did, Digest, Name, readShape, Time } from './shape.ts'

/** A length of time in a statement: ISO 8601, in whole seconds. */
export const Span = z.string().regex(/^PT[1-9]\d{0,8}S$/, 'must be 1 to 999999999 seconds, as in PT60S')

export function toSpan(ms: number): string {
  return `PT${Math.ceil(ms / 1000)}S`
}

export function spanMs(span: string): number {
  return Number(span.slice(2, -1)) * 1000
}

/** An offer as others see it. It never shows the handler or who is admitted. */
export const Capability = z.object({
  id: Name,
  name: z.string(),
  description: z.string(),
  intentTags: z.array(z.string()),
  requiresHumanAuthorization: z.boolean(),
  price: Price,
  deadline: Span,
  inputSchema: AnyJson.optional(),
  outputSchema: AnyJson.optional(),
})
export type Capability = z.output<typeof Capability>

export const Terms = z.object({
  type: z.literal('Terms'),
  version: z.literal('1'),
  issuer: Did,
  worker: Did,
  requester: Did,
  capability: Name,
  inputSchemaDigest: Digest.nullable(),
  outputSchemaDigest: Digest.nullable(),
  price: Price,
  /** How long the worker may take, from the moment it accepts a task. */
  deadline: Span,
  validUntil: Time,
  /** The worker's own, where the requester asked for any. */
  credentials: Shown,
  proof: AnyObject,
})
export type Terms = z.output<typeof Terms>

type Conditions = Pick<
  Terms,
  'capability' | 'inputSchemaDigest' | 'outputSchemaDigest' | 'price' | 'deadline'
>

function schemaDigest(schema: Json | undefined): string | null {
  return schema === undefined ? null : digestOf(schema)
}

/** The part of the terms that comes from the offer. */
export function conditionsOf({ id, inputSchema, outputSchema, price, deadline }: Capability): Conditions {
  return {
    capability: id,
    inputSchemaDigest: schemaDigest(inputSchema),
    outputSchemaDigest: schemaDigest(outputSchema),
    price,
    deadline,
  }
}

export function hasConditions(terms: Conditions, conditions: Conditions): boolean {
  return (
    terms.capability === conditions.capability &&
    terms.inputSchemaDigest === conditions.inputSchemaDigest &&
    terms.outputSchemaDigest === conditions.outputSchemaDigest &&
    terms.price === conditions.price &&
    terms.deadline === conditions.deadline
  )
}

/** Checks that `worker` signed these terms for this requester and capability. */
export function verifyTerms(
  signed: JsonObject,
  worker: DidDocument,
  requester: string,
  capability: string,
): Terms {
  const terms = readShape(Terms, signed, 'the terms', 'bad_signature')
  worker.verify(signed, 'the statement of terms')
  // Citing terms agrees to all of them, so a condition that this version cannot read must not pass unseen.
  const unknown = Object.keys(signed).find(
    (member) => !Object.hasOwn(Terms.shape, member) && !member.startsWith('x_'),
  )
  if (unknown !== undefined) {
    throw new Refusal('unsupported', `the terms hold ${quote(unknown)}, which this version cannot read`, {
      hint: 'Upgrade anp-node.',
    })
  }
  const parties = terms.issuer === worker.did && terms.worker === worker.did && terms.requester === requester
  if (!parties || terms.capability !== capability) {
    throw new Refusal('bad_signature', 'the terms name another worker, requester or capability')
  }
  return terms
}
