import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { retentionText } from './collector.ts'
import { isOpen } from './handoff/handoffs.ts'
import { spaceNamed } from './space.ts'
import type { Spaces } from './spaces.ts'
import { isWrittenHere, readState, writerOfSpace } from './standing.ts'

const Problem = z.object({ code: z.string(), message: z.string(), hint: z.string().optional() })

export const SpaceView = z.object({
  name: z.string(),
  id: z.string(),
  head: z.string().describe('Empty for a copy of which nothing has come, whose seq is -1'),
  seq: z.number(),
  epoch: z.number(),
  schema: z.number(),
  createdAt: z.string(),
  retain: z.object({ records: z.string(), history: z.string() }),
  role: z
    .enum(['writer', 'replica', 'incoming', 'fenced'])
    .describe('An incoming one is being handed to this node, and a fenced one has been handed to another'),
  writer: z.string(),
  copy: z
    .object({
      space: z.string().describe("Its writer's name for it"),
      state: z.enum(['syncing', 'current', 'failed', 'erasing']),
      latest: z.number().optional().describe("The writer's last commit, as last heard"),
      syncedAt: z.string().optional(),
      error: Problem.optional(),
      artifacts: z
        .object({
          waiting: z.number().describe('How many have yet to come'),
          refused: z.number().describe('How many cannot come just now. They are tried again every hour'),
          bytes: z.number().describe('How much has come of those on their way'),
          size: z.number(),
          error: Problem.optional(),
        })
        .optional()
        .describe('Only while the bytes of some are missing'),
    })
    .optional(),
  handoff: z
    .object({
      peer: z.string(),
      state: z.enum(['offered', 'copying', 'fenced', 'done', 'declined', 'refused', 'canceled']),
      space: z.string().optional().describe("The peer's name for it"),
      error: Problem.optional().describe('Why it was refused, or what holds it up'),
    })
    .optional()
    .describe('The latest from this node'),
})
export type SpaceView = z.output<typeof SpaceView>

export function noSuchSpace(name: string): Refusal {
  return new Refusal('not_found', `there is no space named ${name}`, {
    hint: 'See "anp-node space list". A space begins with its first write, and a replica is erased when its grant ends.',
  })
}

const problemOf = (trouble: z.output<typeof Problem> | undefined): z.output<typeof Problem> | undefined =>
  trouble && { code: trouble.code, message: trouble.message, hint: trouble.hint }

function describeCopy({ copies, follower, stocker }: Spaces, name: string): SpaceView['copy'] {
  const copy = copies.get(name)
  if (copy === undefined) return undefined
  const { phase = 'syncing', puller, trouble, syncedAtMs } = follower.standing(name) ?? {}
  return {
    space: copy.theirName,
    state:
      copy.kind === 'erasing'
        ? copy.kind
        : phase === 'current' && stocker.standing(name).waiting > 0
          ? 'syncing'
          : phase,
    latest: puller?.latest,
    syncedAt: syncedAtMs === undefined ? undefined : timestamp(syncedAtMs),
    error: problemOf(copy.kind === 'erasing' ? copy.fault : (trouble ?? copy.fault)),
  }
}

async function describeArtifacts(
  { stocker }: Spaces,
  name: string,
): Promise<NonNullable<SpaceView['copy']>['artifacts']> {
  const { waiting, refused, trouble } = stocker.standing(name)
  if (waiting + refused === 0) return undefined
  const { bytes, size, error } = await stocker.progress(name)
  return { waiting, refused, bytes, size, error: problemOf(error ?? trouble) }
}

function describeHandoff({ core, handoffs }: Spaces, name: string): SpaceView['handoff'] {
  const row = handoffs.givings.get(name)
  if (row === undefined) return undefined
  const error = problemOf(row.refusal ?? (isOpen(row) ? handoffs.troubleOf(row) : undefined))
  return { peer: core.lineage.latest(row.peer), state: row.step, space: row.theirName, error }
}

export async function describeSpace(spaces: Spaces, name: string): Promise<SpaceView | undefined> {
  const { core, table, copies } = spaces
  // Before the state, which must be no older than the phase that is given with it.
  const [copy, handoff] = [describeCopy(spaces, name), describeHandoff(spaces, name)]
  const [row, source] = [table.get(name), copies.get(name)]
  const state = await readState(core.store, spaceNamed(name))
  const { id = source?.id, head = '', seq = -1, epoch = 0, schema = 0 } = state ?? {}
  const writer = source?.owner ?? (state && writerOfSpace(state))
  if (id === undefined || writer === undefined) return undefined
  const role = source
    ? source.kind === 'incoming'
      ? source.kind
      : 'replica'
    : isWrittenHere(core, state)
      ? 'writer'
      : 'fenced'
  const [createdAt, retain] = [timestamp(row?.createdAt ?? core.clock.now()), retentionText(row?.retain)]
  return {
    name,
    id,
    head,
    seq,
    epoch,
    schema,
    createdAt,
    retain,
    role,
    writer: core.lineage.latest(writer),
    copy: copy && { ...copy, artifacts: await describeArtifacts(spaces, name) },
    handoff,
  }
}

/** A space once nothing is happening to it. A copy that is being erased is refused, with the reason for that. */
export async function awaitRest(
  spaces: Spaces,
  name: string,
  waitMs = 0,
  signal?: AbortSignal,
): Promise<SpaceView> {
  const { copies, follower, handoffs } = spaces
  const isCopy = copies.get(name) !== undefined
  const isAtRest = (): boolean => {
    copies.checkKept(name)
    if (isCopy) return describeCopy(spaces, name)?.state !== 'syncing'
    return !isOpen(handoffs.givings.get(name))
  }
  await (isCopy ? follower : handoffs).bell.until(isAtRest, waitMs, signal)
  const view = await describeSpace(spaces, name)
  if (view === undefined) throw noSuchSpace(name)
  return view
}
