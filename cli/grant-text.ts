import { type Command, InvalidArgumentError } from 'commander'
import type { InputOf, OutputOf } from '../client/calls.ts'
import { advise } from './advice.ts'
import { collect, duration } from './arguments.ts'
import { fields, note, printable, table } from './print.ts'
import { glimpse } from './record-text.ts'

type Grant = OutputOf<'grants.show'>
export type Actions = NonNullable<InputOf<'memory.share'>['actions']>

// Written out, since the proposal's schema would add its library to the start of every command.
const ACTIONS = ['read', 'export', 'write', 'forget', 'delegate']

export function actions(text: string, earlier: Actions = []): Actions {
  const named = text.split(/[\s,]+/).filter(Boolean)
  if (named.length > 0 && named.every((one) => ACTIONS.includes(one)))
    return [...new Set([...earlier, ...(named as Actions)])]
  throw new InvalidArgumentError(`Write some of ${ACTIONS.join(',')}. Following takes export.`)
}

export interface TermFlags {
  can?: Actions
  for?: string
  require?: string[]
  purpose?: string
}

export function withTerms(command: Command, usualActions: string, usualSpan: string): Command {
  return command
    .option('--can <actions>', `some of ${ACTIONS.join(',')} (default: ${usualActions})`, actions)
    .option('--for <duration>', `how long it lasts (default: ${usualSpan})`, duration)
    .option(
      '--require <who>',
      'what the holder must be at every use, such as credential:Partner@ISSUER; repeatable',
      collect,
    )
}

export function readTerms<Flags extends TermFlags>({
  can,
  ...rest
}: Flags): Omit<Flags, 'can'> & { actions?: Actions } {
  return { ...rest, actions: can }
}

/** Enough for the commands that take an id. */
export const shortId = (id: string): string => id.slice(0, 18)

export function grantText(grant: Grant): string {
  const { id, state, role, space, owner, issuer, audience, expiresAt, reason, delivery, deliveryNote } = grant
  const isRequest = state === 'requested' || state === 'denied'
  const facts = fields({
    [isRequest ? 'request' : 'grant']: id,
    state: reason === undefined ? state : `${state}: ${reason}`,
    space: role === 'given' ? space : `${space}, of ${owner}`,
    [isRequest ? 'asked by' : 'holder']: role === 'held' ? 'this node' : audience,
    'passed on by': grant.parent && `${issuer}, under ${grant.parent}`,
    can: grant.actions.join(', '),
    for: grant.for,
    [isRequest ? 'lapses' : 'until']: reason === undefined ? expiresAt : undefined,
    'ends with task': grant.task,
    requires: grant.require?.join(' and '),
    purpose: grant.purpose,
    delivery: delivery && DELIVERIES[delivery] + (deliveryNote === undefined ? '' : `: ${deliveryNote}`),
  })
  const shown = grant.credentials?.map(
    ({ type = 'unreadable', issuer: by = 'nobody', valid, reason: why }) =>
      `  ${printable(`${type} from ${by}: ${valid ? 'valid' : `not valid, ${why}`}`)}`,
  )
  return shown?.length ? [facts, 'credentials shown', ...shown].join('\n') : facts
}

const DELIVERIES = {
  taken: 'the peer took it',
  refused: 'the peer did not take it',
  pending: 'the peer has not answered yet',
}

/** What the operator should know of a grant that its holder has not taken. */
export function noteDelivery({ delivery }: Grant): void {
  if (delivery === 'refused')
    note('The grant holds all the same: the peer finds it as soon as it names this node, as with --from.')
  if (delivery === 'pending') note('The grant holds already, and the peer is told once it can be reached.')
}

export function previewText(
  page: OutputOf<'grants.preview'>,
  can: Actions = page.actions ?? ['read'],
): string {
  if (!can.includes('read') && !can.includes('export')) return 'The peer would see no record.'
  const seen = table(page, 'The peer would see no record.', ['KEY', 'REV', 'CHANGED', 'TEXT'], (one) => [
    one.key,
    one.revision,
    one.updatedAt.slice(0, 10),
    (one.supersededBy ? '(superseded) ' : '') + glimpse(one),
  ])
  const lineage = advise(
    `With export it also gets every commit, as "anp-node state log" shows them: all keys ever written, but no earlier content.`,
  )
  return [
    seen,
    '',
    'It sees their metadata too (--json), and whatever is added while the grant lasts.',
    ...(can.includes('export') ? [lineage] : []),
  ].join('\n')
}

/** What a task's requester shares. */
export function sharedText({ grants }: Pick<OutputOf<'tasks.get'>, 'grants'>): string | undefined {
  return grants
    ?.map(({ id, space, actions: can }) => `${space} (${can.join(',')}; ${shortId(id)})`)
    .join(', ')
}
