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

type Decoded = Pick<DecodedChange, 'actor' | 'startOp' | 'message' | 'ops' | 'hash'>

// Fewer characters at once are typing, which a run shows whole.
const MIN_PASTED = 8
// Each look costs time in proportion to the document, and a job has only so much.
const [MAX_LOOKS, MAX_LOOKED_AT_CHARS] = [200, 2 ** 21]

function decode(change: Uint8Array): Decoded {
  try {
    return decodeChange(change)
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
    // Automerge cannot decode a change that holds an integer past 2^53. Its texts still lie in its bytes.
    const [{ bytes }] = chunksOf(Buffer.from(change)) as unknown as [Chunk]
    return { actor: '', startOp: 0, message: bytes.toString('latin1'), ops: [], hash: '' }
  }
}

/** The names and texts that these changes write, each text under its name. */
function writtenBy(changes: Decoded[]): Json[] {
  const written: Json[] = []
  const names = new Map<string, string>()
  const runs = new Set<Run>()
  const byLastOp = new Map<string, Run>()
  for (const { actor, startOp, message, ops } of changes) {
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

/** Each text as it stood after a paste. Automerge keeps the old characters that fit, so no run need hold all of a secret. */
function pastedBy(doc: Backend, changes: Decoded[]): Json[] {
  const texts: Json[] = []
  let chars = 0
  for (const { actor, startOp, ops, hash } of changes) {
    const counts = new Map<string, number>()
    for (const { obj, key, value } of ops) {
      // A text that this change made had no old characters.
      const isNew = obj.endsWith(`@${actor}`) && Number.parseInt(obj, 10) >= startOp
      if (!isNew && key === undefined && typeof value === 'string')
        counts.set(obj, (counts.get(obj) ?? 0) + value.length)
    }
    for (const [obj, count] of counts) {
      if (count < MIN_PASTED) continue
      const { type, path } = doc.objInfo(obj, [hash])
      if (type !== 'text') continue
      const text = doc.text(obj, [hash])
      chars += text.length
      if (texts.push({ [String(path?.at(-1) ?? '')]: text }) >= MAX_LOOKS || chars > MAX_LOOKED_AT_CHARS)
        return texts
    }
  }
  return texts
}

/** Refuses a secret that the changes since these heads have written, and overwritten or removed again. */
export function checkHistory(doc: Backend, heads: string[], body: Json): void {
  const changes = doc.getChanges(heads).map(decode)
  const secret = findSecret(writtenBy(changes)) ?? findSecret(pastedBy(doc, changes))
  // One that is in the body is left to the kernel, which can say where.
  if (secret === undefined || findSecret(body) !== undefined) return
  throw new Refusal('secret_detected', `the history of the document holds what looks like ${secret.kind}`)
}
