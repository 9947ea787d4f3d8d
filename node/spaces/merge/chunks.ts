// Automerge skips what it cannot read at the end of its input, so the framing is checked here.
import { createHash } from 'node:crypto'
import { inflateRawSync } from 'node:zlib'
import { codeOf, Refusal } from '../../../did/refusal.ts'

const MAGIC = Buffer.from([0x85, 0x6f, 0x4a, 0x83])
const CHECKSUM_AT = 4
const TYPE_AT = 8
const KINDS = ['document', 'change', 'deflated', 'bundle'] as const
const MAX_INFLATED_BYTES = 32 * 1024 * 1024

export interface Chunk {
  kind: Exclude<(typeof KINDS)[number], 'deflated'>
  bytes: Buffer
}

/** Each chunk is the magic number, a checksum, a type, a length in LEB128, and that many bytes. */
export function* chunksOf(bytes: Buffer): Generator<Chunk> {
  for (let rest = bytes; rest.length > 0; ) {
    if (!rest.subarray(0, CHECKSUM_AT).equals(MAGIC)) throw malformed('are not in the format of Automerge')
    const { start, end } = extentOf(rest)
    const kind = KINDS[rest[TYPE_AT] as number]
    if (kind === undefined) throw malformed('hold a kind of chunk that this version of Automerge lacks')
    const whole = rest.subarray(0, end)
    const chunk: Chunk =
      kind === 'deflated' ? { kind: 'change', bytes: inflate(whole, start) } : { kind, bytes: whole }
    const hash = createHash('sha256').update(chunk.bytes.subarray(TYPE_AT)).digest()
    if (hash.compare(whole, CHECKSUM_AT, TYPE_AT, 0, 4) !== 0) throw malformed('do not match their checksum')
    yield chunk
    rest = rest.subarray(end)
  }
}

function extentOf(chunk: Buffer): { start: number; end: number } {
  let length = 0
  for (const [place, byte] of chunk.subarray(TYPE_AT + 1, TYPE_AT + 6).entries()) {
    length += (byte & 0x7f) * 128 ** place
    const start = TYPE_AT + 2 + place
    if (byte < 0x80 && start + length <= chunk.length) return { start, end: start + length }
  }
  throw malformed('are cut short')
}

/** The checksum of a deflated change is that of the plain one. */
function inflate(chunk: Buffer, start: number): Buffer {
  let data: Buffer
  try {
    data = inflateRawSync(chunk.subarray(start), { maxOutputLength: MAX_INFLATED_BYTES })
  } catch (error) {
    if (codeOf(error) !== 'ERR_BUFFER_TOO_LARGE') throw malformed('cannot be inflated')
    throw new Refusal('too_large', `a change inflates to more than ${MAX_INFLATED_BYTES} bytes`)
  }
  const header = [KINDS.indexOf('change')]
  let length = data.length
  for (; length >= 0x80; length >>>= 7) header.push((length & 0x7f) | 0x80)
  return Buffer.concat([chunk.subarray(0, TYPE_AT), Buffer.from([...header, length]), data])
}

const malformed = (what: string): Refusal => new Refusal('invalid_input', `the bytes to merge ${what}`)
