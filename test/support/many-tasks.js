import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { openLevelStore } from '../../dist/node/core/store/level.js'
import { orderKey, partKey, taskKey } from '../../dist/node/tasks/record.js'

/** Copies a finished task of a stopped node, with two audit entries each, as if that many had followed it. */
export async function copyTask(home, id, count) {
  const store = await openLevelStore(join(home, 'store'))
  const [text, result] = await Promise.all([store.get(taskKey(id)), store.get(partKey(id, 'result'))])
  const model = JSON.parse(text)
  const at = new Date().toISOString()
  for (let made = 0; made < count; made += 1000) {
    const tasks = Array.from({ length: Math.min(1000, count - made) }, () => ({
      ...model,
      id: randomUUID(),
      createdAt: model.createdAt + 1,
    }))
    await store.commit({
      put: tasks.flatMap((task) => [
        [taskKey(task.id), JSON.stringify(task)],
        [partKey(task.id, 'result'), result],
        [orderKey(task), ''],
      ]),
      append: tasks.flatMap(({ id: task, peer, capability }) =>
        ['task.delegated', 'task.finished'].map((type) => [
          'audit',
          JSON.stringify({ at, type, task, peer, capability }),
        ]),
      ),
    })
  }
  await store.close()
}
