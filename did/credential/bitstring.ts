import { promisify } from 'node:util'
import { gunzip, gunzipSync, gzipSync } from 'node:zlib'
import { toBase64url } from '../encoding.ts'
import { codeOf, quote, Refusal } from '../refusal.ts'
import type { StatusEntry } from './status-entry.ts'

/** The least that a list may hold, so that fetching it does not tell the issuer who is being checked. */
export const LIST_ENTRIES = 131_072

const INLINE_BYTES = 128 * 1024

export function encodeList(bits: Uint8Array): string {
  return `u${toBase64url(gzipSync(bits))}`
}

/** Stops at `maxBytes`, since gzip can expand a thousandfold. */
export async function expandList(encoded: string, maxBytes: number): Promise<Uint8Array> {
  // StatusList2021 has no multibase prefix. Gzip in base64 begins with H, so a u is never data.
  const base64 = encoded.startsWith('u') ? encoded.slice(1) : encoded
  if (/[^\w+/-]/.test(base64.replace(/==?$/, ''))) {
    throw new Refusal('status_unknown', 'the encodedList of the status list is not base64')
  }
  try {
    return await inflate(Buffer.from(base64, 'base64'), maxBytes)
  } catch (error) {
    throw new Refusal(
      'status_unknown',
      codeOf(error) === 'ERR_BUFFER_TOO_LARGE'
        ? `the status list expands to more than ${maxBytes} bytes (limits.statusList)`
        : 'the encodedList of the status list is not gzip',
    )
  }
}

/** A usual list takes less time than a trip to the thread pool. A large one must not hold up requests. */
function inflate(zipped: Buffer, maxBytes: number): Promise<Buffer> | Buffer {
  try {
    return gunzipSync(zipped, { maxOutputLength: Math.min(maxBytes, INLINE_BYTES) })
  } catch (error) {
    if (codeOf(error) !== 'ERR_BUFFER_TOO_LARGE' || maxBytes <= INLINE_BYTES) throw error
    return promisify(gunzip)(zipped, { maxOutputLength: maxBytes })
  }
}

/** Whether the entry's status is other than zero. Index 0 is the top bit of byte 0. */
export function isSet(bits: Uint8Array, { url, index, size }: StatusEntry): boolean {
  const entries = Math.floor((bits.length * 8) / size)
  if (entries < LIST_ENTRIES) {
    throw new Refusal(
      'status_unknown',
      `the status list at ${quote(url, 200)} has ${entries} entries, and must have at least ${LIST_ENTRIES}`,
    )
  }
  if (index >= entries) {
    throw new Refusal(
      'credential_invalid',
      `the status index ${index} is past the end of the list at ${quote(url, 200)}, which has ${entries} entries`,
    )
  }
  for (let bit = index * size; bit < (index + 1) * size; bit++) {
    if ((bits[Math.floor(bit / 8)] as number) & (0x80 >> (bit % 8))) return true
  }
  return false
}
