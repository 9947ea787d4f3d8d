// The framing of both stream protocols. docs/protocol.md specifies it.
import type { z } from 'zod'
import { parseJson } from '../../../did/json.ts'
import type { Pipe } from './pipe.ts'

export const ENVELOPES = '/anp-node/envelopes/1.0.0'
export const TRANSFER = '/anp-node/transfer/1.0.0'

export const Kind = { head: 0, request: 1, answer: 2, data: 3, end: 4 } as const

export interface Header {
  length: number
  kind: number
  id: number
  retryAfterS: number
}

export const HEADER_BYTES = 11
const MAX_HEAD_BYTES = 16 * 1024
const MAX_HEAD_DEPTH = 8
/** A frame that is too large is read past, so that the others on its stream live. Beyond this, they do not. */
const OVERRUN_BYTES = 8 * 2 ** 20

export function putHeader(into: Buffer, at: number, { length, kind, id, retryAfterS }: Header): number {
  into.writeUInt32BE(length, at)
  into[at + 4] = kind
  into.writeUInt32BE(id, at + 5)
  return into.writeUInt16BE(Math.min(retryAfterS, 0xffff), at + 9)
}

export function headerOf(kind: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES)
  putHeader(bytes, 0, { length, kind, id: 0, retryAfterS: 0 })
  return bytes
}

/** `undefined` at the end of the stream. */
export async function readHeader(pipe: Pipe, withinMs?: number): Promise<Header | undefined> {
  const bytes = await pipe.read(HEADER_BYTES, withinMs)
  return (
    bytes && {
      length: bytes.readUInt32BE(0),
      kind: bytes[4] as number,
      id: bytes.readUInt32BE(5),
      retryAfterS: bytes.readUInt16BE(9),
    }
  )
}

/** `undefined` if it is larger than `maxBytes`. */
export async function readPayload(
  pipe: Pipe,
  length: number,
  maxBytes: number,
  withinMs: number,
): Promise<Buffer | undefined> {
  if (length <= maxBytes) return (await pipe.read(length, withinMs)) ?? cutShort()
  if (length > maxBytes + OVERRUN_BYTES) throw new Error(`it sent a frame of ${length} bytes`)
  for (let left = length; left > 0; ) left -= ((await pipe.readSome(left, withinMs)) ?? cutShort()).length
  return undefined
}

export function cutShort(): never {
  throw new Error('the stream was cut short')
}

/** Each side of a stream begins with one. */
export function writeHead(pipe: Pipe, head: object): Promise<void> {
  const json = Buffer.from(JSON.stringify(head))
  return pipe.write(Buffer.concat([headerOf(Kind.head, json.length), json]))
}

export async function readHead<Head>(pipe: Pipe, shape: z.ZodType<Head>, withinMs?: number): Promise<Head> {
  const { kind, length } = (await readHeader(pipe, withinMs)) ?? cutShort()
  if (kind === Kind.head && length <= MAX_HEAD_BYTES) {
    const bytes = (await pipe.read(length, withinMs)) ?? cutShort()
    const { data } = shape.safeParse(parseJson(bytes, MAX_HEAD_DEPTH))
    if (data !== undefined) return data
  }
  throw new Error('its stream does not begin as the protocol says')
}
