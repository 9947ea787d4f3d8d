import { Agent, type ClientRequest, type IncomingMessage, request } from 'node:http'
import { Readable } from 'node:stream'
import { ApiError } from './api-error.ts'

export { ApiError }

export interface Connection {
  /** `http://127.0.0.1:7401`, or `unix:` and the path of a socket. */
  url: string
  token: string
}

export interface Ask {
  method: string
  path: string
  headers?: Record<string, string>
  body?: string | Uint8Array | AsyncIterable<Uint8Array> | undefined
  signal?: AbortSignal | undefined
}

// Shorter than the node's own idle limit, so that a connection is never closed under a request.
const agent = new Agent({ keepAlive: true, timeout: 30_000 })

function unreachable(url: string, cause: unknown): ApiError {
  const hint = 'Start one with "anp-node start", or choose another with --home.'
  return new ApiError('node_unreachable', `no node is answering at ${url}`, hint, cause)
}

/** node:http rather than fetch: it reaches Unix sockets, and loads in a fraction of the time. */
export async function open(
  { url, token }: Connection,
  { method, path, headers, body, signal }: Ask,
): Promise<IncomingMessage> {
  const isSocket = url.startsWith('unix:')
  if (!isSocket && !(url.startsWith('http://') && URL.canParse(url))) {
    throw new ApiError(
      'invalid_input',
      `${url} is not the URL of a local API`,
      'It reads http://127.0.0.1:7401 or unix:PATH.',
    )
  }
  if (!/^[!-~]+$/.test(token))
    throw new ApiError('unauthorized', 'the token is empty or holds spaces', 'Copy it again.')
  const options = {
    method,
    path,
    agent,
    signal,
    socketPath: isSocket ? url.slice('unix:'.length) : undefined,
    headers: { 'content-type': 'application/json', ...headers, authorization: `Bearer ${token}` },
  }
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const sent = request(isSocket ? 'http://localhost' : url, options, resolve)
    sent.on('error', (error) => reject(signal?.aborted ? signal.reason : unreachable(url, error)))
    // A refusal may come long before the end. The rest is not worth sending, and its failure would go uncaught.
    sent.on('response', (answer) => answer.on('end', () => sent.writableFinished || sent.destroy()))
    if (typeof body !== 'object' || body instanceof Uint8Array) sent.end(body)
    else stream(body, sent, reject)
  })
  if (response.statusCode === 200 || response.statusCode === 204) return response
  const { error } = (await readJson(response, url)) as {
    error?: { code: string; message: string; hint?: string }
  }
  throw error === undefined
    ? unreachable(url, undefined)
    : new ApiError(error.code, error.message, error.hint)
}

/** A source that fails breaks the connection, so that the node does not take a part for the whole. */
function stream(body: AsyncIterable<Uint8Array>, sent: ClientRequest, fail: (error: unknown) => void): void {
  const source = Readable.from(body, { objectMode: false })
  source.on('error', (error) => {
    fail(error)
    sent.destroy()
  })
  sent.on('close', () => source.destroy())
  sent.on('response', () => source.unpipe(sent))
  source.pipe(sent)
}

export async function readJson(response: IncomingMessage, url: string): Promise<unknown> {
  try {
    const chunks: Buffer[] = []
    for await (const chunk of response) chunks.push(chunk as Buffer)
    return JSON.parse(Buffer.concat(chunks).toString())
  } catch (error) {
    throw unreachable(url, error)
  }
}
