// A document keeps every value that it ever held, and whoever gets the record gets those too.
import { type DecodedChange, decodeChange } from '@automerge/automerge'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { findSecret } from '../../../protocol/spaces/screen/secrets.ts'
import type { Backend } from './backend.ts'
import { type Chunk, chunksOf } from './chunks.ts'

/** Characters that were typed one after another. */
interface Run {
  name: string
  text: string
}

function decode(change: Uint8Array): Pick<DecodedChange, 'actor' | 'startOp' | 'message' | 'ops'> {
  try {
    return decodeChange(change)
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
    // Automerge cannot decode a change that holds an integer past 2^53. Its texts still lie in its bytes.
    const [{ bytes }] = chunksOf(Buffer.from(change)) as unknown as [Chunk]
    return { actor: '', startOp: 0, message: bytes.toString('latin1'), ops: [] }
  }
}

/** The names and texts that these changes write, each text under its name. */
function writtenBy(changes: Uint8Array[]): Json[] {
  const written: Json[] = []
  const names = new Map<string, string>()
  const runs = new Set<Run>()
  const byLastOp = new Map<string, Run>()
  for (const change of changes) {
    const { actor, startOp, message, ops } = decode(change)
    written.push(message)
    for (const [at, op] of ops.entries()) {
      const { action, obj, key, value, elemId = '' } = op as typeof op & { elemId?: string }
      const id = `${startOp + at}@${actor}`
      const text = typeof value === 'string' ? value : ''
      if (action === 'del') continue
      if (action === 'makeText') names.set(id, key ?? '')
      if (key !== undefined) written.push({ [key]: text })
      else if (text.length > 2) written.push(text)
      else {
        const run = byLastOp.get(elemId) ?? { name: names.get(obj) ?? '', text: '' }
        run.text += text
        runs.add(run)
        byLastOp.delete(elemId)
        byLastOp.set(id, run)
      }
    }
  }
  return [...written, ...[...runs].map(({ name, text }) => ({ [name]: text }))]
}

/** Refuses a secret that the changes since these heads have written, and overwritten or removed again. */
export function checkHistory(doc: Backend, heads: string[], body: Json): void {
  const secret = findSecret(writtenBy(doc.getChanges(heads)))
  // One that is in the body is left to the kernel, which can say where.
  if (secret === undefined || findSecret(body) !== undefined) return
  throw new Refusal('secret_detected', `the history of the document holds what looks like ${secret.kind}`)
}
