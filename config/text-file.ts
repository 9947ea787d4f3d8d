import { readFileSync } from 'node:fs'
import { ConfigError } from './error.ts'

function encodingOf(bytes: Uint8Array): 'utf-8' | 'utf-16le' | 'utf-16be' {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le'
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be'
  // Without a mark, UTF-16 shows itself by the zero beside each of its first letters.
  if (bytes.length >= 4 && bytes.length % 2 === 0) {
    if (bytes[0] !== 0 && bytes[1] === 0 && bytes[3] === 0) return 'utf-16le'
    if (bytes[0] === 0 && bytes[1] !== 0 && bytes[2] === 0) return 'utf-16be'
  }
  return 'utf-8'
}

/** Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte order mark. */
export function decodeText(bytes: Uint8Array, name: string, hint = 'Save it as UTF-8.'): string {
  try {
    const text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes)
    if (!text.includes('\0')) return text
  } catch {
    // Refused below, as a binary file is.
  }
  throw new ConfigError('invalid_input', `${name} is not UTF-8 or UTF-16 text`, hint)
}

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
}

export function readTextFile(path: string, binaryHint?: string): string {
  let bytes: Buffer
  try {
    bytes = readFileSync(path)
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException
    throw new ConfigError(
      code === 'ENOENT' ? 'not_found' : 'invalid_input',
      `cannot read ${path}: ${REASONS[code] ?? message}`,
      'Check the path and who may read it.',
    )
  }
  return decodeText(bytes, path, binaryHint)
}

/** The lines of a stream in any of those encodings, each as soon as it ends. Bytes that are not text become U+FFFD. */
export async function* decodeLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined
  let [head, pending] = [Buffer.alloc(0), '']
  for await (const chunk of chunks) {
    if (decoder === undefined) head = Buffer.concat([head, chunk])
    if (head.length < 4) continue
    const bytes = decoder === undefined ? head : chunk
    decoder ??= new TextDecoder(encodingOf(head.subarray(0, 4)))
    const lines = decoder.decode(bytes, { stream: true }).split(/[\r\n]/)
    lines[0] = pending + lines[0]
    pending = lines.pop() as string
    yield* lines
  }
  yield pending + (decoder?.decode() ?? head.toString())
}
