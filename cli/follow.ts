import { setTimeout as sleep } from 'node:timers/promises'
import { hasEnded, type Task } from '../client/delegate.ts'
import { advise } from './advice.ts'
import type { Context } from './context.ts'
import { CliError, printProblem, toProblem } from './errors.ts'
import { note, printableLines, printJson, toJsonText } from './print.ts'
import { Progress } from './progress.ts'
import { transferText } from './task-files.ts'

// A task that is done within this time prints nothing but its output.
export const QUIET_WAIT = '1s'
const STILL_WAITING_MS = 30_000
const RESTART_GRACE_MS = 60_000
const RESTART_POLL_MS = 250

/** Waits for a task's final state, and says on standard error how it goes. */
export async function follow(
  context: Context,
  first: Task,
  timeoutMs = Number.POSITIVE_INFINITY,
): Promise<Task> {
  const { id } = first
  const startedAt = performance.now()
  const said = new Set<string>()
  let lastSaidAt = startedAt
  const say = (key: string, text: string): void => {
    if (said.has(key)) return
    said.add(key)
    lastSaidAt = performance.now()
    note(text)
  }
  const onInterrupt = (): void => {
    note(
      advise(
        `The task goes on. Follow it with "anp-node task wait ${id}", or end it with "anp-node task cancel ${id}".`,
      ),
    )
    process.exit(130)
  }
  process.once('SIGINT', onInterrupt)
  const progress = new Progress()
  let task = first
  while (!hasEnded(task) && performance.now() - startedAt < timeoutMs) {
    say('id', `task ${id}`)
    for (const { at, state, message } of task.timeline)
      say(at + state + message, message ? `${state}: ${message}` : state)
    const { waiting, question, overdue } = task
    if (waiting)
      say(
        waiting.message,
        `waiting: ${waiting.message}; it is stored, and will be retried. ${advise(waiting.hint ?? '')}`,
      )
    if (question)
      say(
        `ask ${task.timeline.at(-1)?.at}`,
        advise(`Answer with "anp-node task answer ${id} --text ANSWER".`),
      )
    const moved = transferText(task)
    if (progress.show(moved)) lastSaidAt = performance.now()
    if (overdue) say('overdue', 'overdue: the deadline has passed, and the worker has not said how it ended')
    const waitedMs = performance.now() - startedAt
    if (performance.now() - lastSaidAt > STILL_WAITING_MS)
      say(String(waitedMs), `still ${task.state} after ${Math.round(waitedMs / 1000)} s`)
    task = await poll(context, id, `${Math.ceil(Math.max(1, Math.min(1000, timeoutMs - waitedMs)))}ms`)
  }
  process.off('SIGINT', onInterrupt)
  return task
}

/** The task is on disk, so a restart of the node is only a pause. */
async function poll({ client }: Context, id: string, wait: string): Promise<Task> {
  const until = performance.now() + RESTART_GRACE_MS
  for (let tries = 0; ; tries++) {
    try {
      return await client.tasks.get({ id, wait, until: 'final' })
    } catch (error) {
      const { code, message } = toProblem(error)
      if (code !== 'node_unreachable' && code !== 'unavailable') throw error
      if (performance.now() > until) {
        throw new CliError(
          code,
          message,
          `The task is stored. Start the node, then run "anp-node task wait ${id}".`,
        )
      }
      if (tries === 0) note('this node has stopped answering; waiting a minute for it to come back')
      await sleep(RESTART_POLL_MS)
    }
  }
}

/** Only the output, so that it fits in a pipe. The exit status says whether the task completed. */
export function printOutcome({ json }: Context, task: Task): void {
  const { id, state, output, error } = task
  if (state !== 'completed') process.exitCode = 1
  if (json) printJson(task)
  else if (state !== 'completed') {
    const message = `the task ${hasEnded(task) ? (state === 'failed' || state === 'expired' ? state : `was ${state}`) : `is still ${state}`}`
    const hint = error?.hint ?? `See "anp-node task show ${id}".`
    printProblem({
      code: error?.code ?? state,
      message: error ? `${message}: ${error.message}` : message,
      hint,
    })
  } else printValue(output)
}

/** In a pipe a string is passed on exactly. On a terminal it must not be able to steer that. */
export function printValue(value: unknown): void {
  if (typeof value !== 'string')
    process.stdout.write(`${toJsonText(value, process.stdout.isTTY ? 2 : undefined)}\n`)
  else if (!process.stdout.isTTY) process.stdout.write(value)
  else process.stdout.write(printableLines(value).replace(/\n?$/, '\n'))
}
