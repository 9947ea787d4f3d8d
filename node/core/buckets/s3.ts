import { Readable } from 'node:stream'
import { AwsV4Signer } from 'aws4fetch'
import { Agent, type Dispatcher } from 'undici'
import type { Settings } from '../../../config/settings.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { type Bucket, type Kept, missing } from './bucket.ts'

interface Ask {
  method: 'GET' | 'HEAD' | 'PUT' | 'DELETE'
  name?: string
  query?: Record<string, string>
  headers?: Record<string, string>
  body?: Readable
  signal?: AbortSignal | undefined
}

const STALL_MS = 60_000

const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }

const tagOf = (xml: string, tag: string): string | undefined =>
  new RegExp(`<${tag}>([^<]*)<`)
    .exec(xml)?.[1]
    ?.replace(/&(?:#(\d{1,5})|(amp|lt|gt|quot|apos));/g, (_whole, code: string | undefined, name: string) =>
      code === undefined ? (ENTITIES[name] as string) : String.fromCharCode(Number(code)),
    )

/** Five calls of the S3 API, by path. The operator chose the URL, so the egress guard has no say. */
export class S3Bucket implements Bucket {
  readonly #settings: Settings['blobs']
  readonly #bucket: string
  readonly #prefix: string
  readonly #agent: Agent
  readonly #keys = new Map<string, ArrayBuffer>()

  constructor(settings: Settings['blobs'], ca: string[] | undefined) {
    const { origin, pathname } = new URL(settings.url as string)
    const [bucket, ...prefix] = pathname.split('/').filter(Boolean)
    this.#settings = settings
    this.#bucket = `${origin}/${bucket}`
    this.#prefix = prefix.map((part) => `${part}/`).join('')
    this.#agent = new Agent({ connect: { ca }, headersTimeout: STALL_MS, bodyTimeout: STALL_MS })
  }

  async put(name: string, size: number, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    const headers = { 'content-length': String(size) }
    // A source that refuses breaks the request too, and that is no fault of the bucket's.
    let fault: Refusal | undefined
    async function* watched(): AsyncGenerator<Uint8Array> {
      try {
        yield* chunks
      } catch (error) {
        if (error instanceof Refusal) fault = error
        throw error
      }
    }
    const { body } = await this.#ask({ method: 'PUT', name, headers, body: Readable.from(watched()) }).catch(
      (error: unknown) => Promise.reject(fault ?? error),
    )
    await body.dump()
  }

  async *read(name: string, start: number, end: number, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    if (end <= start) return
    const headers = { range: `bytes=${start}-${Number.isFinite(end) ? end - 1 : ''}` }
    const { statusCode, body } = await this.#ask({ method: 'GET', name, headers, signal }, [404, 416])
    if (statusCode >= 300) await body.dump()
    if (statusCode === 404) throw missing(name)
    if (statusCode === 416) return
    try {
      yield* body as AsyncIterable<Uint8Array>
    } catch (error) {
      throw this.#refusal(messageOf(error))
    }
  }

  async sizeOf(name: string): Promise<number | undefined> {
    const { statusCode, headers, body } = await this.#ask({ method: 'HEAD', name }, [404])
    await body.dump()
    return statusCode === 404 ? undefined : Number(headers['content-length'])
  }

  async *list(prefix: string): AsyncGenerator<Kept> {
    const query: Record<string, string> = { 'list-type': '2', prefix: this.#prefix + prefix }
    for (;;) {
      const xml = await (await this.#ask({ method: 'GET', query })).body.text()
      for (const [item] of xml.matchAll(/<Contents>.*?<\/Contents>/gs)) {
        const name = (tagOf(item, 'Key') ?? '').slice(this.#prefix.length)
        if (/^(?:attachments|pieces|[0-9a-f]+)\/[0-9a-f/]+$/.test(name))
          yield { name, size: Number(tagOf(item, 'Size')) }
      }
      if (tagOf(xml, 'IsTruncated') !== 'true') return
      // A page may be empty and not the last, so only the token says where the next begins.
      const token = tagOf(xml, 'NextContinuationToken')
      if (!token || token === query['continuation-token']) throw this.#refusal('its listing does not go on')
      query['continuation-token'] = token
    }
  }

  async remove(name: string): Promise<void> {
    await (await this.#ask({ method: 'DELETE', name }, [404])).body.dump()
  }

  async #ask(ask: Ask, expected: number[] = []): Promise<Dispatcher.ResponseData> {
    const { method, name, query, body, signal } = ask
    const { keyId: accessKeyId = '', secret: secretAccessKey = '', region } = this.#settings
    const url =
      this.#bucket +
      (name === undefined ? `?${new URLSearchParams(query).toString()}` : `/${this.#prefix}${name}`)
    const keys = { accessKeyId, secretAccessKey, region, service: 's3', cache: this.#keys }
    const signed = await new AwsV4Signer({ ...keys, method, url }).sign()
    const { origin, pathname, search } = signed.url
    const headers = { ...Object.fromEntries(signed.headers), ...ask.headers }
    const answer = await this.#agent
      .request({ origin, path: pathname + search, method, headers, body, signal })
      .catch((error: unknown) => Promise.reject(this.#refusal(messageOf(error))))
    if (answer.statusCode < 300 || expected.includes(answer.statusCode)) return answer
    const xml = await answer.body.text().catch(() => '')
    throw this.#refusal(`it answered HTTP ${answer.statusCode} ${tagOf(xml, 'Code') ?? ''}`.trim())
  }

  /** Peers may be told the message, so only the hint names the bucket. */
  #refusal(reason: string): Refusal {
    return new Refusal('unavailable', "the node's files cannot be reached just now; try again shortly", {
      hint: `Check that the bucket ${this.#bucket} exists, and blobs.keyId, blobs.secret and blobs.region. The fault was: ${reason}`,
      retryAfterMs: 2000,
      waitsAlone: true,
    })
  }
}
