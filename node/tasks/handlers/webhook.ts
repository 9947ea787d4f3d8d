import { createHmac } from 'node:crypto'
import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from 'node:http'
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https'
import { hashText } from '../../../did/digest.ts'
import { isObject, parseJson } from '../../../did/json.ts'
import { codeOf, messageOf } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { readShape } from '../../../protocol/shape.ts'
import { readTrace, type Trace } from '../../../protocol/trace.ts'
import type { Random } from '../../core/world.ts'
import { FileInputs } from '../files.ts'
import { maxValueBytes, tooLarge } from '../payload.ts'
import { attemptPrincipal } from '../worker/leases.ts'
import type { Outcome, Run } from './handler.ts'

const SECRET_PREFIX = 'whsec_'
// An answer may escape every character that is not ASCII, so it can be larger than the output in it.
const BODY_ROOM = 3
// If the agent closes a connection for being idle just as a task leaves on it, that cannot be told from a crash.
// So one is used again only far sooner than any server would do that.
const REUSE = { keepAlive: true, timeout: 100 }
const [httpAgent, httpsAgent] = [new HttpAgent(REUSE), new HttpsAgent(REUSE)]

export function createWebhookSecret(random: Random): string {
  return SECRET_PREFIX + Buffer.from(random(32)).toString('base64')
}

/** Posts the task as Standard Webhooks says. The operator chose the URL, so the egress guard has no say. */
export async function runWebhook(
  { url, secret }: { url: string; secret: string },
  run: Run,
): Promise<Outcome> {
  const { clock, api, log, settings } = run.tasks.core
  const { id, attempt } = run.assignment
  const trace = readTrace(run.assignment)
  const now = clock.now()
  const data = { ...run.assignment, apiUrl: api.url, token: run.token }
  const body = JSON.stringify({ type: 'task.assigned', timestamp: timestamp(now), data })
  // Receivers drop an id that they have seen, and a repeated attempt must not be dropped.
  const messageId = `msg_${hashText(id).slice(0, 22)}_${attempt}`

  const maxBytes = BODY_ROOM * maxValueBytes(settings.limits)
  const progress = { connected: false }
  const chunks: Buffer[] = []
  let response: IncomingMessage
  let size = 0
  try {
    response = await postWebhook(
      { url, secret },
      { id: messageId, body, nowMs: now, trace },
      run.signal(),
      progress,
    )
    for await (const chunk of response as AsyncIterable<Buffer>) {
      size += chunk.length
      if (size > maxBytes) break
      chunks.push(chunk)
    }
  } catch (error) {
    if (run.signal().aborted) return { kind: 'cut_off', reason: 'its node stopped' }
    log.warn('webhook.unreachable', { task: id, reason: codeOf(error) ?? messageOf(error) })
    return progress.connected
      ? { kind: 'cut_off', reason: 'the connection to the agent broke' }
      : { kind: 'not_started', reason: 'the agent cannot be reached' }
  }
  if (response.statusCode === 202) return { kind: 'handed_over' }
  if (response.statusCode !== 200)
    return { kind: 'failed', message: `the agent answered HTTP ${response.statusCode}` }
  if (size > maxBytes) throw tooLarge('output', settings.limits)
  return readOutput(Buffer.concat(chunks), run)
}

function readOutput(bytes: Buffer, { tasks, assignment }: Run): Outcome {
  try {
    const answer = parseJson(bytes, tasks.core.settings.limits.depth)
    if (isObject(answer) && answer.output !== undefined) {
      const files = readShape(FileInputs, answer.files ?? [], "the files of the agent's answer")
      return {
        kind: 'output',
        value: answer.output,
        files,
        by: attemptPrincipal(assignment.id, assignment.lease),
      }
    }
  } catch (error) {
    if (codeOf(error) !== 'invalid_json') throw error
  }
  return { kind: 'failed', message: 'the agent answered 200, but not with JSON of the form {"output": …}' }
}

export function postWebhook(
  { url, secret }: { url: string; secret: string },
  { id, body, nowMs, trace }: { id: string; body: string; nowMs: number; trace?: Trace | undefined },
  signal: AbortSignal,
  progress = { connected: false },
): Promise<IncomingMessage> {
  const seconds = String(Math.floor(nowMs / 1000))
  const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64')
  const signature = createHmac('sha256', key).update(`${id}.${seconds}.${body}`).digest('base64')
  const headers = {
    'content-type': 'application/json',
    ...trace,
    'webhook-id': id,
    'webhook-timestamp': seconds,
    'webhook-signature': `v1,${signature}`,
  }
  const secure = url.startsWith('https:')
  return new Promise((resolve, reject) => {
    const [request, agent] = secure ? [httpsRequest, httpsAgent] : [httpRequest, httpAgent]
    const connected = (): boolean => (progress.connected = true)
    const sent = request(url, { method: 'POST', headers, signal, agent }, resolve)
    sent
      .on('socket', (socket) =>
        sent.reusedSocket ? connected() : socket.once(secure ? 'secureConnect' : 'connect', connected),
      )
      .on('error', reject)
      .end(body)
  })
}
