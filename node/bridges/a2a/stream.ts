import type { Version } from '../../../protocol/a2a/objects.ts'
import { isFinal } from '../../../protocol/task.ts'
import type { Bridges } from '../bridges.ts'
import { type RpcId, rpcText } from '../inward/door.ts'
import { needsCaller, type Vigil, watch } from '../inward/waiting.ts'
import type { A2aTask } from './record.ts'
import { artifactsOf, idsOf, statusOf, tagged, viewTask, wrapped } from './view.ts'

/** A reader that has stalled would otherwise have all of a chatty handler's progress kept for it. */
const MAX_PROGRESS_EVENTS = 1000

/** Server-sent events: the task, and then its changes until it ends or asks a question. */
export async function* streamTask(
  bridges: Bridges,
  first: A2aTask,
  vigil: Vigil,
  { id, version, endsAtQuestion }: { id: RpcId; version: Version; endsAtQuestion: boolean },
): AsyncGenerator<string> {
  const event = (name: string, value: object): string =>
    `data: ${rpcText(id, { result: wrapped(name, value, version) })}\n\n`
  const update = (task: A2aTask): string =>
    event('statusUpdate', {
      ...tagged('status-update', version),
      ...idsOf(task),
      status: statusOf(task, version),
      final: version === '0.3' ? needsCaller(task) : undefined,
    })

  yield event('task', await viewTask(bridges, first, version))
  if (isFinal(first.state) || (endsAtQuestion && needsCaller(first))) return
  let last = first
  let progress = 0
  for await (const task of watch(bridges, first, vigil) as AsyncGenerator<A2aTask>) {
    if (task.seq === last.seq) yield ':\n\n'
    else if (task.state !== last.state || needsCaller(task) || progress++ < MAX_PROGRESS_EVENTS) {
      for (const artifact of await artifactsOf(bridges, task, version))
        yield event('artifactUpdate', {
          ...tagged('artifact-update', version),
          ...idsOf(task),
          artifact,
          lastChunk: true,
        })
      yield update(task)
      if (needsCaller(task)) return
    }
    last = task
  }
}
