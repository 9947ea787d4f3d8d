import { base58 } from '@scure/base'

// Decoding base58 takes quadratic time, and no key or signature is longer than this.
const MAX_BASE58_LENGTH = 128

export function toMultibase(bytes: Uint8Array): string {
  return `z${base58.encode(bytes)}`
}

export function fromBase58(text: unknown): Uint8Array | undefined {
  try {
    return typeof text === 'string' && text.length <= MAX_BASE58_LENGTH ? base58.decode(text) : undefined
  } catch {
    return undefined
  }
}

export function fromMultibase(text: unknown): Uint8Array | undefined {
  return typeof text === 'string' && text.startsWith('z') ? fromBase58(text.slice(1)) : undefined
}

export function toBase64url(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString('base64url')
}

/** Buffer skips what it cannot read, so only a text that comes back the same is accepted. */
export function fromBase64url(text: unknown): Uint8Array | undefined {
  if (typeof text !== 'string') return undefined
  const bytes = Buffer.from(text, 'base64url')
  return bytes.toString('base64url') === text ? bytes : undefined
}

export function fromHex(text: unknown): Uint8Array | undefined {
  return typeof text === 'string' && /^(?:[0-9a-f]{2}){1,128}$/i.test(text)
    ? Buffer.from(text, 'hex')
    : undefined
}
