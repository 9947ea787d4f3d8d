import { expect, test } from 'vitest'
import { safeMediaType } from '../../protocol/attachment.ts'
import { safeFileName, safeFileNames } from '../../protocol/file-name.ts'

test.each([
  ['Report 2030 (final).pdf', 'Report 2030 (final).pdf'],
  ['re\u0301sume\u0301.txt', 'résumé.txt'],
  ['../../etc/passwd', 'passwd'],
  ['C:\\Users\\a\\b.txt', 'b.txt'],
  ['folder/', 'folder'],
  ['..', 'file'],
  ['/', 'file'],
  ['', 'file'],
  [undefined, 'file'],
  ['.bashrc', '_.bashrc'],
  ['-rf', '_-rf'],
  [' --help', '_--help'],
  ['~root', '_~root'],
  ['a\0b\nc\u001b[2J', 'a_b_c_[2J'],
  ['photo\u202egnp.exe', 'photo_gnp.exe'],
  ['a.txt:stream', 'a.txt_stream'],
  ['NUL', '_NUL'],
  ['com1.tar.gz', '_com1.tar.gz'],
  ['aux .txt', '_aux .txt'],
  ['console.txt', 'console.txt'],
  ['a.exe. . ', 'a.exe'],
  ['\ud800', '\ufffd'],
  [`${'😀'.repeat(100)}.txt`, `${'😀'.repeat(49)}.txt`],
])('%j is named %j, and that stays as it is', (given, name) => {
  expect(safeFileName(given)).toBe(name)
  expect(safeFileName(name)).toBe(name)
})

test('names that any file system takes for one are told apart', () => {
  expect(safeFileNames(['a.txt', 'x/A.TXT', 'a-2.txt', 'a.txt', 'ß', 'SS', undefined, ''])).toEqual([
    'a.txt',
    'A-2.TXT',
    'a-2-2.txt',
    'a-3.txt',
    'ß',
    'SS-2',
    'file',
    'file-2',
  ])
  const long = safeFileNames(['a'.repeat(300), 'a'.repeat(301)])
  expect(long).toEqual(['a'.repeat(200), `${'a'.repeat(198)}-2`])
  expect(safeFileNames(long)).toEqual(long)
})

test('a media type can go into a header', () => {
  expect(['Text/Plain; charset=utf-8', 'a/b\r\nx: y', ''].map(safeMediaType)).toEqual([
    'text/plain',
    'application/octet-stream',
    'application/octet-stream',
  ])
})
