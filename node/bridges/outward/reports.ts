// Brings a delegated task up to what an agent without anp-node has said of it.
import { Refusal } from '../../../did/refusal.ts'
import { MAX_QUESTION_LENGTH } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import {
  advance,
  type Bridge,
  charge,
  conclude,
  dropUnheld,
  MAX_TASK_FILES,
  partKey,
  type RequesterTask,
  readOpen,
  save,
  shorten,
  spill,
  toCargo,
  toPayload,
} from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { storeFiles } from '../parts.ts'
import type { Handle, Report } from './a2a-client.ts'
import type { A2aEndpoint } from './remote.ts'

export interface Errand extends Bridge {
  endpoint?: A2aEndpoint | undefined
  handle?: Handle | undefined
  /** The digest of the latest report, by which one that brings nothing new is known. */
  heard?: string | undefined
  /** The revision of the latest answer that may have left. */
  answerSent?: number | undefined
}

export type BridgedTask = RequesterTask & { bridge: Errand }

/** Settles the letter, and changes its task in the same write if that is still open. */
export function settle(
  { core }: Bridges,
  letter: Letter,
  change: (work: Work, task: BridgedTask) => Promise<void> | void,
  otherwise?: (work: Work) => Promise<void>,
): Promise<void> {
  // What it records has happened, and cannot be asked for again.
  return core.jobs.persist(() =>
    core.transact(async (work) => {
      await core.outbox.settle(work, letter)
      const task = await readOpen<BridgedTask>(work, letter.stream)
      await (task === undefined ? otherwise?.(work) : change(work, task))
    }),
  )
}

async function complete(
  bridges: Bridges,
  letter: Letter,
  report: Report & { state: 'completed' },
): Promise<void> {
  const { core, tasks } = bridges
  if (report.files.length > MAX_TASK_FILES)
    throw new Refusal('too_large', `it has more than ${MAX_TASK_FILES} files`)
  const output = toPayload(report.output, 'output', core.settings.limits)
  await storeFiles(tasks, report.files, letter.peer, async (files) => {
    const spilled = await spill(tasks, 'output', output, [])
    const uploads = spilled === undefined ? files : [...files, spilled]
    const keep = async (work: Work, task: BridgedTask): Promise<void> => {
      task.outputs = toCargo(await tasks.attachments.claim(work, uploads), spilled !== undefined)
      work.putText(partKey(task.id, 'result'), spilled === undefined ? `{"output":${output.text}}` : '{}')
      charge(work, task, spilled === undefined ? output.bytes : 0)
      await conclude(tasks, work, task, 'completed')
    }
    await settle(bridges, letter, keep, (work) => dropUnheld(tasks, work, uploads))
  })
}

export async function takeReport(bridges: Bridges, letter: Letter, report: Report): Promise<void> {
  const { core, tasks } = bridges
  const { state, text, digest, handle } = report
  if (report.state === 'completed') {
    return core.jobs
      .persist(() => complete(bridges, letter, report))
      .catch((error: unknown) => {
        if (!(error instanceof Refusal) || error.code === 'unavailable') throw error
        const { code, message } = error
        const problem = {
          code,
          message: `the agent completed the task, but this node cannot keep its result: ${message}`,
        }
        return settle(bridges, letter, (work, task) => conclude(tasks, work, task, 'failed', problem))
      })
  }
  return settle(bridges, letter, (work, task) => {
    if (state === 'failed' || state === 'canceled' || state === 'rejected') {
      const code = { failed: 'handler_failed', canceled: 'canceled', rejected: 'forbidden' }[state]
      const message = `the agent ${state === 'failed' ? 'failed at' : state} the task${text ? `: ${text}` : ''}`
      return conclude(tasks, work, task, state, { code, message })
    }
    if (task.bridge.heard === digest) return
    task.bridge.handle ??= handle
    task.bridge.heard = digest
    task.seq++
    advance(work, task, state, state === 'input_required' ? undefined : text)
    if (state === 'input_required')
      task.question = { id: String(task.seq), text: shorten(text as string, MAX_QUESTION_LENGTH) }
    return save(work, task)
  })
}
