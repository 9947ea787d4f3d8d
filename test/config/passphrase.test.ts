import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readPassphrase } from '../../config/passphrase.ts'
import { ENCODINGS, errorOf, homeWith } from './fixtures.ts'

function fileWith(content: string | Uint8Array) {
  const path = join(homeWith().path, 'passphrase')
  writeFileSync(path, content)
  return { ANP_NODE_PASSPHRASE_FILE: path }
}

test('the variable is taken as it is, and an empty one is none', () => {
  expect(readPassphrase({ ANP_NODE_PASSPHRASE: ' open sesame ' })).toBe(' open sesame ')
  expect(readPassphrase({ ANP_NODE_PASSPHRASE: '', ANP_NODE_PASSPHRASE_FILE: '' })).toBeUndefined()
  expect(readPassphrase({})).toBeUndefined()
})

test.each(ENCODINGS)('a file saved as %s loses its line ends and keeps its spaces', (_, encode) => {
  for (const text of [' open sésame ', ' open sésame \n', '\n open sésame \n\n']) {
    expect(readPassphrase(fileWith(encode(text)))).toBe(' open sésame ')
  }
})

test.each(['', '\r\n', '\ufeff\n'])('a file of %j is refused as empty', (text) => {
  expect(errorOf(() => readPassphrase(fileWith(text))).message).toContain('is empty')
})

test('random bytes are refused, since reading them as text would lose some', () => {
  expect(errorOf(() => readPassphrase(fileWith(Buffer.from('9f80c3ff41', 'hex')))).message).toContain(
    'not UTF-8',
  )
})

test('a missing file and a folder are each named for what they are', () => {
  const { path } = homeWith()
  const missing = join(path, 'missing')

  expect(errorOf(() => readPassphrase({ ANP_NODE_PASSPHRASE_FILE: missing }))).toMatchObject({
    code: 'not_found',
    message: `cannot read ${missing}: there is no such file`,
  })
  expect(errorOf(() => readPassphrase({ ANP_NODE_PASSPHRASE_FILE: path })).message).toContain(
    'it is a folder',
  )
})

test('the variable and a file together are refused, showing neither secret', () => {
  const { message } = errorOf(() => readPassphrase({ ...fileWith('sesame'), ANP_NODE_PASSPHRASE: 'sesame' }))

  expect(message).toContain('both')
  expect(message).not.toContain('sesame')
})
