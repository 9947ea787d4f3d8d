import { type ArtifactCalls, artifactCalls } from './artifacts.ts'
import { type AttachmentCalls, attachmentCalls } from './attachments.ts'
import { type Calls, createCalls } from './calls.ts'
import { type Delegated, type DelegateOptions, delegateWith, type HireOptions } from './delegate.ts'
import { type EventOptions, type NodeEvent, readEvents } from './events.ts'
import { ApiError, type Connection, open, readJson } from './http.ts'
import { messageFileCalls } from './message-files.ts'
import { toRequest } from './request.ts'
import { readOverHttp, type TaskFileCalls, taskFileCalls } from './task-files.ts'
import { type Handler, type ServeOptions, serveWith } from './worker.ts'

export interface Client extends Calls {
  artifacts: Calls['artifacts'] & ArtifactCalls
  attachments: Calls['attachments'] & AttachmentCalls
  /** The files of tasks. */
  files: TaskFileCalls
  messageFiles: TaskFileCalls
  /** Delegates a task, and unless `detach` is set, waits for its final state. */
  delegate(peer: string, capability: string, input: unknown, options?: DelegateOptions): Promise<Delegated>
  /** As `delegate`, to the best worker that the directories have for the query. */
  hire(query: string, input: unknown, options?: HireOptions): Promise<Delegated>
  /** Does the tasks of a pull offer, keeping their leases, until `signal` aborts. It outlasts restarts of the node. */
  serve<Input = unknown>(capability: string, handler: Handler<Input>, options?: ServeOptions): Promise<void>
  events(options?: EventOptions): AsyncGenerator<NodeEvent>
}

/** A client of a node's local API. What is left out comes from `ANP_API_URL` and `ANP_TOKEN`. */
export function createClient(given: Partial<Connection> = {}): Client {
  const connection = connectionOf(given)
  return clientOf(() => connection)
}

export function connectionOf({
  url = process.env.ANP_API_URL,
  token = process.env.ANP_TOKEN,
}: Partial<Connection>): Connection {
  if (url && token) return { url, token }
  throw new ApiError(
    'invalid_input',
    'the client needs the URL of the local API and a token',
    'Pass them, or set ANP_API_URL and ANP_TOKEN. "anp-node status" and "anp-node token create" give them.',
  )
}

/** `connect` is asked before each request, since a restarted node may listen elsewhere. */
export function clientOf(connect: () => Connection): Client {
  const calls = createCalls(async (name, input, signal) => {
    const connection = connect()
    return readJson(await open(connection, { ...toRequest(name, input), signal }), connection.url)
  })
  const attachments = { ...calls.attachments, ...attachmentCalls(connect) }
  const files = taskFileCalls(attachments, readOverHttp(connect))
  return {
    ...calls,
    artifacts: { ...calls.artifacts, ...artifactCalls(connect) },
    attachments,
    files,
    messageFiles: messageFileCalls(connect),
    delegate: (peer, capability, input, options) =>
      delegateWith({ ...calls, files }, { peer, capability, input }, options),
    hire: (query, input, options) => delegateWith({ ...calls, files }, { query, input }, options),
    serve: (capability, handler, options) => serveWith({ ...calls, files }, capability, handler, options),
    events: (options) => readEvents(connect, options),
  }
}
