import { createReadStream, statSync } from 'node:fs'
import { type LineageOptions, type LineageVerdict, verifyLineage } from '../protocol/spaces/lineage.ts'
import { OtherLayout, readLineage } from '../protocol/spaces/lineage-text.ts'
import { MAX_DEPTH } from './arguments.ts'

/** `node:readline` would mend bytes that are not UTF-8, and end a line at characters that JSON allows in a string. */
async function* linesOf(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true })
  let rest = ''
  try {
    for await (const chunk of createReadStream(path)) {
      const lines = decoder.decode(chunk as Buffer, { stream: true }).split('\n')
      lines[0] = rest + lines[0]
      rest = lines.pop() as string
      yield* lines
    }
    rest += decoder.decode()
  } catch {
    // Reading it whole says what is wrong with it.
    throw new OtherLayout()
  }
  if (rest !== '') yield rest
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile()
  } catch {
    return false
  }
}

/** Checks a file as "state export" wrote it, a line at a time. Any other must be read whole, and gives nothing. */
export async function verifyInLines(
  path: string,
  options: LineageOptions,
): Promise<LineageVerdict | undefined> {
  // A pipe could not be read a second time.
  if (!isFile(path)) return undefined
  try {
    return await verifyLineage(readLineage(linesOf(path), MAX_DEPTH), options)
  } catch (error) {
    if (error instanceof OtherLayout) return undefined
    throw error
  }
}
