import { hashText } from '../../../did/digest.ts'
import { canonicalize, type Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { MAX_QUESTION_LENGTH } from '../../../protocol/task.ts'
import type { Principal } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { Assignment } from '../handlers/handler.ts'
import { readInput } from '../payload.ts'
import { charge } from '../quota.ts'
import { advance, type Lease, partKey, save, shorten, taskKey, type WorkerTask } from '../record.ts'
import { viewGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { onward } from '../trace.ts'

export type Leased = WorkerTask & { lease: Lease }

const TOKEN_PREFIX = 'anp_attempt_'

/** A lease's id begins with its task's, so that it needs no index. */
export const leaseId = (taskId: string, unique: string): string => `${taskId}.${unique}`
export const taskIdOf = (lease: string): string => lease.slice(0, Math.max(0, lease.lastIndexOf('.')))
export const attemptToken = (taskId: string, secret: string): string => `${TOKEN_PREFIX}${taskId}.${secret}`

/** An attempt's token opens the local API for that attempt alone. Once its lease ends, it can only learn that. */
export async function authenticateAttempt({ open }: Tasks, token: string): Promise<Principal | undefined> {
  const task = token.startsWith(TOKEN_PREFIX)
    ? await open.read(taskIdOf(token.slice(TOKEN_PREFIX.length)))
    : undefined
  if (task?.role !== 'worker' || task.token?.hash !== hashText(token)) return undefined
  const { lease } = task.token
  return attemptPrincipal(task.id, lease, task.lease?.id === lease)
}

export function attemptPrincipal(id: string, lease: string, isHeld = true): Principal {
  return { scope: 'attempt', name: `(task ${id})`, taskId: isHeld ? id : undefined, lease }
}

function leaseLost(task: WorkerTask | undefined): Refusal {
  const why = task?.role === 'worker' ? `its task is now ${task.state}` : 'it is not one of this node'
  return new Refusal('lease_lost', `the lease has ended: ${why}`, { hint: 'Stop working on the task.' })
}

/** The task that is held under this lease. Every write of a handler is fenced by this. */
export async function readLeased(work: Work, lease: string): Promise<Leased> {
  const task = await work.get<WorkerTask>(taskKey(taskIdOf(lease)))
  if (task?.lease?.id !== lease) throw leaseLost(task)
  return task as Leased
}

/** When the lease ends if the agent does nothing more. */
export function leaseEnd({ state, lease, deadline }: Leased): string {
  return timestamp(
    state === 'working' ? Math.min(lease.expiresAt ?? deadline, lease.timeoutAt, deadline) : deadline,
  )
}

export async function assignmentOf(tasks: Tasks, task: Leased): Promise<Assignment> {
  const { id, lease, capability, peer, attempt, deadline } = task
  const input = (await readInput(tasks, task)) as Json
  const leaseExpiresAt = leaseEnd(task)
  return {
    id,
    lease: lease.id,
    leaseExpiresAt,
    capability,
    caller: peer,
    attempt,
    deadline: timestamp(deadline),
    input,
    files: task.inputs?.files.length ? task.inputs.files : undefined,
    grants: viewGrants(task),
    ...onward(task.trace),
  }
}

function renew({ core }: Tasks, work: Work, { lease }: Leased): void {
  if (lease.expiresAt !== undefined) lease.expiresAt = work.now + core.settings.tasks.lease
}

export function heartbeat(tasks: Tasks, lease: string): Promise<Leased> {
  return tasks.core.transact(async (work) => {
    const task = await readLeased(work, lease)
    renew(tasks, work, task)
    if (task.lease.expiresAt !== undefined) save(work, task)
    return task
  })
}

export function noteProgress(tasks: Tasks, lease: string, message: string): Promise<Leased> {
  return tasks.core.transact(async (work) => {
    const task = await readLeased(work, lease)
    renew(tasks, work, task)
    advance(work, task, task.state, message)
    tasks.reporter.report(work, task)
    return task
  })
}

/** Puts a question to the requester. Repeating the open question changes nothing. */
export function ask(tasks: Tasks, lease: string, question: string): Promise<Leased> {
  const text = shorten(question, MAX_QUESTION_LENGTH)
  return tasks.core.transact(async (work) => {
    const task = await readLeased(work, lease)
    if (task.question?.text === text) return task
    if (task.question !== undefined) {
      throw new Refusal('conflict', 'the task is waiting on another question', {
        hint: 'Wait for that answer first.',
      })
    }
    task.lease.askedAt = work.now
    advance(work, task, 'input_required', text)
    task.question = { id: String(task.seq), text }
    work.delete(partKey(task.id, 'answer'))
    tasks.reporter.report(work, task)
    return task
  })
}

/** Takes the requester's answer to the open question, and gives the attempt back the time that it waited. */
export function takeAnswer(tasks: Tasks, work: Work, asking: WorkerTask, answer: Json): void {
  const task = asking as Leased
  const answerText = canonicalize(answer)
  charge(work, task, Buffer.byteLength(answerText))
  work.audit('task.answered', { task: task.id, peer: task.peer })
  task.lease.timeoutAt += Math.max(0, work.now - (task.lease.askedAt ?? work.now))
  task.lease.askedAt = undefined
  renew(tasks, work, task)
  work.putText(
    partKey(task.id, 'answer'),
    `{"lease":${JSON.stringify(task.lease.id)},"answer":${answerText}}`,
  )
  advance(work, task, 'working', 'the requester answered')
  tasks.reporter.report(work, task)
}

/** The task and the answer to this attempt's last question, after waiting up to `waitMs` for one. */
export async function awaitAnswer(
  { open, core }: Tasks,
  lease: string,
  waitMs: number | undefined,
  signal: AbortSignal | undefined,
): Promise<{ task: Leased; answer: Json | undefined }> {
  const id = taskIdOf(lease)
  const task = (await open.wait(id, ({ state }) => state !== 'input_required', waitMs, signal)) as
    | WorkerTask
    | undefined
  if (task?.lease?.id !== lease) throw leaseLost(task)
  const stored = await readJson<{ lease: string; answer: Json }>(core.store, partKey(id, 'answer'))
  return {
    task: task as Leased,
    answer: stored?.lease === lease && !task.question ? stored.answer : undefined,
  }
}
