// Sends a task to an agent that cannot tell a repeat from a new one: at most once, unless it certainly did not arrive.
import { isObject, type Json } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { type Part, partOf } from '../../../protocol/a2a/objects.ts'
import { UNFINISHED, WAIT_METHOD } from '../../../protocol/openrpc.ts'
import { DeliveryFailure } from '../../core/egress/egress.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { sleep } from '../../core/world.ts'
import { advance, conclude, readBytes, readInput, readOpen, save } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import type { Report } from './a2a-client.ts'
import { aim, paramsFor } from './demands.ts'
import { RemoteError, requestText } from './exchange.ts'
import { clientFor, isInDoubt, post } from './line.ts'
import type { Remote, RemoteOffer } from './remote.ts'
import { type BridgedTask, settle, takeReport } from './reports.ts'

/** A call that lasts this long is shown as under way. */
const WORKING_AFTER_MS = 2000
const WAIT_PAUSE_MS = 200

export const NOT_KNOWN = 'whether the agent carried it out is not known'
const ASK_FIRST = 'It is not sent again. Ask its operator before you repeat work that must not be done twice.'

export function inDoubt(bridges: Bridges, letter: Letter, why: string): Promise<void> {
  return settle(bridges, letter, (work, task) => {
    const state = task.cancelRequested ? 'canceled' : 'failed'
    const cause = task.cancelRequested ? 'this node stopped waiting, and could not tell the agent' : why
    const code = task.cancelRequested ? 'canceled' : 'interrupted'
    return conclude(bridges.tasks, work, task, state, {
      code,
      message: `${cause}; ${NOT_KNOWN}`,
      hint: ASK_FIRST,
    })
  })
}

export async function submit(bridges: Bridges, letter: Letter): Promise<void> {
  const { core, tasks, calls } = bridges
  const known = tasks.open.get(letter.stream) as BridgedTask | undefined
  if (known === undefined) return settle(bridges, letter, () => {})
  if (known.sent) return inDoubt(bridges, letter, 'this node stopped while the call was under way')
  const input = (await readInput(tasks, known)) as Json
  const { remote, offer } = await aim(bridges, known, input)
  if (remote.protocol !== known.bridge.protocol)
    throw new Refusal('unsupported', `${known.address} no longer speaks the protocol that it did`)
  const parts: Part[] = [partOf(input)]
  for (const file of known.inputs?.files ?? [])
    parts.push({ bytes: await readBytes(tasks, file), name: file.name, mediaType: file.mediaType })
  core.intake.check()
  const call = sendOnce(bridges, letter, remote, (task, options) =>
    remote.protocol === 'a2a'
      ? clientFor(bridges, task, options).send({ messageId: task.id, parts, metadata: { skill: offer.name } })
      : callMethod(bridges, task, offer, input, options),
  )
  calls.add(call)
  await call.finally(() => calls.delete(call))
}

type Limits = { timeoutMs: number; signal: AbortSignal }

async function sendOnce(
  bridges: Bridges,
  letter: Letter,
  { endpoint, protocol }: Remote,
  send: (task: BridgedTask, limits: Limits) => Promise<Report>,
): Promise<void> {
  const { core, tasks, describer } = bridges
  const change = (edit: (task: BridgedTask, work: Work) => void): Promise<BridgedTask | undefined> =>
    core.transact(async (work) => {
      const task = await readOpen<BridgedTask>(work, letter.stream)
      if (task === undefined) return undefined
      edit(task, work)
      save(work, task)
      return task
    })
  // On disk before it leaves, so that no restart can take it for unsent.
  const task = await change((one) =>
    Object.assign(one, { sent: true, attempt: 1, bridge: { ...one.bridge, endpoint } }),
  )
  if (task === undefined) return

  const over = new AbortController()
  const stop = new AbortController()
  // An A2A agent is told of a cancel once it has given its id. A method's call can only be left.
  if (protocol === 'anp') void abortOnCancel(bridges, task.id, over.signal, stop)
  const shown = core.clock.after(WORKING_AFTER_MS, () =>
    core.jobs.run('bridge', () =>
      change((one, work) => over.signal.aborted || advance(work, one, 'working')),
    ),
  )
  const leftMs = (task.deadline ?? Number.POSITIVE_INFINITY) - core.clock.now()
  const timeoutMs = Math.max(1, Math.min(core.settings.bridges.timeout, leftMs))
  let report: Report
  try {
    report = await send(task, { timeoutMs, signal: stop.signal }).finally(() => {
      shown()
      over.abort()
    })
  } catch (error) {
    describer.forget(task.address)
    if (isInDoubt(error)) {
      const limit = timeoutMs === leftMs ? "the task's deadline" : 'bridges.timeout'
      return inDoubt(bridges, letter, messageOf(error).replace('network.timeout', limit))
    }
    if (error instanceof RemoteError) {
      const state = error.wasRefused(protocol) ? 'rejected' : 'failed'
      return settle(bridges, letter, (work, one) => conclude(tasks, work, one, state, error))
    }
    await core.jobs.persist(() =>
      change((one, work) => {
        Object.assign(one, { sent: false, attempt: 0 })
        if (one.state !== 'queued') advance(work, one, 'queued', 'the call did not reach the agent')
      }),
    )
    throw error
  }
  return takeReport(bridges, letter, report)
}

async function abortOnCancel(
  { tasks, core }: Bridges,
  id: string,
  over: AbortSignal,
  call: AbortController,
): Promise<void> {
  const isCanceled = (task: unknown): boolean => (task as BridgedTask | undefined)?.cancelRequested === true
  if (isCanceled(await tasks.open.wait(id, isCanceled, core.settings.bridges.timeout, over))) call.abort()
}

async function callMethod(
  bridges: Bridges,
  task: BridgedTask,
  offer: RemoteOffer,
  input: Json,
  limits: Limits,
): Promise<Report> {
  const { clock } = bridges.core
  const until = clock.monotonic() + limits.timeoutMs
  let body = requestText(task.id, offer.name, paramsFor(offer, input))
  for (let isFirst = true; ; isFirst = false) {
    try {
      const output = await post(bridges, task, offer.url, body, limits)
      return { state: 'completed', output, files: [], handle: undefined, text: undefined, digest: '' }
    } catch (error) {
      // A node that is called in this way says which task to wait for.
      const details =
        error instanceof RemoteError && error.number === UNFINISHED.running[0] && error.data.details
      const hasEnded = error instanceof RemoteError && error.number === UNFINISHED.failed[0]
      if (!isObject(details) && (isFirst || hasEnded)) throw error
      if (!isObject(details) || clock.monotonic() >= until)
        throw new DeliveryFailure('interrupted', messageOf(error), true)
      body = requestText(task.id, WAIT_METHOD, { task_id: details.task_id })
      await sleep(clock, WAIT_PAUSE_MS, limits.signal)
    }
  }
}
