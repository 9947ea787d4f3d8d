import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { NegotiateResult } from '../../../protocol/negotiation.ts'
import { readShape } from '../../../protocol/shape.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import { conditionsOf, hasConditions, verifyTerms } from '../../../protocol/terms.ts'
import { type Checks, demand, given, NotOffered, once } from '../check.ts'
import { call, needsProfile, type Request, refuses } from '../envelopes.ts'
import { documentOf } from '../subject.ts'
import { INQUIRY, inquiry } from './core.ts'

const Result = z.object({
  negotiationId: z.string().min(1),
  status: z.enum(['accepted', 'rejected', 'needs_more_information']),
})

export const termsRequest = (name: string, more: JsonObject = {}): Request => ({
  ...INQUIRY,
  body: { intent: { name }, requiredCapabilities: [name], ...more },
})

/** Those of the offer that was set aside for these checks. */
export const termsOf = once(async (subject) => {
  const { offer: name, core } = subject
  await needsProfile(subject, TASK_PROFILE)
  await given(inquiry(subject), 'core.origin')
  const result = await call(subject, termsRequest(name)).catch((error: unknown) => {
    if (!(error instanceof WireRefusal) || !/^(not_found|forbidden|credential_)/.test(error.code)) throw error
    throw new NotOffered(
      `no offer named ${name} admits this node. Its operator can add one: anp-node offer add ${name} --exec cat --unlisted --allow ${core.self.did}`,
    )
  })
  const {
    x_terms: signed,
    x_candidates: [offer],
  } = readShape(NegotiateResult, result, 'its answer')
  demand(signed !== undefined && offer !== undefined, 'it gave no terms')
  const terms = verifyTerms(signed, await documentOf(subject), core.self.did, name)
  demand(hasConditions(terms, conditionsOf(offer)), 'the terms are not those of the offer that it described')
  demand(Date.parse(terms.validUntil) > core.clock.now(), 'the terms have already lapsed')
  return { terms, digest: digestOf(signed) }
})

export const negotiation: Checks = {
  result: {
    title: 'A negotiation has an id and a status',
    clause: 'ANP-06, the result',
    run: async (subject) =>
      readShape(Result, (await given(inquiry(subject), 'core.origin')).result, 'its answer'),
  },
  mode: {
    title: 'A mode that it lacks is refused',
    clause: 'ANP-06, errors',
    async run(subject) {
      await given(inquiry(subject), 'core.origin')
      await refuses(
        call(subject, { ...INQUIRY, body: { ...INQUIRY.body, mode: 'unheard_of' } }),
        'an unknown mode',
        1602,
        1003,
      )
    },
  },
  terms: {
    title: 'Its terms are signed, and are those of the offer',
    clause: 'anp-node protocol.md#negotiation-and-terms',
    run: termsOf,
  },
}
