// A task as A2A shows it.
import { timestamp } from '../../../did/time.ts'
import {
  type Part,
  partOf,
  type Version,
  writeMessage,
  writePart,
  writeState,
} from '../../../protocol/a2a/objects.ts'
import { lacksOf, readBytes, readInput } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { outputOf } from '../inward/own-task.ts'
import { type A2aTask, changedAt, STATES } from './record.ts'

/** Version 0.3 tags each object with its kind. In 1.0 a result that could be of several kinds is wrapped in one's name. */
export const tagged = (kind: string, version: Version): object => (version === '0.3' ? { kind } : {})
export const wrapped = (name: string, value: object, version: Version): object =>
  version === '1.0' ? { [name]: value } : value

export const idsOf = ({ id, bridge }: A2aTask): { taskId: string; contextId: string } => ({
  taskId: id,
  contextId: bridge.contextId,
})

export function statusOf(task: A2aTask, version: Version): object {
  const text = task.error?.message ?? task.question?.text ?? task.timeline.at(-1)?.message
  const messageId = `${task.id}-${task.question?.id ?? `s${task.seq}`}`
  return {
    state: writeState(STATES[task.state], version),
    message:
      text === undefined
        ? undefined
        : writeMessage('agent', { messageId, parts: [{ text }], ...idsOf(task) }, version),
    timestamp: timestamp(changedAt(task)),
  }
}

/** Its output, and then each of its files. */
export async function artifactsOf(bridges: Bridges, task: A2aTask, version: Version): Promise<object[]> {
  if (task.state !== 'completed') return []
  const artifact = (artifactId: string, name: string, part: Part): object => ({
    artifactId,
    name,
    parts: [writePart(part, version)],
  })
  const artifacts = [artifact('output', 'output', partOf(await outputOf(bridges, task)))]
  for (const file of task.outputs?.released ? [] : (task.outputs?.files ?? [])) {
    const { id, name, mediaType } = file
    artifacts.push(artifact(id, name, { bytes: await readBytes(bridges.tasks, file), name, mediaType }))
  }
  return artifacts
}

export interface Extent {
  /** Only one who asks for history is sent their input again. */
  historyLength?: number | undefined
  withArtifacts?: boolean | undefined
}

export async function viewTask(
  bridges: Bridges,
  task: A2aTask,
  version: Version,
  { historyLength = 0, withArtifacts = true }: Extent = {},
): Promise<object> {
  const { id, bridge, capability, error } = task
  const input = historyLength > 0 ? await readInput(bridges.tasks, task) : undefined
  const sent =
    input === undefined ? [] : [{ messageId: bridge.messageId, parts: [partOf(input)], ...idsOf(task) }]
  const artifacts = withArtifacts ? await artifactsOf(bridges, task, version) : []
  return {
    ...tagged('task', version),
    id,
    contextId: bridge.contextId,
    status: statusOf(task, version),
    artifacts: artifacts.length === 0 ? undefined : artifacts,
    history: sent.length === 0 ? undefined : sent.map((message) => writeMessage('user', message, version)),
    metadata: { skill: capability, lacks: lacksOf('worker', 'a2a'), code: error?.code },
  }
}
