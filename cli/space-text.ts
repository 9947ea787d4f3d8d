import { setTimeout as sleep } from 'node:timers/promises'
import type { OutputOf } from '../client/calls.ts'
import { advise } from './advice.ts'
import type { Context } from './context.ts'
import { CliError, toProblem } from './errors.ts'
import { fields, note } from './print.ts'
import { Progress, progressText } from './progress.ts'

type SpaceView = OutputOf<'spaces.show'>

export const PROGRESS_WAIT = '1s'
const FAILED_POLL_MS = 500

type Artifacts = NonNullable<NonNullable<SpaceView['copy']>['artifacts']>

function artifactsText({ waiting, refused, bytes, size, error }: Artifacts): string {
  const far = size === 0 ? '' : ` (${Math.floor((100 * bytes) / size)}% of those on their way)`
  const what = waiting > 0 ? `${waiting} still to come${far}` : `${refused} cannot come just now`
  return error === undefined ? what : `${what}: ${error.message}`
}

function progressOf({ seq, copy, handoff }: SpaceView): string | undefined {
  if (copy === undefined) return handoff && handoffText(handoff)
  if (copy.latest === undefined && copy.state !== 'current') return 'waiting for the first commits'
  const { artifacts } = copy
  if (artifacts !== undefined && seq >= (copy.latest ?? 0)) {
    if (artifacts.waiting === 0 || artifacts.size === 0)
      return `artifacts: ${artifactsText({ ...artifacts, error: artifacts.waiting === 0 ? artifacts.error : undefined })}`
    return `${progressText('receiving', artifacts)}, ${artifacts.waiting} still to come`
  }
  const all = Math.max(seq, copy.latest ?? 0) + 1
  return `verified ${seq + 1} of ${all} commits (${Math.floor((100 * (seq + 1)) / all)}%)`
}

/** Asks how a space stands until `isDone`, and tells of each change. The node does the work, and goes on without us. */
export async function showProgress(
  { client }: Context,
  first: SpaceView,
  isDone: (view: SpaceView) => boolean,
): Promise<SpaceView> {
  const space = first.name
  const where = `"anp-node space show ${space}" says how far it is.`
  const onInterrupt = (): void => {
    note(advise(`The node goes on with it. ${where}`))
    process.exit(130)
  }
  process.once('SIGINT', onInterrupt)
  let view = first
  for (const progress = new Progress(); ; ) {
    const { copy } = view
    if (isDone(view)) {
      if (copy?.state === 'current') progress.show(progressOf(view))
      break
    }
    progress.show(progressOf(view), copy?.state === 'failed' ? copy.error : copy?.artifacts?.error)
    // The node does not wait on a copy that has failed.
    if (copy?.state === 'failed') await sleep(FAILED_POLL_MS)
    view = await client.spaces.show({ space, wait: PROGRESS_WAIT }).catch((error: unknown) => {
      const { code, message } = toProblem(error)
      if (code !== 'node_unreachable') throw error
      throw new CliError(code, message, `It is stored, and goes on once the node is started. ${where}`)
    })
  }
  process.off('SIGINT', onInterrupt)
  return view
}

const OUTAGES = ['unreachable', 'did_unresolvable', 'unavailable', 'rate_limited']

/** Gives a test of whether the wait for a copy is over. Once that has begun to arrive, an outage does not end it. */
export function untilCopied(): (view: SpaceView) => boolean {
  let hasBegun = false
  return ({ seq, copy }) => {
    hasBegun ||= seq >= 0 && (seq < (copy?.latest ?? seq) || (copy?.artifacts?.waiting ?? 0) > 0)
    if (copy?.state === 'failed') return !hasBegun || !OUTAGES.includes(copy.error?.code ?? '')
    return copy?.state !== 'syncing'
  }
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
  // A refusal is quoted, since "this node" in it is the peer.
  const why = error && (state === 'refused' ? `: "${error.message}"` : `: ${error.message}`)
  return `${HANDOFF_STATES[state]} ${peer}${why ?? ''}`
}

export function roleText({ role, copy }: SpaceView): string {
  return copy === undefined || copy.state === 'current' ? role : `${role} (${copy.error?.code ?? copy.state})`
}

export function spaceText(view: SpaceView): string {
  const { name, id, role, writer, seq, head, epoch, schema, retain, copy, handoff } = view
  const theirName = copy?.space ?? handoff?.space
  return fields({
    name,
    id,
    role: roleText(view),
    writer: role === 'writer' ? undefined : writer,
    'its name there': theirName === name ? undefined : theirName,
    commits:
      copy?.state === 'syncing' ? progressOf({ ...view, copy: { ...copy, artifacts: undefined } }) : seq + 1,
    artifacts: copy?.artifacts && artifactsText(copy.artifacts),
    head,
    epoch,
    schema,
    keeps: role === 'writer' ? `records ${retain.records}, history ${retain.history}` : undefined,
    'last in step': copy?.syncedAt,
    trouble: copy?.error && [copy.error.message, advise(copy.error.hint ?? '')].filter(Boolean).join('. '),
    handoff: handoff && handoffText(handoff),
  })
}
