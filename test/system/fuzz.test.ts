import { spawn } from 'node:child_process'
import { expect, test } from 'vitest'
import { FORMATS } from '../../protocol/formats/index.ts'
import { bundle } from '../support/bundle.js'
import { finished } from '../support/processes.ts'

test('every parser answers damaged input with a value or a typed refusal, in bounded time and memory', async () => {
  const args = ['--max-old-space-size=512', await bundle('fuzz', 'fuzz'), '--cases', '500']
  const { status, stdout, stderr } = await finished(spawn(process.execPath, args))
  expect(status, stdout + stderr).toBe(0)
  const targets = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  // A target that took nothing would be damaged beyond its first check, and one that refused nothing not at all.
  expect(targets.filter(({ taken, refused }) => taken === 0 || refused === 0)).toEqual([])
  expect(targets.map(({ name }) => name)).toEqual(expect.arrayContaining(FORMATS.map(({ name }) => name)))
})

test.for([
  ['a long line of errors', '1669'],
  ['tens of thousands of keys', '8278'],
])('front matter with %s is read within the caps', async ([, from]) => {
  const args = [await bundle('fuzz', 'fuzz'), '--only', 'omp-folder', '--from', from!, '--cases', '1']
  const { status, stdout } = await finished(spawn(process.execPath, args))
  expect(status, stdout).toBe(0)
})
