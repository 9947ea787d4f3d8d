import { secretIn } from './secrets.ts'

// As Git judges it: text has no zero byte near its start.
const PROBE_BYTES = 8000
const WINDOW_CHARS = 2 ** 16
// Twice what any secret is recognised by, so that each lies whole in some window.
const OVERLAP_CHARS = 4000
const EDGE_CHARS = 500

/** Looks for secrets in bytes as they pass, with bounded memory. Bytes that are not text are not looked at. */
export class SecretScanner {
  #start = Buffer.alloc(0)
  #decoder: InstanceType<typeof TextDecoder> | 'binary' | undefined
  #text = ''

  /** The kind of a secret, if one has now been seen. Without a chunk, the bytes have ended. */
  take(chunk?: Uint8Array): string | undefined {
    const isLast = chunk === undefined
    let bytes = chunk ?? new Uint8Array()
    if (this.#decoder === undefined) {
      bytes = this.#start = Buffer.concat([this.#start, bytes])
      if (bytes.length < PROBE_BYTES && !isLast) return undefined
      const encoding = encodingOf(bytes)
      this.#decoder = encoding === undefined ? 'binary' : new TextDecoder(encoding)
    }
    if (this.#decoder === 'binary') return undefined
    const text = (this.#text += this.#decoder.decode(bytes, { stream: !isLast }))
    if (isLast) return secretIn(text)
    if (text.length < WINDOW_CHARS) return undefined
    this.#text = text.slice(gapBefore(text, text.length - OVERLAP_CHARS))
    return secretIn(text.slice(0, gapBefore(text, text.length - 1)))
  }
}

function encodingOf(start: Uint8Array): string | undefined {
  if (start[0] === 0xff && start[1] === 0xfe) return 'utf-16le'
  if (start[0] === 0xfe && start[1] === 0xff) return 'utf-16be'
  return start.subarray(0, PROBE_BYTES).includes(0) ? undefined : 'utf-8'
}

/** A window ends between words if it can, since a piece of a harmless word may look like a secret. */
function gapBefore(text: string, end: number): number {
  for (let at = end; at > end - EDGE_CHARS; at--) if (/[\s",]/.test(text.charAt(at))) return at
  return end
}
