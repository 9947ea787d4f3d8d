import { buffer } from 'node:stream/consumers'
import { readZip, zipOf } from '../../cli/formats/zip.ts'
import { decodeText } from '../../config/text-file.ts'
import type { Target } from './wire.ts'

const modified = '2025-01-01T00:00:00Z'
const sound = await buffer(
  zipOf([
    { path: 'notes/é.md', data: '# Title\r\n'.repeat(20), modified },
    { path: 'wide.json', data: Buffer.from('\ufeff{"a":"é"}', 'utf16le'), modified },
  ]),
)

/** What an import does before any format reads: it unpacks, and decodes each file. */
export const ZIP: Target = {
  make(mutator) {
    const bytes = Buffer.from(sound)
    for (let left = 1 + mutator.below(3); left > 0; left--)
      bytes[mutator.below(bytes.length)] = mutator.pick([0, 0xff, 0x2e, 0x2f, mutator.below(256)])
    return bytes
      .subarray(0, mutator.below(8) === 0 ? mutator.below(bytes.length) : undefined)
      .toString('base64')
  },
  async read(input) {
    for (const [path, { bytes }] of await readZip(Buffer.from(input, 'base64'), 'a.zip', () => {}))
      decodeText(bytes, path)
  },
}
