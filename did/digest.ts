import { hash } from 'node:crypto'
import { canonicalize } from './json.ts'

/** SHA-256 in unpadded base64url: 43 characters that are safe in keys, paths and headers. */
export function hashText(text: string): string {
  return hash('sha256', text, 'base64url')
}

/** The digest of a text that is canonical JSON already. */
export function digestCanonical(canonical: string): string {
  return `sha-256:${hashText(canonical)}`
}

/** The digest of a JSON value, in the form that ANP gives `negotiationDigest`. */
export function digestOf(value: unknown): string {
  return digestCanonical(canonicalize(value))
}
