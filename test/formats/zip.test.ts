import { buffer } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { readZip, zipOf } from '../../cli/formats/zip.ts'

/** A ZIP of one file whose name is these bytes, without the flag that says they are UTF-8. */
async function unflagged(name: Buffer) {
  const placeholder = 'n'.repeat(name.length)
  const zip = await buffer(zipOf([{ path: placeholder, data: 'text' }]))
  const central = zip.indexOf('PK\x01\x02')
  for (const flags of [6, central + 8]) zip.writeUInt16LE(zip.readUInt16LE(flags) & ~0x800, flags)
  for (const from of [0, central]) name.copy(zip, zip.indexOf(placeholder, from))
  return zip
}

test.each([
  ['UTF-8, as zip and macOS write it', Buffer.from('café.md')],
  ['CP437, as Windows writes it', Buffer.from('caf\x82.md', 'latin1')],
])('a name in %s reads as it was saved', async (_, name) => {
  expect([...(await readZip(await unflagged(name), 'a.zip', () => {})).keys()]).toEqual(['café.md'])
})
