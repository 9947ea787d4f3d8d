// A backup before it is compressed and encrypted. docs/reference/api.md#a-backup gives the format.
import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import type { Entry } from '../core/store/store.ts'

export const BLOB_NAME = /^(?:attachments|[0-9a-f]+)\/[0-9a-f]+$/

const Header = z.object({
  type: z.literal('Backup'),
  version: z.number(),
  did: z.string(),
  createdAt: z.string(),
  format: z.string(),
  /** The texts of the key file and the settings file. */
  keys: z.string(),
  settings: z.string(),
  /** What opens the key file. The running node never gives it: whoever writes the file adds it. */
  unlock: z.string().optional(),
})
export type Header = z.output<typeof Header>

export interface Totals {
  entries: number
  blobs: number
  bytes: number
}

export type Frame =
  | { kind: 'header'; value: Header }
  | { kind: 'entries'; value: Entry[] }
  | { kind: 'blob'; value: { name: string; size: number } }
  | { kind: 'bytes'; value: Uint8Array }
  /** The blob that was begun was erased while it was being read. */
  | { kind: 'erased'; value: null }
  | { kind: 'end'; value: Totals }

export const BACKUP_VERSION = 1
const KINDS = ['header', 'entries', 'blob', 'bytes', 'erased', 'end'] as const
const HEAD_BYTES = 5

const SHAPES = {
  header: Header,
  entries: z.array(z.tuple([z.string(), z.string()])),
  // A name becomes a path.
  blob: z.object({ name: z.string().regex(BLOB_NAME), size: z.int().min(0) }),
  erased: z.null(),
  end: z.object({ entries: z.number(), blobs: z.number(), bytes: z.number() }),
}

export const damaged = (how: string): Refusal =>
  new Refusal('invalid_input', `the backup is damaged: ${how}`, {
    hint: 'Use another copy of it, or an earlier backup.',
  })

export async function* encodeFrames(frames: AsyncIterable<Frame>): AsyncGenerator<Uint8Array> {
  for await (const { kind, value } of frames) {
    const payload = kind === 'bytes' ? value : Buffer.from(JSON.stringify(value))
    const head = Buffer.alloc(HEAD_BYTES, KINDS.indexOf(kind))
    head.writeUInt32BE(payload.length, 1)
    yield Buffer.concat([head, payload])
  }
}

function readFrame(code: number, payload: Buffer): Frame {
  const kind = KINDS[code]
  if (kind === 'bytes') return { kind, value: payload }
  try {
    return { kind, value: SHAPES[kind as keyof typeof SHAPES].parse(JSON.parse(payload.toString())) } as Frame
  } catch {
    throw damaged('a part of it cannot be read')
  }
}

async function* split(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  let [held, heldBytes, needed] = [[] as Uint8Array[], 0, HEAD_BYTES]
  for await (const chunk of chunks) {
    held.push(chunk)
    if ((heldBytes += chunk.length) < needed) continue
    let rest = Buffer.concat(held)
    for (;;) {
      needed = HEAD_BYTES + (rest.length < HEAD_BYTES ? 0 : rest.readUInt32BE(1))
      if (rest.length < needed) break
      yield readFrame(rest[0] as number, rest.subarray(HEAD_BYTES, needed))
      rest = rest.subarray(needed)
    }
    ;[held, heldBytes] = [[rest], rest.length]
  }
}

/** The frames of a backup. It throws unless they begin with a header, and are all that their end counts. */
export async function* decodeFrames(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  const totals: Totals = { entries: 0, blobs: 0, bytes: 0 }
  let last: Frame['kind'] | undefined
  let [size, owed] = [0, 0]
  for await (const frame of split(chunks)) {
    const { kind, value } = frame
    const isInBlob = kind === 'bytes' || kind === 'erased'
    if ((kind === 'header') !== (last === undefined) || last === 'end' || isInBlob !== owed > 0)
      throw damaged('its parts are out of order')
    if (kind === 'header' && value.version > BACKUP_VERSION)
      throw new Refusal('unsupported', `the backup has version ${value.version}`, {
        hint: 'Run the newer anp-node that wrote it.',
      })
    if (kind === 'entries') totals.entries += value.length
    if (kind === 'blob') owed = size = value.size
    if (kind === 'bytes' && (owed -= value.length) < 0) throw damaged('a file is longer than it says')
    if (kind === 'erased') owed = 0
    else if ((kind === 'blob' || kind === 'bytes') && owed === 0)
      Object.assign(totals, { blobs: totals.blobs + 1, bytes: totals.bytes + size })
    if (kind === 'end' && JSON.stringify(value) !== JSON.stringify(totals))
      throw damaged('it lacks some of what it counts')
    last = kind
    yield frame
  }
  if (last !== 'end') throw damaged('it breaks off before its end')
}
