import { type Command, InvalidArgumentError } from 'commander'
import type { InputOf, OutputOf } from '../client/calls.ts'
import { advise } from './advice.ts'
import { collect, duration, readText } from './arguments.ts'
import { fields, note, printable, table } from './print.ts'
import { glimpse } from './record-text.ts'

type Grant = OutputOf<'grants.show'>
export type Actions = NonNullable<InputOf<'memory.share'>['actions']>

// Written out, since the proposal's schema would add its library to the start of each command that loads this.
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

export async function readTerms<Flags extends TermFlags>({
  can,
  ...rest
}: Flags): Promise<Omit<Flags, 'can'> & { actions?: Actions }> {
  return { ...rest, purpose: rest.purpose && (await readText(rest.purpose)).trim(), actions: can }
}

/** Enough for the commands that take an id. */
export const shortId = (id: string): string => id.slice(0, 18)

const isRequest = ({ state }: Grant): boolean => state === 'requested' || state === 'denied'

export function grantText(grant: Grant): string {
  const { id, state, role, space, owner, issuer, audience, expiresAt, reason } = grant
  const facts = fields({
    [isRequest(grant) ? 'request' : 'grant']: id,
    state: reason === undefined || reason === `it was ${state}` ? state : `${state}: ${reason}`,
    space: role === 'given' ? space : `${space}, of ${owner}`,
    [isRequest(grant) ? 'asked by' : 'holder']: role === 'held' ? 'this node' : audience,
    'passed on by': grant.parent && `${issuer}, under ${grant.parent}`,
    can: grant.actions.join(', '),
    for: grant.for,
    [isRequest(grant) ? 'lapses' : 'until']: state === 'revoked' ? undefined : expiresAt,
    'ends with task': grant.task,
    requires: grant.require?.join(' and '),
    purpose: grant.purpose,
    delivery: deliveryText(grant),
  })
  const shown = grant.credentials?.map(
    ({ type = 'unreadable', issuer: by = 'nobody', valid, reason: why }) =>
      `  ${printable(`${type} from ${by}: ${valid ? 'valid' : `not valid, ${why}`}`)}`,
  )
  return shown?.length ? [facts, 'credentials shown', ...shown].join('\n') : facts
}

/** Which side hears of it. A grant that was passed on is told to its holder, and its end to the owner. */
function addresseeOf({ role, reason, audience, owner }: Grant): string {
  return role === 'given' || (role === 'passed' && reason === undefined) ? audience : owner
}

// One that is being tried has a note of why it has not answered.
const hasNoAddress = (grant: Grant): boolean =>
  addresseeOf(grant).startsWith('did:key:') && grant.deliveryNote === undefined

function deliveryText(grant: Grant): string | undefined {
  const { delivery, deliveryNote, reason } = grant
  const isEnd = reason !== undefined
  if (delivery === undefined) return undefined
  if (delivery === 'taken') return isEnd ? 'the peer has been told' : 'the peer took it'
  if (delivery === 'pending' && hasNoAddress(grant)) return 'none, since a did:key node has no address'
  if (delivery === 'pending') return `the peer has not answered yet${deliveryNote ? `: ${deliveryNote}` : ''}`
  // The peer's words are quoted, since "this node" in them is not ours.
  return `the peer did not take ${isEnd ? 'the notice' : 'it'}${deliveryNote ? `: "${deliveryNote}"` : ''}`
}

/** What the operator should know of a grant that its holder has not taken. */
export function noteDelivery(grant: Grant): void {
  const { delivery, owner } = grant
  if (delivery === 'refused' || (delivery === 'pending' && hasNoAddress(grant)))
    note(`The grant holds all the same. The peer reads with: anp-node memory list --from ${owner}`)
  if (delivery === 'refused')
    note(`To be told of this node's grants, it runs: anp-node allow grants ${grant.issuer}`)
  else if (delivery === 'pending' && !hasNoAddress(grant))
    note('The grant holds already, and the peer is told once it can be reached.')
}

/** The other side of a grant or a request, for a table. */
export function peerText(grant: Grant, names: Map<string, string>): string {
  const { role, parent } = grant
  const [owner, audience] = [grant.owner, grant.audience].map((did) => names.get(did) ?? did)
  if (isRequest(grant)) return role === 'held' ? `asked of ${owner}` : `asked by ${audience}`
  return (role === 'held' ? `from ${owner}` : `to ${audience}`) + (parent ? ', passed on' : '')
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
    `With export it also gets every commit, as "anp-node state log --space ${page.space}" shows them: all keys ever written, but no earlier content.`,
  )
  return [
    seen,
    '',
    'It sees their metadata too (--json), and whatever is added while the grant lasts.',
    ...(can.includes('export') ? [printable(lineage)] : []),
  ].join('\n')
}

/** What a task's requester shares. */
export function sharedText({ grants }: Pick<OutputOf<'tasks.get'>, 'grants'>): string | undefined {
  return grants
    ?.map(({ id, space, actions: can }) => `${space} (${can.join(',')}; ${shortId(id)})`)
    .join(', ')
}
