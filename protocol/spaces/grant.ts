import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { isCredentialRule, parseCredentialRule, SET_PREFIX } from '../credential-rule.ts'
import { readGroupRule } from '../rules.ts'
import { Did, Digest, Time } from '../shape.ts'
import { TaskId } from '../task.ts'
import { SpaceName } from './name.ts'
import { ACTIONS, type Action, type Operation } from './proposal.ts'

export const Actions = z
  .array(z.enum(ACTIONS, { error: `must be one of ${ACTIONS.join(', ')}` }))
  .min(1, 'must name an action')
  .max(ACTIONS.length)

/** In one order and once each, so that equal rights are spelled alike. */
export const inOrder = (actions: readonly Action[]): Action[] =>
  ACTIONS.filter((one) => actions.includes(one))

export const Purpose = z.string().min(1).max(500)

function isRule(text: string): boolean {
  try {
    return isCredentialRule(text)
      ? parseCredentialRule(text) !== undefined
      : readGroupRule(text) === text || Did.safeParse(text).success
  } catch (error) {
    if (error instanceof Refusal) return false
    throw error
  }
}

/** A set of issuers means something only to the node that keeps it. */
export const namesSet = (rule: string): boolean =>
  isCredentialRule(rule) && parseCredentialRule(rule).issuer.startsWith(SET_PREFIX)

export const MAX_RULES = 8

/**
 * Lets a DID act on one space. It needs no proof of its own: it counts only once a commit names its digest, and so
 * no change of keys touches it. A member that a reader does not know may be a limit, so none is allowed.
 */
export const Grant = z.strictObject({
  type: z.literal('Grant'),
  version: z.literal('1'),
  issuer: Did,
  audience: Did,
  /** The space's writer, and its name for the space. */
  owner: Did,
  space: Digest,
  name: z.string().refine((name) => SpaceName.safeParse(name).data === name, 'must be the name of a space'),
  actions: Actions,
  issuedAt: Time,
  expiresAt: Time,
  purpose: Purpose.optional(),
  /** The audience must meet each of them, at every use. */
  require: z.array(z.string().max(2048).refine(isRule, 'must be a rule')).max(MAX_RULES).optional(),
  /** The owner's task with which it ends. */
  task: TaskId.optional(),
  /** The grant under which it is passed on. */
  parent: Digest.optional(),
  /** The request that it answers. */
  request: Digest.optional(),
  nonce: z.string().min(1).max(64),
})
export type Grant = z.output<typeof Grant>

export const grantId = (grant: Grant): string => digestOf(grant)

/** All that the lineage holds of a grant. */
export function grantOperation(grant: Grant): Extract<Operation, { op: 'grant' }> {
  const { audience, actions, expiresAt } = grant
  return { op: 'grant', grant: grantId(grant), audience, actions, expiresAt }
}

/** The limit of `parent` that a grant passed on under it has dropped. The kernel sees to actions and expiry. */
export function findDroppedLimit(parent: Grant, child: Grant): string | undefined {
  if (child.space !== parent.space || child.name !== parent.name || child.owner !== parent.owner)
    return 'its space'
  if (child.task !== parent.task) return 'the task that it ends with'
  const rule = parent.require?.find((one) => !child.require?.includes(one))
  return rule && `the rule ${rule}`
}

export interface Wish {
  name: string
  actions: Action[]
  purpose: string
  seconds?: number | undefined
}

/** Another wish has another id, so that none can change between an operator's reading and approving it. */
export function requestId(asker: string, owner: string, { name, actions, purpose, seconds }: Wish): string {
  return digestOf({ type: 'GrantRequest', version: '1', asker, owner, name, actions, purpose, seconds })
}
