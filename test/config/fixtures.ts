import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { ConfigError } from '../../config/error.ts'
import { locateHome } from '../../config/home.ts'

/** A home that lasts for one test, with this in its settings file. */
export function homeWith(settings?: string | Uint8Array) {
  const home = locateHome(mkdtempSync(join(tmpdir(), 'anp-config-')), {})
  onTestFinished(() => rmSync(home.path, { recursive: true }))
  if (settings !== undefined) writeFileSync(home.settings, settings)
  return home
}

export function errorOf(run: () => unknown): ConfigError {
  try {
    run()
  } catch (error) {
    if (error instanceof ConfigError) return error
    throw error
  }
  throw new Error('expected a ConfigError, but it was accepted')
}

/** The ways in which editors and shells save one text. */
export const ENCODINGS: [name: string, encode: (text: string) => Buffer][] = [
  ['UTF-8', (text) => Buffer.from(text)],
  ['UTF-8 with a mark', (text) => Buffer.from(`\ufeff${text}`)],
  ['CRLF', (text) => Buffer.from(text.replaceAll('\n', '\r\n'))],
  ['CR', (text) => Buffer.from(text.replaceAll('\n', '\r'))],
  [
    'UTF-16LE with a mark and CRLF',
    (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  ],
  ['UTF-16BE with a mark', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ['UTF-16LE', (text) => Buffer.from(text, 'utf16le')],
  ['UTF-16BE', (text) => Buffer.from(text, 'utf16le').swap16()],
]
