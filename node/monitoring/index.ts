import type { Tasks } from '../tasks/index.ts'
import { addGauges } from './gauges.ts'
import { Spans } from './spans.ts'

const TASK_SECONDS = [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 86_400]

export function addMonitoring(tasks: Tasks, version: string): { flush: () => Promise<void> } {
  const { core } = tasks
  const { meters, settings } = core
  addGauges(tasks, version)
  const durations = meters.histogram(
    'task_seconds',
    'Time from accepting or storing a task to its end',
    ['role', 'state'],
    TASK_SECONDS,
  )
  const spans = settings.otlp.url === undefined ? undefined : new Spans(core, settings.otlp.url, version)
  core.troubles.push(() => spans?.trouble)
  // The replica that ends a task counts it, so that sums over replicas are right.
  tasks.onEnd.push((work, { task }) =>
    work.onEnd((committed) => {
      if (!committed) return
      durations.observe(Math.max(0, work.now - task.createdAt) / 1000, task.role, task.state)
      spans?.add(task, work.now)
    }),
  )
  return { flush: async () => spans?.flush() }
}
