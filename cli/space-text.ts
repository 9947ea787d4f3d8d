import type { OutputOf } from '../client/calls.ts'
import type { Context } from './context.ts'
import { fields, note } from './print.ts'

type SpaceView = OutputOf<'spaces.show'>

export const PROGRESS_WAIT = '1s'

function progressOf({ seq, copy, handoff }: SpaceView): string | undefined {
  if (copy === undefined) return handoff && handoffText(handoff)
  if (copy.latest === undefined) return 'waiting for the first commits'
  return `verified ${seq + 1} of ${copy.latest + 1} commits (${Math.floor((100 * (seq + 1)) / (copy.latest + 1))}%)`
}

/** Asks how a space stands until `isDone`, and tells of each change. */
export async function showProgress(
  { client }: Context,
  first: SpaceView,
  isDone: (view: SpaceView) => boolean,
): Promise<SpaceView> {
  let view = first
  for (let shown: string | undefined; !isDone(view); ) {
    const progress = progressOf(view)
    if (progress !== undefined && progress !== shown) note(progress)
    shown = progress
    view = await client.spaces.show({ space: view.name, wait: PROGRESS_WAIT })
  }
  return view
}

const HANDOFF_STATES = {
  offered: 'offered to',
  copying: 'still written here, and being copied by',
  fenced: 'fenced here, and being taken over by',
  done: 'handed to',
  declined: 'declined by',
  refused: 'refused by',
  canceled: 'no longer offered to',
}

export function handoffText({ state, peer, error }: NonNullable<SpaceView['handoff']>): string {
  return `${HANDOFF_STATES[state]} ${peer}${error === undefined ? '' : `: ${error.message}`}`
}

export function roleText({ role, copy }: SpaceView): string {
  return copy === undefined || copy.state === 'current' ? role : `${role} (${copy.error?.code ?? copy.state})`
}

export function spaceText(view: SpaceView): string {
  const { name, id, role, writer, seq, head, epoch, schema, retain, copy, handoff } = view
  return fields({
    name,
    id,
    role: roleText(view),
    writer: role === 'writer' ? undefined : writer,
    'its name there': copy?.space ?? handoff?.space,
    commits: copy?.state === 'syncing' ? progressOf(view) : seq + 1,
    head,
    epoch,
    schema,
    keeps: role === 'writer' ? `records ${retain.records}, history ${retain.history}` : undefined,
    'last in step': copy?.syncedAt,
    trouble: copy?.error && [copy.error.message, copy.error.hint].filter(Boolean).join('. '),
    handoff: handoff && handoffText(handoff),
  })
}
