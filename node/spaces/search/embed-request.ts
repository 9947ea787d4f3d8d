import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { resolve } from 'node:path'
import { z } from 'zod'
import { readTextFile } from '../../../config/text-file.ts'
import { codeOf } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { trustedRoots } from '../../core/egress/create.ts'

const TIMEOUT_MS = 30_000
const MAX_DIMENSIONS = 8192
// Room for that many numbers, each on an indented line of its own.
const MAX_BYTES_PER_TEXT = 40 * MAX_DIMENSIONS

const Answer = z.object({
  data: z.array(z.object({ index: z.int().optional(), embedding: z.array(z.number()).max(MAX_DIMENSIONS) })),
})

/** Its message goes on from "the embeddings endpoint". It never quotes the answer, which may quote a text. */
export class EndpointFault extends Error {
  override name = 'EndpointFault'
  /** Whether one of the texts may be the cause, rather than the endpoint. Some servers say "too long" with a 500. */
  readonly mayBeInput: boolean

  constructor(message: string, status = 0) {
    super(message)
    this.mayBeInput = [400, 413, 422, 500].includes(status)
  }
}

function adviceOn(status: number): string {
  if (status === 401 || status === 403) return ' (check embeddings.keyFile)'
  if (status === 400 || status === 404) return ' (check embeddings.url and embeddings.model)'
  return status >= 300 && status < 400 ? ', a redirect, which is never followed' : ''
}

/** Read for each request, so that a new key needs no restart. */
function authorization({ home, settings }: Core): { authorization?: string } {
  const { keyFile } = settings.embeddings
  if (keyFile === undefined) return {}
  try {
    return { authorization: `Bearer ${readTextFile(resolve(home.path, keyFile)).trim()}` }
  } catch {
    throw new EndpointFault('needs the key in embeddings.keyFile, which cannot be read')
  }
}

/** The operator chose the URL, so the egress guard has no say. */
function post(core: Core, base: string, body: string, signal: AbortSignal): Promise<IncomingMessage> {
  const url = new URL(base)
  url.pathname = `${url.pathname.replace(/\/+$/, '').replace(/\/embeddings$/, '')}/embeddings`
  const headers = { 'content-type': 'application/json', ...authorization(core) }
  const isSecure = url.protocol === 'https:'
  const trust = isSecure ? { ca: trustedRoots(core.settings, core.home) } : {}
  return new Promise((answer, reject) => {
    const send = (isRepeat: boolean): void => {
      const options = { method: 'POST', headers, signal, ...trust }
      const request = (isSecure ? httpsRequest : httpRequest)(url, options, answer)
      // The server may close a kept connection just as it is used again.
      request.on('error', (error) =>
        !isRepeat && request.reusedSocket && codeOf(error) === 'ECONNRESET' ? send(true) : reject(error),
      )
      request.end(body)
    }
    send(false)
  })
}

async function readBody(response: IncomingMessage, maxBytes: number): Promise<string> {
  const { statusCode = 0 } = response
  if (statusCode !== 200) {
    response.destroy()
    throw new EndpointFault(`answered HTTP ${statusCode}${adviceOn(statusCode)}`, statusCode)
  }
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size > maxBytes) throw new EndpointFault('answered with far more than the vectors asked for')
    chunks.push(chunk)
  }
  return Buffer.concat(chunks).toString()
}

function unitVectorsIn(body: string, count: number): Float32Array[] {
  const nonsense = new EndpointFault('did not answer with one vector for each text')
  let data: z.output<typeof Answer>['data']
  try {
    data = Answer.parse(JSON.parse(body)).data.sort((a, b) => (a.index ?? 0) - (b.index ?? 0))
  } catch {
    throw nonsense
  }
  if (data.length !== count) throw nonsense
  return data.map(({ embedding }) => {
    const length = Math.hypot(...embedding)
    if (length === 0 || !Number.isFinite(length) || embedding.length !== data[0]?.embedding.length)
      throw nonsense
    return new Float32Array(embedding.map((value) => value / length))
  })
}

/** One request in OpenAI's form, which gives a unit vector for each text. It fails only with an `EndpointFault`. */
export async function requestVectors(core: Core, url: string, texts: string[]): Promise<Float32Array[]> {
  const stopper = new AbortController()
  const stop = (): void => stopper.abort()
  const cancel = core.clock.after(TIMEOUT_MS, stop)
  core.jobs.signal.addEventListener('abort', stop)
  if (core.jobs.signal.aborted) stop()
  try {
    // A text that was cut may end in half a character, which strict servers refuse.
    const input = texts.map((text) => text.toWellFormed())
    const body = JSON.stringify({ model: core.settings.embeddings.model, input })
    const response = await post(core, url, body, stopper.signal)
    return unitVectorsIn(await readBody(response, texts.length * MAX_BYTES_PER_TEXT), texts.length)
  } catch (error) {
    if (error instanceof EndpointFault) throw error
    if (stopper.signal.aborted) throw new EndpointFault(`did not answer within ${TIMEOUT_MS / 1000} s`)
    throw new EndpointFault(`cannot be reached (${codeOf(error) ?? 'the connection broke'})`)
  } finally {
    cancel()
    core.jobs.signal.removeEventListener('abort', stop)
  }
}
