// Follows a task at an A2A agent: polls it, and carries answers and cancels.
import type { Json } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { ERRORS, partOf } from '../../../protocol/a2a/objects.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { isFinal } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { readJson } from '../../core/store/store.ts'
import { abandon, advance, CANCELED_UNSENT, conclude, partKey, readOpen, save } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import type { Handle, Report } from './a2a-client.ts'
import { checkPlace } from './demands.ts'
import { RemoteError } from './exchange.ts'
import { clientFor, isInDoubt } from './line.ts'
import { type BridgedTask, settle, takeReport } from './reports.ts'
import { inDoubt, NOT_KNOWN, submit } from './submit.ts'

type Step = (bridges: Bridges, letter: Letter, task: BridgedTask, handle: Handle) => Promise<void>

/** Only the agent's word that it has no such task ends one that it took. Any other fault may be mended. */
function untilKnown(error: unknown): unknown {
  if (error instanceof RemoteError && error.number === ERRORS.TASK_NOT_FOUND)
    return new Refusal('not_found', 'the agent no longer knows the task')
  if (!(error instanceof Refusal) || error.retryable || error.code === 'too_large') return error
  return new WireRefusal(error.code, error.message, { retryable: true, hint: error.hint })
}

const get: Step = async (bridges, letter, task, handle) => {
  const client = clientFor(bridges, task)
  // The agent was told no deadline, so this node keeps it.
  const isLate = task.deadline !== undefined && task.deadline < bridges.core.clock.now()
  const report = await client.get(handle).catch((error: unknown) => {
    if (!isLate) throw untilKnown(error)
  })
  if (report && (!isLate || isFinal(report.state))) return takeReport(bridges, letter, report)
  const last = await client.cancel(handle).catch(() => undefined)
  if (last?.state === 'completed') return takeReport(bridges, letter, last)
  const rest = last?.state === 'canceled' ? 'the agent canceled it' : NOT_KNOWN
  const error = { code: 'expired', message: `the task passed its deadline; ${rest}` }
  return settle(bridges, letter, (work, now) => conclude(bridges.tasks, work, now, 'expired', error))
}

const cancel: Step = async (bridges, letter, task, handle) => {
  let report: Report
  try {
    report = await clientFor(bridges, task).cancel(handle)
  } catch (error) {
    if (!(error instanceof RemoteError) || error.number === ERRORS.TASK_NOT_FOUND) throw untilKnown(error)
    return settle(bridges, letter, (work, now) => {
      now.cancelRequested = undefined
      advance(work, now, now.state, `it was not canceled: ${error.message}`)
      save(work, now)
    })
  }
  return takeReport(bridges, letter, report)
}

/** An answer is a message too, and so is not sent twice. The agent's next report shows whether it still asks. */
const answer: Step = async (bridges, letter, task, handle) => {
  const { core } = bridges
  const reopen = (why: string): Promise<void> =>
    settle(bridges, letter, (work, now) => {
      now.answered = undefined
      advance(work, now, now.state, why)
      save(work, now)
    })
  const mark = (answerSent: number | undefined): Promise<void> =>
    core.transact(async (work) => {
      const now = await readOpen<BridgedTask>(work, task.id)
      if (now !== undefined) save(work, { ...now, bridge: { ...now.bridge, answerSent } } as BridgedTask)
    })
  const doubt = 'whether the agent got the answer is not known'
  if (task.bridge.answerSent === letter.revision) return reopen(`this node stopped; ${doubt}`)
  const stored = (await readJson<{ answer: Json }>(core.store, partKey(task.id, 'answer'))) as {
    answer: Json
  }
  await mark(letter.revision)
  let report: Report
  try {
    checkPlace(bridges, task, task.bridge.endpoint?.url)
    const client = clientFor(bridges, task, { timeoutMs: core.settings.bridges.timeout })
    report = await client.send({
      messageId: `${task.id}-${letter.revision}`,
      parts: [partOf(stored.answer)],
      ...handle,
    })
  } catch (error) {
    if (isInDoubt(error)) return reopen(`${messageOf(error)}; ${doubt}`)
    if (!(error as Refusal).retryable) return reopen(`the answer was refused: ${messageOf(error)}`)
    await core.jobs.persist(() => mark(undefined))
    throw error
  }
  return takeReport(bridges, letter, report)
}

export function addCouriers(bridges: Bridges): void {
  const { core, tasks } = bridges
  const giveUp = abandon.bind(undefined, tasks)
  core.outbox.addCourier('bridge.submit', { deliver: (letter) => submit(bridges, letter), giveUp })
  for (const [kind, step] of Object.entries({ get, cancel, answer })) {
    async function deliver(letter: Letter): Promise<void> {
      const task = tasks.open.get(letter.stream) as BridgedTask | undefined
      if (task?.bridge.handle !== undefined) {
        await step(bridges, letter, task, task.bridge.handle)
        return tasks.follower.heardOf(task)
      }
      // Without the agent's id for it there is nothing to ask about, and nothing to cancel by.
      if (kind === 'cancel' && task?.sent) return inDoubt(bridges, letter, '')
      return settle(bridges, letter, async (work, now) => {
        if (kind === 'cancel') await conclude(tasks, work, now, 'canceled', CANCELED_UNSENT)
      })
    }
    core.outbox.addCourier(`bridge.${kind}`, { deliver, giveUp })
  }
}
