// The grants that come with a task, and end with it.
import { z } from 'zod'
import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { readShape } from '../../protocol/shape.ts'
import { Actions, Grant, grantId } from '../../protocol/spaces/grant.ts'
import { SpaceName } from '../../protocol/spaces/name.ts'
import { ACTIONS } from '../../protocol/spaces/proposal.ts'
import { spanMs } from '../../protocol/terms.ts'
import type { Principal } from '../core/api/operation.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import type { Work } from '../core/work.ts'
import { authorizeSharing, endGrant, endWithTask, give, WEEK_MS } from '../spaces/index.ts'
import type { RequesterTask, TaskRecord } from './record.ts'
import type { Plan } from './requester/plans.ts'
import type { Tasks } from './tasks.ts'

const MAX_SHARES = 8

export const Shares = z
  .array(z.union([SpaceName, z.strictObject({ space: SpaceName, actions: Actions })]))
  .max(MAX_SHARES)
  .transform((all) =>
    all.map((one) => (typeof one === 'string' ? { space: one, actions: ['read' as const] } : one)),
  )
  .refine((all) => new Set(all.map(({ space }) => space)).size === all.length, 'must name each space once')
export type Shares = z.output<typeof Shares>

export const TaskGrants = z.array(
  z.object({ id: z.string(), space: z.string(), actions: z.array(z.enum(ACTIONS)) }),
)

export const viewGrants = ({ grants }: TaskRecord): z.output<typeof TaskGrants> | undefined =>
  grants?.map((grant) => ({ id: grantId(grant), space: grant.name, actions: grant.actions }))

/** Refuses, before anything is sent, what the principal may not share. */
export async function authorizeShares(
  { spaces }: Tasks,
  principal: Principal,
  shares: Shares,
): Promise<RequesterTask['share']> {
  for (const { space, actions } of shares) await authorizeSharing(spaces, principal, space, { actions })
  return { spaces: shares, by: principal === OPERATOR ? undefined : principal }
}

/** Commits the task's grants, now that its worker is known. After a crash or new terms it finds them again. */
export async function giveGrants(
  { core, spaces }: Tasks,
  task: RequesterTask,
  plan: Plan,
): Promise<Grant[] | undefined> {
  const { id, share, capability, require, deadline, createdAt } = task
  const audience = plan.worker.did
  if (share === undefined || task.grants?.every((one) => core.lineage.same(one.audience, audience)))
    return task.grants
  const { by = OPERATOR } = share
  const { tasks, limits } = core.settings
  // A bound for when this node never hears how the task ended.
  const endMs = deadline ?? createdAt + tasks.deliverWithin + spanMs(plan.terms.deadline)
  const forMs = Math.min(
    endMs - core.clock.now(),
    limits.grantLifetime,
    by.scope === 'admin' ? Number.POSITIVE_INFINITY : WEEK_MS,
  )
  const grants: Grant[] = []
  for (const { space: name, actions } of share.spaces) {
    const space = await authorizeSharing(spaces, by, name, { actions })
    const earlier = spaces.grants
      .with(audience, 'given')
      .find(({ grant }) => grant.task === id && grant.name === name)
    const terms = { audience, actions, forMs, require, task: id, purpose: `the task ${capability}` }
    const occasion: Parameters<typeof give>[3] = { by }
    // The operator did not type a worker that was found, so the egress guard must go on holding for its host.
    if (task.choice) occasion.also = (work, row) => spaces.grants.save(work, { ...row, isTyped: undefined })
    grants.push((earlier ?? (await give(spaces, space, terms, occasion))).grant)
  }
  return grants
}

/** Ends what the task's present worker was granted, which the task may not have come to note. */
export async function takeGrantsBack({ spaces }: Tasks, work: Work, task: RequesterTask): Promise<void> {
  task.grants = undefined
  for (const { id, grant } of spaces.grants.with(task.peer, 'given')) {
    if (grant.task === task.id && grant.parent === undefined)
      await endGrant(spaces, work, id, { reason: 'its task went to another worker', isDue: true })
  }
}

/** The grants in a submit, each of which must be its sender's own and end with this task. */
export function readGrants(
  { core }: Tasks,
  given: Json[] | undefined,
  caller: string,
  taskId: string,
): Grant[] | undefined {
  if (!given?.length) return undefined
  const grants = readShape(z.array(Grant).max(MAX_SHARES), given, 'the grants of the task')
  const isOwn = ({ issuer, owner, parent, task }: Grant): boolean =>
    core.lineage.same(issuer, caller) && owner === issuer && parent === undefined && task === taskId
  if (grants.every(isOwn)) return grants
  throw new Refusal('invalid_input', "a task's grants are on its requester's own spaces, and name that task")
}

export function addTaskGrants({ core, open, spaces }: Tasks): void {
  spaces.isTaskOpen = (id) => {
    const task = open.get(id)
    if (task?.role === 'requester') return !task.cancelRequested && task.moving !== 'outputs'
    return task !== undefined && !task.unsigned
  }
  spaces.isWorkOf = async (principal, id) => {
    if (principal.scope === 'attempt') return principal.taskId === id
    const task = await open.read(id)
    if (task?.role !== 'worker' || task.claimedBy !== principal.name) return false
    // Once the task is over, its grants say so themselves.
    return task.lease !== undefined || !spaces.isTaskOpen(id)
  }
  open.onChange((task) => {
    const { id, role, peer } = task
    if ((role === 'requester' ? task.share : task.grants) === undefined || spaces.isTaskOpen(id)) return
    core.jobs.run('task grants', () =>
      endWithTask(spaces, peer, (row) => (row.role === 'given' ? row.grant.task : row.task) === id),
    )
  })
}
