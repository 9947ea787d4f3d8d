import type { ChildProcess } from 'node:child_process'
import { existsSync } from 'node:fs'
import type { Readable } from 'node:stream'
import { parseJson } from '../../../did/json.ts'
import { codeOf, messageOf, Refusal } from '../../../did/refusal.ts'
import { SIGNER_SECRETS } from '../../identity/index.ts'
import { maxValueBytes, tooLarge } from '../payload.ts'
import type { Tasks } from '../tasks.ts'
import type { Outcome, Run } from './handler.ts'
import { signalGroup, spawnGroup } from './process-group.ts'
import { collectOut, fillIn } from './task-folder.ts'
import { createWorkspace, lookUpUser, type Workspace } from './workspace.ts'

const KILL_AFTER_MS = 2000
const MAX_STDERR_BYTES = 16 * 1024
// JSON may be printed with indentation that does not travel.
const JSON_ROOM = 3
const PASSING = ['ENOSPC', 'EMFILE', 'ENFILE', 'EAGAIN', 'ENOMEM', 'unavailable']
// In the message, since a hint does not reach the requester.
const AS_A_FILE = 'the command can write it to a file in $ANP_TASK_DIR/out/ instead'

interface Exit {
  code: number | null
  signal: NodeJS.Signals | null
  stdout: Buffer | undefined
  stderr: string
}

export async function runCommand(
  { command, cwd, user }: { command: string; cwd?: string | undefined; user?: string | undefined },
  run: Run,
): Promise<Outcome> {
  const { home, settings, log } = run.tasks.core
  const { id, input } = run.assignment
  let workspace: Workspace | undefined
  let exit: Exit | undefined
  try {
    // Otherwise spawn would blame the shell for not being there.
    if (cwd !== undefined && !existsSync(cwd)) throw new Error(`the offer's folder ${cwd} is gone`)
    const account = user === undefined ? undefined : await lookUpUser(user)
    const text = typeof input === 'string' ? input : JSON.stringify(input)
    workspace = await createWorkspace(home, text, account, (path) => fillIn(run, path, account))
    if (run.signal().aborted) return { kind: 'not_started', reason: 'the node was stopping' }
    const env = environment(run, workspace.path, user)
    const child = spawnGroup(command, workspace.stdin.fd, { cwd: cwd ?? workspace.path, env, ...account })
    exit = await supervise(child, run, maxValueBytes(settings.limits) * (run.wantsJson ? JSON_ROOM : 1))
    const outcome = outcomeOf(exit, run)
    if (outcome.kind === 'output') await collectOut(run, workspace.path, account)
    return outcome
  } catch (error) {
    if (run.signal().aborted) {
      if (exit === undefined) return { kind: 'not_started', reason: 'the node was stopping' }
      return { kind: 'cut_off', reason: 'its node stopped' }
    }
    if (exit !== undefined) throw error
    log.error('handler.unstarted', { task: id, cwd, reason: messageOf(error) })
    if (PASSING.includes(codeOf(error) ?? ''))
      return { kind: 'not_started', reason: 'the worker is short of resources' }
    return { kind: 'failed', message: "the command could not be started; the worker's log says why" }
  } finally {
    await workspace
      ?.remove()
      .catch((error: unknown) => log.warn('handler.litter', { task: id, reason: messageOf(error) }))
  }
}

function outcomeOf(exit: Exit, run: Run): Outcome {
  const { settings, log } = run.tasks.core
  const { id } = run.assignment
  if (exit.stderr !== '')
    log.info('handler.stderr', { task: id, text: exit.stderr.replaceAll(run.token, '[token]') })
  if (exit.stdout === undefined)
    throw new Refusal('too_large', `${tooLarge('output', settings.limits).message}; ${AS_A_FILE}`)
  // A command that ends tidily when told to stop has still not done its task.
  if (run.signal().aborted) return { kind: 'cut_off', reason: 'its node stopped' }
  if (exit.signal !== null) return { kind: 'failed', message: `the command was ended by ${exit.signal}` }
  if (exit.code !== 0) {
    const meaning = exit.code === 127 ? ' (a program was not found)' : ''
    return {
      kind: 'failed',
      message: `the command exited with status ${exit.code}${meaning}; the worker's log has its errors`,
    }
  }
  return { kind: 'output', value: readOutput(exit.stdout, run.wantsJson, settings.limits.depth) }
}

/** The node's environment, which the agent may need for its own keys, less all that is the node's. */
function inherited(tasks: Tasks, folder: string, user: string | undefined): NodeJS.ProcessEnv {
  const isOurs = (name: string): boolean =>
    /^(ANP_|NODE_CHANNEL)/.test(name) ||
    (tasks.core.store.shared !== undefined && name === 'PGPASSWORD') ||
    (tasks.hasDeviceKey() && SIGNER_SECRETS.includes(name))
  const kept = Object.entries(process.env).filter(([name]) =>
    user === undefined ? !isOurs(name) : /^(PATH|LANG|LC_\w+|TZ)$/.test(name),
  )
  return {
    ...Object.fromEntries(kept),
    ...(user === undefined ? {} : { USER: user, LOGNAME: user, HOME: folder }),
  }
}

/** Starts a command that is no task's handler, with pipes for all its streams. It too dies with the node. */
export async function spawnLasting(
  tasks: Tasks,
  {
    command,
    cwd = '/',
    user,
  }: { command: string | string[]; cwd?: string | undefined; user?: string | undefined },
  variables: Record<string, string> = {},
): Promise<ChildProcess> {
  const account = user === undefined ? undefined : await lookUpUser(user)
  return spawnGroup(command, 'pipe', {
    cwd,
    env: { ...inherited(tasks, cwd, user), ...variables },
    ...account,
  })
}

function environment(
  { assignment, token, tasks }: Run,
  folder: string,
  user: string | undefined,
): NodeJS.ProcessEnv {
  return {
    ...inherited(tasks, folder, user),
    ANP_TASK_ID: assignment.id,
    ANP_TASK_ATTEMPT: String(assignment.attempt),
    ANP_CALLER: assignment.caller,
    ANP_TASK_DIR: folder,
    ANP_LEASE: assignment.lease,
    ANP_API_URL: tasks.core.api.url,
    ANP_TOKEN: token,
    TRACEPARENT: assignment.traceparent,
    TRACESTATE: assignment.tracestate,
  }
}

/** `stdout` is `undefined` where it passed `maxBytes`. Of standard error the end is kept, which says most. */
function supervise(child: ChildProcess, run: Run, maxBytes: number): Promise<Exit> {
  return new Promise((resolve, reject) => {
    child.on('error', reject)
    if (child.pid === undefined) return
    const chunks: Buffer[] = []
    let size = 0
    let stderr = Buffer.alloc(0)
    let timer: NodeJS.Timeout | undefined
    const stop = (): void => {
      signalGroup(child, 'SIGTERM')
      timer = setTimeout(() => signalGroup(child, 'SIGKILL'), KILL_AFTER_MS)
    }
    run.signal().addEventListener('abort', stop)
    ;(child.stdio[3] as Readable).on('error', () => {}).resume()
    child.stdout?.on('data', (chunk: Buffer) => {
      size += chunk.length
      if (size <= maxBytes) chunks.push(chunk)
      else if (child.exitCode === null && child.signalCode === null) signalGroup(child, 'SIGKILL')
    })
    child.stderr?.on('data', (chunk: Buffer) => {
      stderr = Buffer.concat([stderr, chunk]).subarray(-MAX_STDERR_BYTES)
    })
    child.on('exit', () => {
      run.signal().removeEventListener('abort', stop)
      clearTimeout(timer)
      signalGroup(child, 'SIGKILL')
      // A process that left the group may still hold the pipes open.
      timer = setTimeout(() => child.stdio.forEach((stream) => void stream?.destroy()), KILL_AFTER_MS)
    })
    child.on('close', (code, signal) => {
      clearTimeout(timer)
      resolve({
        code,
        signal,
        stdout: size > maxBytes ? undefined : Buffer.concat(chunks),
        stderr: stderr.toString(),
      })
    })
  })
}

function readOutput(stdout: Buffer, wantsJson: boolean, maxDepth: number): unknown {
  try {
    return wantsJson
      ? parseJson(stdout, maxDepth)
      : new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(stdout)
  } catch (error) {
    if (error instanceof Refusal && error.code !== 'invalid_json') throw error
    const fault = wantsJson
      ? 'is not JSON, which an offer with an output schema must print'
      : `is not UTF-8 text; ${AS_A_FILE}`
    throw new Refusal('invalid_output', `the command's output ${fault}`)
  }
}
