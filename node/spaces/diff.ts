import { canonicalize } from '../../did/json.ts'
import type { Content } from '../../protocol/spaces/record.ts'
import { onDisk } from '../core/disk.ts'

/** One line for each member of the metadata, then the body. */
function linesOf(content: Content | undefined): string {
  if (content === undefined) return ''
  const { body, automerge: _, ...metadata } = content
  const head = Object.entries(metadata)
    .map(([name, value]) => `${name}: ${canonicalize(value)}\n`)
    .sort()
  const text = typeof body === 'string' ? body : JSON.stringify(JSON.parse(canonicalize(body)), null, 2)
  return `${head.join('')}${head.length > 0 ? '\n' : ''}${text}\n`
}

const MAX_EDITS = 1000

export async function diffOf(before: Content | undefined, after: Content | undefined): Promise<string> {
  const { structuredPatch } = await onDisk(import('diff'))
  const [old, fresh] = [linesOf(before), linesOf(after)]
  const patch = structuredPatch('', '', old, fresh, '', '', { maxEditLength: MAX_EDITS })
  const marked = (text: string, mark: string): string[] =>
    text
      .split('\n')
      .slice(0, -1)
      .map((line) => mark + line)
  // Finding the shortest diff of two unlike texts takes quadratic time, and says no more than showing both.
  if (patch === undefined) return [...marked(old, '-'), ...marked(fresh, '+')].join('\n')
  return patch.hunks
    .map(({ oldStart, oldLines, newStart, newLines, lines }) =>
      [`@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`, ...lines].join('\n'),
    )
    .join('\n')
}
