// A connection to an MCP server, by its standard input and output or by HTTP. This is loaded only when one is needed.
import type { ChildProcess } from 'node:child_process'
import {
  Client,
  ProtocolError,
  ReadBuffer,
  SdkHttpError,
  StreamableHTTPClientTransport,
  serializeMessage,
  type Transport,
} from '@modelcontextprotocol/client'
import { Agent, fetch } from 'undici'
import { codeOf, messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { trustedRoots } from '../../core/egress/create.ts'
import { maxValueBytes, signalGroup, spawnLasting, type Tasks } from '../../tasks/index.ts'
import type { ExtraHeaders } from './service.ts'

export type McpPlace =
  { command: string; cwd?: string; user?: string } | { url: string; headers: ExtraHeaders }

export interface Session {
  client: Client
  close(): Promise<void>
}

/** A command may first have to download its server. */
const START_WITHIN_MS = 120_000
const KILL_AFTER_MS = 2000
const MAX_STDERR_LENGTH = 500

/** The SDK's own would give the command the node's open files, and let it outlive the node. */
function overPipes(child: ChildProcess, maxBufferSize: number): Transport {
  const buffer = new ReadBuffer({ maxBufferSize })
  const ended = new Promise((resolve) => child.once('exit', resolve).once('error', resolve))
  const transport: Transport = {
    async start() {
      child.stdin?.on('error', () => {})
      child.stdout?.on('data', (chunk: Buffer) => {
        try {
          buffer.append(chunk)
        } catch {
          return signalGroup(child, 'SIGKILL')
        }
        for (;;) {
          try {
            const one = buffer.readMessage()
            if (one === null) return
            transport.onmessage?.(one)
          } catch {
            // A line of JSON that is no message, such as a log's. The SDK's own transport passes over it too.
          }
        }
      })
      void ended.then(() => {
        signalGroup(child, 'SIGKILL')
        transport.onclose?.()
      })
    },
    send: async (message) => void child.stdin?.write(serializeMessage(message)),
    async close() {
      child.stdin?.end()
      signalGroup(child, 'SIGTERM')
      const timer = setTimeout(() => signalGroup(child, 'SIGKILL'), KILL_AFTER_MS)
      await ended
      clearTimeout(timer)
    },
  }
  return transport
}

async function connect(tasks: Tasks, place: McpPlace, mode: 'legacy' | 'auto'): Promise<Session> {
  const { settings, home, jobs } = tasks.core
  const client = new Client({ name: 'anp-node', version: '1' }, { versionNegotiation: { mode } })
  let transport: Transport
  let dispatcher: Agent | undefined
  let stderr = ''
  if ('command' in place) {
    const child = await spawnLasting(tasks, place)
    child.stderr?.on('data', (chunk) => (stderr = (stderr + chunk).slice(-MAX_STDERR_LENGTH)))
    transport = overPipes(child, maxValueBytes(settings.limits) * 3)
  } else {
    // A tool may take as long as its offer's timeout allows.
    dispatcher = new Agent({
      connect: { ca: trustedRoots(settings, home) },
      headersTimeout: 0,
      bodyTimeout: 0,
    })
    const send = (url: string | URL, init?: object): unknown =>
      fetch(url, { ...init, dispatcher, redirect: 'error' })
    transport = new StreamableHTTPClientTransport(new URL(place.url), {
      requestInit: { headers: place.headers },
      fetch: send as typeof globalThis.fetch,
    })
  }
  const close = async (): Promise<void> => {
    await transport.close()
    await dispatcher?.destroy()
  }
  try {
    await client.connect(transport, { timeout: START_WITHIN_MS, signal: jobs.signal })
    return { client, close }
  } catch (error) {
    await close()
    const status = faultOf(error)
    if (status === 401 || status === 403) {
      const hint = 'Give the key that it wants with --header.'
      throw new Refusal('unauthorized', `the MCP server answered HTTP ${status}`, { hint })
    }
    const said = stderr.trim() === '' ? '' : `; it printed ${quote(stderr.trim(), MAX_STDERR_LENGTH)}`
    const cause = (error as Error).cause === undefined ? '' : ` (${messageOf((error as Error).cause)})`
    throw new Refusal(
      'unreachable',
      `no MCP server answered: ${messageOf(error).slice(0, 300)}${cause}${said}`,
      {
        hint:
          'command' in place
            ? 'Give a shell line that starts the server on standard input and output.'
            : 'Give the URL of its streamable HTTP endpoint, and any --header that it wants.',
        cause: error,
      },
    )
  }
}

/** `onGone` is told when the server has ended the session. */
export async function openSession(tasks: Tasks, place: McpPlace, onGone: () => void): Promise<Session> {
  // The older handshake comes first, since a server of that generation need not answer the newer one's probe at all.
  const session = await connect(tasks, place, 'legacy').catch((error: unknown) => {
    const { cause } = error as Error
    if (!(cause instanceof ProtocolError || (cause instanceof SdkHttpError && cause.status === 400)))
      throw error
    return connect(tasks, place, 'auto')
  })
  session.client.onclose = onGone
  return session
}

/** Why a call failed: the server's own error, the HTTP status with which it was turned away, or what became of the connection. */
export function faultOf(error: unknown): 'refused' | number | 'unreachable' | 'broken' {
  if (error instanceof ProtocolError) return 'refused'
  if (error instanceof SdkHttpError && error.status >= 400 && error.status < 500) return error.status
  return codeOf((error as Error).cause) === 'ECONNREFUSED' ? 'unreachable' : 'broken'
}
