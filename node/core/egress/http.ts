import type { LookupAddress } from 'node:dns'
import { lookup } from 'node:dns/promises'
import { isIP, type LookupFunction } from 'node:net'
import type { Readable } from 'node:stream'
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls'
import { LRUCache } from 'lru-cache'
import type { Pool } from 'undici'
import { codeOf, messageOf, quote } from '../../../did/refusal.ts'
import { memoize } from '../memo.ts'
import { chunksOf, flatHeaders, type Transfer, type TransferAnswer } from '../transfer.ts'
import {
  answerTooLarge,
  DeliveryFailure,
  type Egress,
  type EgressRequest,
  type EgressResponse,
  NOT_TLS,
} from './egress.ts'
import { type EgressPolicy, hostnameOf, type Reach } from './policy.ts'

export interface HttpEgressOptions {
  policy: EgressPolicy
  /** PEM certificates to trust beside the built-in roots. */
  ca?: string | undefined
  resolveHost?: (hostname: string) => Promise<LookupAddress[]>
  /** Only for URLs that the operator chose: they may be plain http, and at any address. */
  isUnguarded?: boolean
}

const MAX_POOLS = 512
// Below the five seconds after which many servers close an idle connection, to lose fewer races with them.
const KEEP_ALIVE_MS = 4000
const READ_AHEAD_BYTES = 2 ** 18
const LOOPBACK: LookupAddress[] = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
]
const isAddress = memoize((hostname) => isIP(hostname) !== 0)
const GET_HEADERS = { accept: 'application/json' }
const POST_HEADERS = { 'content-type': 'application/json' }
const NO_BYTES = new Uint8Array()

// Loaded at the first request, since it takes 8 MB and a node may go long without calling anyone.
let undici: typeof import('undici') | undefined

export class HttpEgress implements Egress {
  readonly #policy: EgressPolicy
  readonly #secureContext: SecureContext | undefined
  readonly #resolveHost: (hostname: string) => Promise<LookupAddress[]>
  readonly #urls = new LRUCache<string, URL>({ max: 4 * MAX_POOLS })
  readonly #pools = new LRUCache<string, Pool>({
    max: MAX_POOLS,
    dispose: (pool) => void pool.close().catch(() => {}),
  })
  readonly #isUnguarded: boolean
  #closed = false

  constructor({ policy, ca, resolveHost, isUnguarded = false }: HttpEgressOptions) {
    this.#isUnguarded = isUnguarded
    this.#policy = policy
    this.#secureContext =
      ca === undefined ? undefined : createSecureContext({ ca: [...rootCertificates, ca] })
    this.#resolveHost = resolveHost ?? ((hostname) => lookup(hostname, { all: true }))
  }

  async request(request: EgressRequest): Promise<EgressResponse> {
    undici ??= await import('undici')
    return exchange(...this.#open(request), request)
  }

  async transfer(transfer: Transfer, source: string): Promise<TransferAnswer> {
    undici ??= await import('undici')
    return stream(...this.#open({ url: transfer.uri, source }), transfer)
  }

  async close(): Promise<void> {
    this.#closed = true
    await Promise.all([...this.#pools.values()].map((pool) => pool.destroy()))
  }

  #open(request: Pick<EgressRequest, 'url' | 'source'>): [Pool, URL] {
    if (this.#closed) throw new DeliveryFailure('unavailable', 'the node is stopping', false)
    const url = this.#parse(request.url)
    if (this.#isUnguarded) return [this.#pool(url, 'any'), url]
    if (url.protocol !== 'https:' && !(url.protocol === 'http:' && url.hostname === 'localhost')) {
      throw new DeliveryFailure('forbidden', `${quote(request.url)} is not encrypted`, false, {
        hint: 'Use https. Plain http is for localhost only.',
      })
    }
    const reach = this.#policy.reachOf(url, this.#parse(request.source ?? request.url))
    // A literal address is dialled without a look-up, so the check below would never see it.
    const hostname = hostnameOf(url)
    if (isAddress(hostname) && !this.#policy.permits(hostname, reach)) throw refused(hostname)
    return [this.#pool(url, reach), url]
  }

  #parse(text: string): URL {
    let url = this.#urls.get(text)
    if (url === undefined) {
      if (text.length > 2048 || !URL.canParse(text)) {
        throw new DeliveryFailure('invalid_input', `${quote(text)} is not a URL`, false)
      }
      url = new URL(text)
      this.#urls.set(text, url)
    }
    return url
  }

  // A connection that was allowed for one reach must not be reused by a request with less.
  #pool({ origin }: URL, reach: Reach): Pool {
    const key = `${reach} ${origin}`
    let pool = this.#pools.get(key)
    if (pool === undefined) {
      const connect = {
        lookup: this.#guardedLookup(reach),
        secureContext: this.#secureContext,
        autoSelectFamily: true,
        // Node 20 abandons an address after 250 ms, which a busy event loop or a distant host takes up.
        autoSelectFamilyAttemptTimeout: 2000,
      }
      const { Pool } = undici as typeof import('undici')
      pool = new Pool(origin, { connect, keepAliveTimeout: KEEP_ALIVE_MS, headersTimeout: 0, bodyTimeout: 0 })
      this.#pools.set(key, pool)
    }
    return pool
  }

  /** The socket dials exactly what this returns, so a name cannot change its address after the check. */
  #guardedLookup(reach: Reach): LookupFunction {
    return (hostname, options, callback) => {
      const found = hostname === 'localhost' ? Promise.resolve(LOOPBACK) : this.#resolveHost(hostname)
      found.then(
        (addresses) => {
          const permitted = addresses.filter(({ address }) => this.#policy.permits(address, reach))
          const [first] = permitted
          if (first === undefined) callback(refused(hostname), [])
          else if (options.all) callback(null, permitted)
          else callback(null, first.address, first.family)
        },
        (error: NodeJS.ErrnoException) => callback(error, []),
      )
    }
  }
}

function refused(hostname: string): DeliveryFailure {
  const message = `${hostname} is at a private address, which is not dialled unless network.allow lists it`
  return new DeliveryFailure('forbidden', message, false, {
    hint: `If you mean to reach it, add ${hostname} to the setting network.allow.`,
  })
}

function exchange(pool: Pool, url: URL, request: EgressRequest): Promise<EgressResponse> {
  const {
    body,
    method = body === undefined ? 'GET' : 'POST',
    headers: given,
    signal,
    maxBytes,
    timeoutMs,
  } = request
  return new Promise((resolve, reject) => {
    let running: { abort(reason: Error): void } | undefined
    let failure: DeliveryFailure | undefined
    const response: EgressResponse = { status: 0, headers: {}, body: NO_BYTES }
    const chunks: Buffer[] = []
    let size = 0
    const fail = (reason: DeliveryFailure): void => {
      if (failure !== undefined) return
      failure = reason
      settle()
      running?.abort(reason)
      reject(reason)
    }
    const timer = setTimeout(() => {
      const message = `${url.origin} did not answer within ${timeoutMs / 1000} s (network.timeout)`
      fail(new DeliveryFailure('unreachable', message, running !== undefined))
    }, timeoutMs)
    const stop = (): void =>
      fail(new DeliveryFailure('unavailable', 'the request was stopped', running !== undefined))
    const settle = (): void => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', stop)
    }
    if (signal?.aborted) return stop()
    signal?.addEventListener('abort', stop)
    const usual = body === undefined ? GET_HEADERS : POST_HEADERS
    const headers = given === undefined ? usual : { ...usual, ...given }
    pool.dispatch(
      { method, path: url.pathname + url.search, headers, body, idempotent: false, blocking: false },
      {
        onRequestStart(controller) {
          running = controller
          // The caller has been told that nothing was sent, so nothing may be.
          if (failure !== undefined) controller.abort(failure)
        },
        onResponseStart(_controller, status, headers) {
          response.status = status
          response.headers = headers
        },
        onResponseData(_controller, chunk) {
          size += chunk.length
          if (size <= maxBytes) chunks.push(chunk)
          else fail(answerTooLarge(request))
        },
        onResponseEnd() {
          settle()
          response.body = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks)
          resolve(response)
        },
        onResponseError: (_controller, error) => fail(explain(error, url, running !== undefined)),
      },
    )
  })
}

async function stream(
  pool: Pool,
  url: URL,
  { method, headers, body, signal }: Transfer,
): Promise<TransferAnswer> {
  let isSent = false
  async function* noted(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    isSent = true
    yield* chunks
  }
  try {
    const answer = await pool.request({
      method,
      path: url.pathname + url.search,
      headers,
      // The library takes any async iterable, though its types do not say so.
      body: body && (noted(body) as unknown as Readable),
      signal,
      idempotent: false,
      highWaterMark: READ_AHEAD_BYTES,
    })
    // An answer that nobody reads is ended by the signal, as an error.
    answer.body.on('error', () => {})
    return { status: answer.statusCode, headers: flatHeaders(answer.headers), body: chunksOf(answer.body) }
  } catch (error) {
    throw explain(error as Error, url, isSent)
  }
}

const CAUSES: [pattern: RegExp, reason: string | undefined, hint: string][] = [
  [/ECONNREFUSED/, 'nothing listens there', 'Check that it is running, and its port.'],
  [/ENOTFOUND|EAI_AGAIN/, 'its name is not found', 'Check the spelling of the host.'],
  [/UND_ERR_SOCKET|ECONNRESET/, 'it closed the connection', 'If it serves HTTPS, give an https URL.'],
  [NOT_TLS, 'it does not speak TLS', 'Check the port and the scheme.'],
  [
    /CERT|SELF_SIGNED|UNABLE_TO/,
    undefined,
    'If a private authority signed it, name that one in the setting network.ca.',
  ],
]

function explain(error: Error, url: URL, sent: boolean): DeliveryFailure {
  if (error instanceof DeliveryFailure) return error
  const first: unknown = error instanceof AggregateError ? error.errors[0] : error
  const [, reason, hint] = CAUSES.find(([pattern]) => pattern.test(codeOf(first) ?? '')) ?? []
  const message = `cannot reach ${url.origin}: ${reason ?? messageOf(first)}`
  return new DeliveryFailure('unreachable', message, sent, {
    hint: url.protocol === 'https:' && hint?.includes('https URL') ? undefined : hint,
    cause: first,
  })
}
