// The skills of the operator's own A2A agent as offers.
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isCard } from '../../../protocol/a2a/card.ts'
import { ERRORS, type Part, partOf } from '../../../protocol/a2a/objects.ts'
import { isFinal } from '../../../protocol/task.ts'
import { fetchJson } from '../../core/egress/fetch-json.ts'
import { backoffMs, sleep } from '../../core/world.ts'
import {
  CutOff,
  maxValueBytes,
  readOpen,
  save,
  type TaskContext,
  TaskFailure,
  type WorkerTask,
  type Wrapped,
} from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { A2aClient, type Handle, type Report } from '../outward/a2a-client.ts'
import { RemoteError, readResult } from '../outward/exchange.ts'
import { findDescription, fromCard, placesAt } from '../outward/read.ts'
import type { A2aEndpoint } from '../outward/remote.ts'
import { nameOf } from '../parts.ts'
import { checkServer, choose, type ExtraHeaders, type Piece } from './service.ts'
import { cutOff } from './services.ts'

const FIRST_POLL_MS = 100
const LONGEST_POLL_MS = 2000

const UNHEARD = { state: 'working', text: undefined, digest: '' } as const

type Call = { endpoint: A2aEndpoint; headers: ExtraHeaders }

export async function listSkills(
  { core, services }: Bridges,
  { url, server, headers }: { url: string; server?: string | undefined; headers: ExtraHeaders },
  only: string[],
): Promise<Piece[]> {
  const { limits, network } = core.settings
  const asked = {
    headers: { 'a2a-version': '1.0', ...headers },
    maxBytes: limits.description,
    limit: 'limits.description',
    timeoutMs: network.timeout,
  }
  const found = await findDescription(placesAt(url), (place) =>
    fetchJson(services.egress, { ...asked, url: place }, limits.depth),
  )
  if (!isCard(found.json))
    throw new Refusal('unsupported', `${found.url} is no agent card`, { hint: 'Give the URL of one.' })
  const { endpoint: given, offers } = fromCard(found.url, found.json)
  const endpoint = { ...(given as A2aEndpoint), url: server ?? (given as A2aEndpoint).url }
  if (server === undefined) checkServer(found.url, endpoint.url)
  return choose(offers, ({ name }) => [name], only, 'skill').map(
    ({ name, description, tags, inputSchema, outputSchema }) => ({
      name,
      description,
      tags,
      inputSchema,
      outputSchema,
      url: endpoint.url,
      call: JSON.parse(JSON.stringify({ endpoint, headers } satisfies Call)),
    }),
  )
}

export async function callSkill(
  bridges: Bridges,
  { operation, call }: Wrapped,
  input: Json,
  task: TaskContext,
): Promise<Json> {
  const { core, services, tasks } = bridges
  const {
    limits,
    network,
    bridges: { timeout },
  } = core.settings
  const { endpoint, headers: extra } = call as unknown as Call
  const clientWith = (timeoutMs: number, signal?: AbortSignal): A2aClient =>
    new A2aClient(endpoint, async (body, headers) => {
      const request = { url: endpoint.url, body, headers: { ...extra, ...headers }, timeoutMs, signal }
      const response = await services.egress.request({ ...request, maxBytes: maxValueBytes(limits) * 2 })
      return readResult(endpoint.url, response, limits.depth)
    })
  const client = clientWith(timeout, task.signal)
  if (task.files.reduce((sum, { size }) => sum + size, 0) > limits.value)
    throw new TaskFailure('the files are too large for the agent behind this offer (limits.value)')
  const parts: Part[] = [partOf(input)]
  for (const file of task.files)
    parts.push({ bytes: await file.bytes(), name: file.name, mediaType: file.mediaType })
  const recordOf = (): WorkerTask | undefined => tasks.open.get(task.id) as WorkerTask | undefined
  let handle = recordOf()?.foothold as Handle | undefined
  try {
    const first =
      handle === undefined
        ? await client.send({ messageId: task.id, parts, metadata: { skill: operation } })
        : { ...UNHEARD, handle }
    handle = first.handle
    if (!isFinal(first.state)) await keepFoothold(bridges, task.id, handle)
    const report = await follow(bridges, client, first, task)
    if (report.state !== 'completed')
      throw new TaskFailure(report.text ?? `the agent ${report.state} the task`)
    for (const [at, file] of report.files.entries())
      await task.attach(nameOf(file, at), file.bytes, file.mediaType)
    return report.output
  } catch (error) {
    // While the task is still open, it is this node that is stopping, and its next start goes on with it.
    if (task.signal.aborted && handle !== undefined && recordOf() === undefined)
      await clientWith(network.timeout)
        .cancel(handle)
        .catch(() => {})
    if (!(error instanceof RemoteError)) throw cutOff(core, task.id, error)
    if (error.number !== ERRORS.TASK_NOT_FOUND) throw new TaskFailure(error.message)
    await keepFoothold(bridges, task.id, undefined)
    throw new CutOff(true)
  }
}

/** Stores the agent's ids for a task, by which a restart follows it on. */
function keepFoothold({ core }: Bridges, id: string, handle: Handle | undefined): Promise<void> {
  return core.jobs.persist(() =>
    core.transact(async (work) => {
      const task = await readOpen<WorkerTask>(work, id)
      if (task !== undefined) save(work, { ...task, foothold: handle as Json | undefined })
    }),
  )
}

async function follow(
  { core }: Bridges,
  client: A2aClient,
  first: Report,
  task: TaskContext,
): Promise<Report> {
  const handle = first.handle as Handle
  let report = first
  let heard = ''
  for (let quiet = 1, answers = 0; !isFinal(report.state); quiet++) {
    const isNew = report.digest !== heard
    heard = report.digest
    if (isNew) quiet = 1
    if (isNew && report.state === 'input_required') {
      const parts = [partOf(await task.ask(report.text as string))]
      report = await client.send({ messageId: `${task.id}-${task.attempt}-${++answers}`, parts, ...handle })
      continue
    }
    if (isNew && report.text !== undefined) await task.progress(report.text)
    await sleep(core.clock, backoffMs(core.random, quiet, FIRST_POLL_MS, LONGEST_POLL_MS), task.signal)
    task.signal.throwIfAborted()
    const before = report
    // An agent that is restarting may still have the task.
    report = await client.get(handle).catch((error: unknown) => {
      if (error instanceof Refusal && error.retryable) return before
      throw error
    })
  }
  return report
}
