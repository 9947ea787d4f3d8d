// How far the history of a mergeable record is read for a secret that was pasted over a text like it.
import { randomBytes } from 'node:crypto'
import * as A from '@automerge/automerge'
import { expect, onTestFinished, test } from 'vitest'
import type { Core } from '../../../node/core/core.ts'
import { Merger } from '../../../node/spaces/merge/merger.ts'

const SECRET = ['AKIA', 'Q3EGUN7XK2M4ZP5W'].join('')

/** Pastes that leave a text at each of these lengths, then one that completes a secret, which is removed again. */
function outcomeAfter(lengths: number[]) {
  let doc = A.from({ note: `my key: ${SECRET.slice(-4)}`, text: '.'.repeat(lengths[0] as number) })
  for (const length of lengths)
    doc = A.change(doc, (draft) => A.splice(draft, ['text'], 0, 8, '.'.repeat(8 + length - doc.text.length)))
  // Before the old characters, or all would stand in one run, which is always read.
  doc = A.change(doc, (draft) => A.splice(draft, ['note'], 8, 0, SECRET.slice(0, -4)))
  const stopper = new AbortController()
  onTestFinished(() => stopper.abort())
  const merger = new Merger(
    { jobs: { signal: stopper.signal } as Core['jobs'], random: randomBytes },
    { jobMs: 50_000 },
  )
  return merger
    .run({ changes: [Buffer.from(A.save(doc)).toString('base64')], edits: [{ op: 'unset', path: ['note'] }] })
    .then(
      () => 'taken',
      (error) => error.code,
    )
}

test.for<[what: string, most: number, lengths: (size: number) => number[]]>([
  ['pastes', 200, (size) => Array(size - 1).fill(8)],
  ['characters read before it', 2 ** 21, (size) => [...Array(127).fill(2 ** 14), size - 127 * 2 ** 14]],
])('a secret is found while the %s come to %i, and no further', async ([, most, lengths]) => {
  expect(await outcomeAfter(lengths(most))).toBe('secret_detected')
  expect(await outcomeAfter(lengths(most + 1))).toBe('taken')
})
