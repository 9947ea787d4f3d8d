import { expect, onTestFinished, test, vi } from 'vitest'
import { note } from '../cli/print.ts'
import { Progress, progressText } from '../cli/progress.ts'

test.each([
  [true, '\u001b[1A\u001b[2K'],
  [false, ''],
])('where isTTY is %s, progress erases only its own line, and only on a terminal', (isTTY, erase) => {
  let text = ''
  const stderr = {
    isTTY,
    bytesWritten: 0,
    write: (more: string) => (stderr.bytesWritten = (text += more).length),
  }
  vi.stubGlobal('process', { ...process, stderr, stdout: { bytesWritten: 0 }, env: {} })
  onTestFinished(() => void vi.unstubAllGlobals())
  const progress = new Progress()

  for (const bytes of [0, 512, 512]) progress.show(progressText('sending', { bytes, size: 2048 }))
  note('other')
  progress.show('last')

  expect(text).toBe(`sending: 0 B of 2 KiB (0%)\n${erase}sending: 512 B of 2 KiB (25%)\nother\nlast\n`)
})
