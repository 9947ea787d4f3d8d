import { afterAll, expect } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import { type Daemon, MAIN, type Result, Sandbox } from '../support/processes.ts'

/** The CLI, as a command handler would spell it. */
export const CLI = `'${process.execPath}' '${MAIN}'`

export const IS_ROOT = process.getuid?.() === 0

type OfferOptions = Partial<InputOf<'offers.add'>>

/** Two nodes that a whole file shares. Call it at the top of the file. */
export async function startPair(workerEnv: NodeJS.ProcessEnv = {}, requesterEnv: NodeJS.ProcessEnv = {}) {
  const sandbox = new Sandbox()
  afterAll(() => sandbox.clear())
  const starts = [
    sandbox.start('requester', [], requesterEnv),
    sandbox.start('worker', [], workerEnv),
  ] as const
  const [requester, worker] = await Promise.all(starts).catch(async (error: unknown) => {
    // No hook runs for a file that fails while it loads.
    await Promise.allSettled(starts)
    await sandbox.clear()
    throw error
  })
  const offer = (name: string, command: string, options: OfferOptions = {}) =>
    offerCommand(worker, name, command, { allow: [requester.did], ...options }, sandbox.folder)
  const delegate = (name: string, input: unknown = '') => requester.client.delegate(worker.did, name, input)
  const submit = (name: string, input: unknown = '') =>
    requester.client.delegate(worker.did, name, input, { detach: true })
  const outcome = (id: string) => requester.client.tasks.get({ id, wait: '40s', until: 'final' })
  return { sandbox, requester, worker, offer, delegate, submit, outcome }
}

export function offerCommand(
  node: Daemon,
  name: string,
  command: string,
  options: OfferOptions = {},
  cwd?: string,
) {
  return node.client.offers.add({
    name,
    handler: { type: 'exec', command, cwd },
    allow: ['anyone'],
    ...options,
  })
}

/** The error of a command that ran with --json and was refused. */
export function refusal(result: Result) {
  expect(result.status, result.stdout + result.stderr).toBe(1)
  return result.json.error as { code: string; message: string; hint?: string }
}

/** The local API by plain HTTP, with none of our client's code. */
export async function http(
  node: Daemon,
  route: string,
  body?: unknown,
  headers: Record<string, string> = {},
) {
  const [method, path] = route.split(' ')
  const response = await fetch(node.apiUrl + path, {
    method,
    headers: { authorization: `Bearer ${node.token}`, ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  })
  return { status: response.status, json: (await response.json()) as any }
}

/** Has `issuer` vouch for `holder`, who keeps the credential. */
export async function vouch(
  issuer: Daemon,
  holder: Daemon,
  type: string,
  options: Partial<InputOf<'credentials.issue'>> = {},
) {
  const issued = await issuer.client.credentials.issue({ subject: holder.did, type, ...options })
  await holder.client.credentials.add({ credential: issued.credential })
  return issued
}

/** How a task ends: `completed`, or the code of its refusal, whether that came before the task or after. */
export function tryTask(requester: Daemon, worker: Daemon, capability: string): Promise<string> {
  return requester.client.delegate(worker.did, capability, 'hello').then(
    ({ state, error }) => error?.code ?? state,
    (error: { code: string }) => error.code,
  )
}

export const finalTask = (node: Daemon, id: string) =>
  node.client.tasks.get({ id, wait: '90s', until: 'final' })
